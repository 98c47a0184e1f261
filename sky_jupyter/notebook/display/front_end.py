"""Where output goes."""

from IPython.core.getipython import get_ipython


def in_notebook() -> bool:
    """Whether a kernel is there to show HTML and widgets, rather than a terminal or nothing."""
    return getattr(get_ipython(), "kernel", None) is not None
