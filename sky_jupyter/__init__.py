"""Run SkyPilot tasks from a Jupyter cell."""
