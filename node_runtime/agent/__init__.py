"""The agent's process: how it starts, and the API that it serves."""
