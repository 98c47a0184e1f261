"""The SDK's inside: the connection to the broker, handles and uploads."""

from sky_jupyter.client.client import Client, default_client
from sky_jupyter.client.connection import Reconnecting
from sky_jupyter.client.job import Job
from sky_jupyter.client.listing import Listing
from sky_jupyter.client.operation import Operation
from sky_jupyter.client.origin import Origin
from sky_jupyter.records import Notice

__all__ = [
    "Client",
    "Job",
    "Listing",
    "Notice",
    "Operation",
    "Origin",
    "Reconnecting",
    "default_client",
]
