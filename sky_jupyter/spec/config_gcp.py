"""The `gcp` section of the config."""

from __future__ import annotations

from . import readers
from .config_clouds import Setting, cloud_settings
from .readers import matching

_NAME = r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?"
_PROJECT = r"([a-z0-9.-]+:)?[a-z0-9][a-z0-9-]*"


_read_account = matching(r"[\w.-]+@[\w.-]+", "a service account's email address")
_read_network = matching(rf"({_PROJECT}/)?{_NAME}", "a network's name, or PROJECT/NAME")
_read_subnet = matching(_NAME, "a subnet's name")
_read_reservation = matching(
    rf"projects/{_PROJECT}/reservations/{_NAME}", "like projects/PROJECT/reservations/NAME"
)

SETTINGS = {
    **cloud_settings("gcp", "labels", "use_internal_ips", "ssh_proxy_command"),
    "gcp.auth": Setting(readers.choice("file", "instance"), "file"),
    "gcp.enable_gvnic": Setting(readers.boolean, False),
    "gcp.force_enable_external_ips": Setting(readers.boolean, False),
    "gcp.project": Setting(matching(_PROJECT, "a project's id"), None),
    "gcp.service_account": Setting(_read_account, None),
    "gcp.specific_reservations": Setting(readers.list_of(_read_reservation, or_one=True), None),
    "gcp.subnet_names": Setting(readers.list_of(_read_subnet, or_one=True), None),
    "gcp.vpc_name": Setting(_read_network, None),
}
