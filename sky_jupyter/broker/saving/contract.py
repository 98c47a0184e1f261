"""Who wants a job's folders, and what they are handed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sky_jupyter.state.models import Job


@dataclass(frozen=True)
class Folder:
    # On the node, as a task writes it: absolute, from "~/", or from the workdir.
    path: str
    # It is also saved this often while the job runs.
    every_seconds: float | None = None
    # It is saved when the job fails or is cancelled too, but a job that cannot save it fails.
    is_essential: bool = False
    # Setup, shells and hooks may write in it too. So it comes from every node of the cluster, and
    # once more, in the name of the last job that had it, before the cluster stops or is deleted.
    outlasts_job: bool = False


@dataclass(frozen=True)
class Saved:
    # Whole trees in the broker's file store, by the node's rank in the cluster. The lowest is the
    # job's own rank 0. A node that lacks the folder, or is lost, is left out.
    trees: Mapping[int, str]
    # The job has ended on the nodes, so this is the last word.
    is_final: bool
    # By rank, the paths that a tree lacks although they exist, with all that is beneath them:
    # they kept changing, or may not be read. They must not be taken for deleted.
    left_out: Mapping[int, Sequence[str]] = field(default_factory=dict)


class Keeper(Protocol):
    def folders(self, job: Job) -> Sequence[Folder]:
        """Reads only the job and its cluster, since it is asked at every report."""

    async def keep(self, job: Job, folder: Folder, saved: Saved) -> None:
        """May be repeated. A SkyError is shown as the job's reason, and it is tried again.

        Calls for one path of a cluster never overlap, and come in the order of their trees.
        """
