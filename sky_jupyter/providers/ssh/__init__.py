"""Nodes that are folders on machines reached by SSH."""

from sky_jupyter.providers.ssh.provider import SshProvider

__all__ = ["SshProvider"]
