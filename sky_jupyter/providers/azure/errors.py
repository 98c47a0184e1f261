"""What Azure's refusals mean for a launch."""

from __future__ import annotations

from typing import Any

from sky_jupyter.providers.contract import ErrorKind, ProviderError, Scope

CHECK_AGAIN = "`check azure`"
_LONGEST_MESSAGE = 400
_RAISE_QUOTA = "Ask for more under Quotas in the Azure portal."
_GRANT = "Give the login the Contributor role on the subscription, or on azure.resource_group_vm."
_GRANT_ROLES = (
    "Making an identity for the cluster needs the right to assign roles. "
    "Get that, or set azure.remote_identity to the id of an identity that exists."
)
_PASSING = {
    *("AnotherOperationInProgress", "RetryableError", "OperationPreempted", "Conflict"),
    *("ResourceGroupBeingDeleted", "ReferencedResourceNotProvisioned", "PrincipalNotFound"),
    *("Canceled", "InternalExecutionError", "InternalOperationError", "InternalServerError"),
}
_MISSING = ("NotFound", "ResourceNotFound", "ResourceGroupNotFound", "ParentResourceNotFound")
_SHUT_OUT = {
    *("ReadOnlyDisabledSubscription", "DisabledSubscription", "SubscriptionNotFound"),
    "InvalidAuthenticationTokenTenant",
}
_NOT_HERE = {
    *("LocationNotAvailableForResourceType", "LocationNotAvailableForResourceGroup"),
    *("NoRegisteredProviderFound", "RequestDisallowedByPolicy", "RequestDisallowedByAzure"),
    *("LocationIsOfferRestricted", "GalleryImageNotFound", "SubnetIsFull"),
}


class Refusal(ProviderError):
    """Azure answered with an error: at once, or at the end of an operation (status 200)."""

    def __init__(self, purpose: str, status: int, error: Any) -> None:
        error = error if isinstance(error, dict) else {}
        self.status, self.code = status, str(error.get("code") or "")
        text = " ".join(str(error.get("message") or "no reason given").split())
        kind, scope, fix = _meaning(status, self.code, text.lower())
        label = self.code if status == 200 else f"{status} {self.code}".strip()
        said = f"{text[:_LONGEST_MESSAGE].rstrip('.')} ({label})."
        if kind not in (ErrorKind.CAPACITY, ErrorKind.QUOTA):
            said = f"Azure refused to {purpose}: {said}"
        super().__init__(kind, said, fix=fix, scope=scope)

    @property
    def is_missing(self) -> bool:
        """A subscription that is not found, or a proxy's 404, says nothing of the resource."""
        return self.status == 404 and self.code in _MISSING

    @property
    def is_in_use(self) -> bool:
        """Of a deletion: something that is on its way out still holds the resource."""
        marks = ("InUse", "CannotBeDeleted", "NicReservedForAnotherVm", "OperationNotAllowed")
        return self.code in _PASSING or any(mark in self.code for mark in marks)


def _meaning(status: int, code: str, text: str) -> tuple[ErrorKind, Scope | None, str | None]:
    if status == 401 or code in _SHUT_OUT:
        return ErrorKind.AUTH, Scope.PROVIDER, f"Log in again, and run {CHECK_AGAIN}."
    if status == 429:
        return ErrorKind.THROTTLED, None, None
    if code.endswith(("AllocationFailed", "AllocationRequest")) or code == "SkuNotAvailable":
        return ErrorKind.CAPACITY, Scope.TYPE_IN_REGION, None
    if (
        "Quota" in code
        or code.endswith("LimitReached")
        or (code == "OperationNotAllowed" and "quota" in text)
    ):
        # A smaller size may fit in what is left of the region's cores.
        is_of_cores = "cores" in text or "family" in text
        return ErrorKind.QUOTA, Scope.TYPE_IN_REGION if is_of_cores else Scope.REGION, _RAISE_QUOTA
    if status >= 500 or status == 408 or code in _PASSING:
        return ErrorKind.UNKNOWN_OUTCOME, None, None
    if code == "MissingSubscriptionRegistration":
        return ErrorKind.INVALID, Scope.PROVIDER, "Run `az provider register --namespace NAME`."
    if code in _NOT_HERE:
        return ErrorKind.INVALID, Scope.REGION, None
    if status == 403:
        fix = _GRANT_ROLES if "roleassignments/write" in text else _GRANT
        return ErrorKind.INVALID, Scope.PROVIDER, fix
    if code == "VMMarketplaceInvalidInput":
        return ErrorKind.INVALID, None, "Set image_id to an image that needs no purchase plan."
    if code.startswith("OSProvisioning"):
        return ErrorKind.INVALID, None, "Set image_id to a generalized image that runs cloud-init."
    if "vm size" in text or "vmsize" in text:
        return ErrorKind.INVALID, Scope.TYPE_IN_REGION, None
    return ErrorKind.INVALID, None, None
