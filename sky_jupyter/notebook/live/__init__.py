"""Outputs that follow the event stream after their cell has ended."""
