"""The steps that run on this node: a job's `setup` and its `run`. It knows of no queue."""
