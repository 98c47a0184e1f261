"""What autostop must still know after the agent restarts."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path

from node_runtime.lifecycle.messages import Policy, Question
from node_runtime.wire import from_json, to_json


class Memory:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.policy = Policy()
        # A node that starts again gets its whole idle time.
        self.policy_at = time.time()
        self.collected = 0
        self.hook_log = ""
        self.ending: str | None = None
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads(path.read_bytes())
            self.policy = from_json(Policy, saved["policy"])
            self.collected, self.hook_log = saved["collected"], saved["hook_log"]
            self.ending = saved["ending"]

    def learn(self, question: Question) -> bool:
        """Return whether the policy is new."""
        is_new = question.policy is not None and question.policy.version != self.policy.version
        if question.policy and is_new:
            self.policy, self.policy_at = question.policy, time.time()
        if is_new or question.collected_through > self.collected:
            self.collected = max(self.collected, question.collected_through)
            self._save()
        return is_new

    def keep_hook_log(self, log: str) -> None:
        self.hook_log = log
        self._save()

    def set_ending(self, ending: str | None) -> None:
        if ending != self.ending:
            self.ending = ending
            self._save()

    def _save(self) -> None:
        """On a full disk autostop goes on from memory, and the broker tells the next agent."""
        saved = {
            "policy": to_json(self.policy),
            "collected": self.collected,
            "hook_log": self.hook_log,
            "ending": self.ending,
        }
        partial = self._path.with_suffix(".partial")
        with contextlib.suppress(OSError):
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            with open(os.open(partial, flags, 0o600), "w") as file:
                json.dump(saved, file)
            partial.replace(self._path)
