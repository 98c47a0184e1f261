"""Warnings for tasks that are valid, and probably not what was meant."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.errors import JobFailed, NotFound

if TYPE_CHECKING:
    from sky_jupyter.spec import Task

# A script that is far longer is no newcomer's.
_READ_CHARACTERS = 10_000
_PYTHON = re.compile(r"(import [\w.]+( as \w+|(, *[\w.]+)*)$|from [\w.]+ import )")
_SCRIPT = re.compile(r"(?<!\S)(?:python3?|torchrun|bash|sh|-r) +([\w.][\w./-]*\.(?:py|sh|txt))\b")
# After one of these, a relative path need not mean a file of the workdir.
_GETS_OWN_FILES = re.compile(r"\b(cd|pushd|git|curl|wget|cat|cp|tar|unzip)\b")
_ADD_WORKDIR = "To send this folder, add --workdir ."


def warn_of_slips(front: Frontend, task: Task) -> None:
    """For a task that gets a new machine."""
    _warn_of_python(front, task)
    if script := _unsent_script(task):
        front.warn(f"The task uses {script}, but has no workdir, so it is not sent. {_ADD_WORKDIR}")


@contextlib.contextmanager
def minding_slips(front: Frontend, task: Task, cluster: str | None) -> Iterator[None]:
    """For `exec`, which may well rely on the files that an earlier job sent."""
    _warn_of_python(front, task)
    script = _unsent_script(task)
    if script and _changed_since_last_job(front, script, cluster):
        front.warn(f"{script} has changed here, but with no workdir it is not sent. {_ADD_WORKDIR}")
        script = None
    try:
        yield
    except JobFailed:
        if script:
            front.warn(f"This job had no workdir, so it did not send {script}. {_ADD_WORKDIR}")
        raise


def _warn_of_python(front: Frontend, task: Task) -> None:
    lines = (line.strip() for line in (task.run or "")[:_READ_CHARACTERS].splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "")
    if _PYTHON.match(first):
        way = "%%sky python" if front.in_notebook else f"{front.spell('python')} FILE"
        front.warn(f"This looks like Python, but a shell will run it. For Python, use {way}")
    elif (word := first.partition(" ")[0]).endswith(".py") and _is_plain_file(word):
        front.warn(f"A shell will look for {word} on the PATH. To run it, write: python {word}")


def _is_plain_file(word: str) -> bool:
    return "/" not in word and os.path.isfile(word)


def _unsent_script(task: Task) -> str | None:
    """Return a file of this folder that the task runs, if the task sends nothing."""
    text = f"{task.setup or ''}\n{task.run or ''}"
    if len(text) > _READ_CHARACTERS or _GETS_OWN_FILES.search(text):
        return None
    found = next(filter(os.path.isfile, _SCRIPT.findall(text)), None)
    return None if not found or {"workdir", "file_mounts"} & set(task.to_yaml_config()) else found


def _changed_since_last_job(front: Frontend, script: str, cluster: str | None) -> bool:
    with contextlib.suppress(NotFound, OSError):
        last = front.client.job(cluster or front.client.default_cluster_name())
        return os.path.getmtime(script) > last.info.submitted_at
    return False
