"""Showing an application on a node in the user's browser. See `docs/forwarding.md`."""
