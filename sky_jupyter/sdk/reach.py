"""The SDK's functions for shells and copies."""
