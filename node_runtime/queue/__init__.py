"""The cluster's queue: which job goes next, what it holds, and what became of it."""
