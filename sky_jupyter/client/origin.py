"""Where a submission comes from: the command, the notebook and the cell."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from sky_jupyter.home import user_name


@dataclass(frozen=True)
class Origin:
    # Shown by `status -v`, so it holds no values of envs or secrets.
    command: str
    # A cell may attach to the job that it started before. Nothing else does.
    cell: bool = False
    cell_id: str | None = None
    rerun: bool = False
    replace: bool = False


def current_notebook() -> Path | None:
    """Return the notebook that this kernel serves, where its front end tells."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        # A script run from a cell inherits the variable, but is no notebook.
        return None
    named = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    if not isinstance(named, str) or not named.lower().endswith(".ipynb"):
        return None
    path = Path(named)
    if not path.is_absolute():
        # It is relative to the server's root, and the kernel started beside the notebook.
        path = Path(shell.starting_dir, path.name)
    return path


def default_cluster_name() -> str:
    """The notebook's stem and a hash of its owner and path; the folder's, with no notebook."""
    notebook = current_notebook()
    path = notebook or Path.cwd()
    stem = unicodedata.normalize("NFKD", path.stem if notebook else path.name)
    words = re.findall("[a-z0-9]+", stem.encode("ascii", "ignore").decode().lower())
    label = "-".join(words)[:40].rstrip("-")
    if not label[:1].isalpha():
        label = f"sky-{label}".rstrip("-")
    digest = hashlib.sha256(os.fsencode(f"{user_name()}\0{path}")).hexdigest()
    return f"{label}-{digest[:6]}"
