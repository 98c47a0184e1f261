"""The SDK's functions for runtime bundles."""
