"""`python -I -S launch.py -m MODULE ...`: run a module of the bundle that this file lies in.

With `PYTHONPATH` in its place, the host's own settings would come in, and ours would reach jobs.
"""

import os
import runpy
import sys

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] != "-m":
        sys.exit("Usage: launch.py -m MODULE [ARGUMENT...]")
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path.append(folder)
    # Tells later installs that this bundle, and a Python pushed with it, are still in use.
    for used in (folder, sys.base_prefix):
        try:  # noqa: SIM105 (importing contextlib would slow every start)
            os.utime(os.path.join(used, "sky-jupyter-claims"))
        except OSError:
            pass
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
