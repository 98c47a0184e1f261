"""The SDK's functions for pools of SSH hosts."""
