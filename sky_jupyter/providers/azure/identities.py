"""How a cluster may end its own bill, which on Azure takes a call to the API."""

from __future__ import annotations

import json
import uuid
from dataclasses import replace

from node_runtime.wire import SelfEnd
from sky_jupyter.providers.contract import Offer, Scope, Tags
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.providers.vm.records import LAUNCH_TAG
from sky_jupyter.spec import Config
from sky_jupyter.spec.storage import StoreType
from sky_jupyter.spec.store_identity import node_identity

from . import credentials
from .api import Api, Record
from .errors import Refusal
from .names import IDENTITY, ROLE, Site, group_of

_NONE, _MADE, _BY_SECRET = "NO_UPLOAD", "SERVICE_ACCOUNT", "LOCAL_CREDENTIALS"
_VM_CONTRIBUTOR = "9980e02c-c2be-4d73-94e8-173b1dc7cf3c"


def plan(offers: list[Offer], login: Login, config: Config) -> list[Offer]:
    """Record in each offer the way that the user chose."""
    chosen, notes = node_identity(StoreType.AZURE, config), []
    details = {"remote_identity": chosen}
    # A login by `az` has nothing to send, though a bucket's key may go by the same setting.
    ends_itself = credentials.has_secret(login) if chosen == _BY_SECRET else chosen != _NONE
    if not ends_itself:
        details["to_end_itself"] = f"azure.remote_identity: {_MADE} in the config"
    elif chosen == _BY_SECRET:
        details["client_id"] = login.variables["AZURE_CLIENT_ID"]
        notes = [f"{credentials.SECRET} goes to the head, where any job can read it."]
    elif chosen == _MADE and (group := config.get("azure.resource_group_vm")):
        notes = [f"Its jobs can manage every VM in the resource group {group}."]
    return [
        replace(it, ends_itself=ends_itself, details=it.details | details, notes=it.notes + notes)
        for it in offers
    ]


async def prepare(api: Api, offer: Offer, site: Site, tags: Tags) -> str | None:
    """Return the id of the identity that the VMs get. Its rights are there before they are."""
    chosen = offer.details["remote_identity"]
    if chosen in (_NONE, _BY_SECRET):
        return None
    if chosen != _MADE:
        return await _find(api, chosen)
    made = await api.put(site.id(IDENTITY), {"location": site.region, "tags": dict(tags)})
    role = f"/subscriptions/{api.subscription}/providers/Microsoft.Authorization/roleDefinitions"
    grant = {
        "roleDefinitionId": f"{role}/{_VM_CONTRIBUTOR}",
        "principalId": made["properties"]["principalId"],
        # Without this, Azure looks the identity up, and does not find one so new.
        "principalType": "ServicePrincipal",
    }
    try:
        await api.put(_assignment(made), {"properties": grant})
    except Refusal as refusal:
        if refusal.code != "RoleAssignmentExists":
            raise
    return site.id(IDENTITY)


async def revoke(api: Api, identity_id: str) -> None:
    """A role on a group that stays would outlive the identity."""
    if identity := await api.find(identity_id):
        try:
            await api.delete(_assignment(identity))
        except Refusal as refusal:
            # Who may not remove a role could not have assigned it.
            if refusal.status != 403:
                raise


def self_end(offer: Offer, login: Login, vm: Record) -> SelfEnd | None:
    """It never raises: a node that was given no secret says so itself."""
    if not offer.ends_itself:
        return None
    tags = json.dumps({LAUNCH_TAG: vm["tags"][LAUNCH_TAG]})
    settings = {"endpoint": credentials.endpoint(login), "vm": vm["id"], "tags": tags}
    if client := offer.details.get("client_id"):
        variables = login.variables
        url = f"{credentials.authority(login)}/{variables.get('AZURE_TENANT_ID')}/oauth2/v2.0/token"
        # The broker may have been given another principal since the launch.
        is_same = credentials.has_secret(login) and variables["AZURE_CLIENT_ID"] == client
        secrets = {"client_secret": variables[credentials.SECRET]} if is_same else {}
        settings |= {"client_id": client, "token_url": url}
        return SelfEnd("azure", settings, keeps_disk=True, secrets=secrets)
    # A policy may have added identities of its own.
    chosen = offer.details["remote_identity"].lower()
    ending = vm["name"].rsplit("-", 2)[0] if chosen == _MADE.lower() else chosen
    attached = ((vm.get("identity") or {}).get("userAssignedIdentities") or {}).items()
    ours = (each.get("clientId") for key, each in attached if key.lower().endswith(ending))
    settings |= {"client_id": next(ours, None) or "", "metadata": credentials.metadata(login)}
    return SelfEnd("azure", settings, keeps_disk=True)


async def _find(api: Api, name: str) -> str:
    if name.startswith("/"):
        found = list(filter(None, [await api.find(name)]))
    else:
        found = [it for it in await api.everywhere(IDENTITY) if it["name"].lower() == name.lower()]
    if len(found) != 1:
        message = (
            f"azure.remote_identity: {len(found) or 'no'} managed identities are named {name}."
        )
        raise invalid(message, f"Give one's whole id, or {_MADE}.", Scope.PROVIDER)
    return str(found[0]["id"])


def _assignment(identity: Record) -> str:
    name = uuid.uuid5(uuid.NAMESPACE_OID, identity["properties"]["principalId"])
    return f"{group_of(identity['id'])}/providers/{ROLE}/{name}"
