"""What a job finds around it on a node: its Python, its variables and its mounts."""
