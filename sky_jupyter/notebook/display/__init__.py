"""How a job looks in a cell."""

from .uploads import upload_progress
from .watch import show_live, watch_job

__all__ = ["show_live", "upload_progress", "watch_job"]
