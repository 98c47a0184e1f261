"""Every open request takes two descriptors, and the usual soft limit is 1,024."""

import contextlib
import resource

# macOS calls its hard limit infinite, and refuses what is over a limit of its own.
_FALLBACKS = (1 << 16, 24_576, 10_240)


def raise_limit(wanted: int = 1 << 18) -> int:
    """Raise this process's limit towards `wanted`, and return the one that now holds."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for tried in (wanted, *(each for each in _FALLBACKS if each < wanted)):
        limit = tried if hard == resource.RLIM_INFINITY else min(tried, hard)
        if limit <= soft:
            break
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return limit
    return soft
