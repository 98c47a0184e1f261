"""Getting the runtime onto a node, and talking to it."""
