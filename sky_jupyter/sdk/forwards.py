"""The SDK's functions for forwarded ports."""
