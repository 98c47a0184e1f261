"""Autostop, autodown and the task's hooks, which the node enforces with the broker off."""
