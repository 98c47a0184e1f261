"""Reaching into a node: shells, connections to its ports, and copies both ways."""
