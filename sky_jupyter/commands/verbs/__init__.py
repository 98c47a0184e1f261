"""The commands: each one's declaration, beside the function that does its work."""
