"""The detached process that owns one step's processes, log and exit code.

One starts for every step, so it imports little: no `json`, `re`, `enum`, `typing` or `pathlib`.
It imports all that it needs at once, since the package may be upgraded while it runs.
"""
