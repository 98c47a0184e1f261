"""How much input is accepted. `docs/task-files.md` states the same numbers."""

MIB = 1024 * 1024

MAX_FILE_BYTES = MIB
# In `docs/limits.md`. A kubeconfig may hold the certificates of a thousand clusters.
MAX_OTHER_TOOLS_FILE_BYTES = 16 * MIB
MAX_DEPTH = 32
# These two count what aliases and variables expand to, not what was written.
MAX_VALUES = 50_000
MAX_TEXT_CHARACTERS = 4 * MIB
MAX_CANDIDATES = 1000
MAX_HOOKS = 32
