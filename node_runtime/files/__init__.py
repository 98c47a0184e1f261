"""Moving files by content: client to broker to node, in bounded requests."""

from node_runtime.files.errors import TransferError
from node_runtime.files.tree import Tree

__all__ = ["TransferError", "Tree"]
