import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.files.rig import Rig

_NOBODY = 65534


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture
def unprivileged_rig():
    """A rig on which permissions bite, even when the tests run as root."""
    folder = Path(tempfile.mkdtemp())
    is_root = os.geteuid() == 0
    # Whatever is imported on first use must be read while we still can.
    Rig(folder / "warm-up").sync()
    if is_root:
        os.chown(folder, _NOBODY, -1)
        os.seteuid(_NOBODY)
    try:
        yield Rig(folder / "rig")
    finally:
        if is_root:
            os.seteuid(0)
        for parent, folders, _ in os.walk(folder):
            for name in folders:
                os.chmod(os.path.join(parent, name), 0o700)
        shutil.rmtree(folder)
