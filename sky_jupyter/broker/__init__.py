"""Admits work, records it, and moves clusters and jobs towards what is wanted."""
