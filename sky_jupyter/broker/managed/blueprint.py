"""A managed job's submission, read: what each of its stages runs."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from node_runtime.wire import from_json, to_json
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.managed_submission import ManagedSubmission
from sky_jupyter.spec import Config, Task
from sky_jupyter.state.managed_models import ManagedJob
from sky_jupyter.state.models import Secret
from sky_jupyter.state.vault import Vault
from sky_jupyter.submission import Submission


@dataclass(frozen=True)
class Blueprint:
    submitted: ManagedSubmission
    # A launch for each stage, with the values of all its secrets.
    requests: list[Request]

    @classmethod
    def of(cls, session: Session, vault: Vault, job: ManagedJob) -> Blueprint:
        """Only for a job that has not ended."""
        submitted = from_json(ManagedSubmission, vault.reveal(session.get_one(Secret, job.spec_id)))
        return cls(submitted, [read_back(job.owner, it.submission) for it in submitted.stages])

    def to_sealed(self) -> Any:
        stages = [
            dataclasses.replace(stage, submission=with_secrets(request))
            for stage, request in zip(self.submitted.stages, self.requests, strict=True)
        ]
        return to_json(dataclasses.replace(self.submitted, stages=stages))


def with_secrets(request: Request) -> Submission:
    """What goes into the vault, so that a later change to a stored secret does not reach it."""
    task = request.task.copy().update_secrets(request.secrets)
    written = task.to_yaml_config(reveal_secrets=True)
    return dataclasses.replace(request.submission, task=written, cell=None)


def read_back(owner: str, submission: Submission) -> Request:
    """The reverse of `with_secrets`."""
    task = Task.from_yaml_config(submission.task)
    secrets = {name: value or "" for name, value in task.secrets.items()}
    return Request(owner, submission, task, Config.from_json(submission.config), secrets)
