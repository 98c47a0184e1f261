"""What AWS's refusals mean for a launch."""

from __future__ import annotations

from sky_jupyter.providers.contract import ErrorKind, ProviderError, Scope

LOG_IN = "Renew the login, as with `aws sso login` or `aws configure`, and run `check aws`."
_QUOTA = "Ask for more under Service Quotas in the AWS console."
_Meaning = tuple[ErrorKind, Scope | None, str | None]
_MEANINGS: dict[str, _Meaning] = {
    "InsufficientInstanceCapacity UnfulfillableCapacity SpotMaxPriceTooLow Unsupported "
    "InsufficientCapacity InsufficientHostCapacity IdempotentInstanceTerminated": (
        ErrorKind.CAPACITY,
        Scope.OFFER,
        None,
    ),
    "InsufficientFreeAddressesInSubnet InsufficientVolumeCapacity": (
        ErrorKind.CAPACITY,
        Scope.ZONE,
        None,
    ),
    "VcpuLimitExceeded InstanceLimitExceeded MaxSpotInstanceCountExceeded": (
        ErrorKind.QUOTA,
        Scope.TYPE_IN_REGION,
        _QUOTA,
    ),
    "VolumeLimitExceeded VpcLimitExceeded InternetGatewayLimitExceeded SubnetLimitExceeded "
    "SecurityGroupLimitExceeded RulesPerSecurityGroupLimitExceeded MaxIOPSLimitExceeded "
    "NetworkInterfaceLimitExceeded": (
        ErrorKind.QUOTA,
        Scope.REGION,
        _QUOTA,
    ),
    "AuthFailure InvalidClientTokenId SignatureDoesNotMatch ExpiredToken ExpiredTokenException "
    "UnrecognizedClientException InvalidIdentityToken Blocked": (ErrorKind.AUTH, None, LOG_IN),
    # The login is sound, and may still launch on demand.
    "AuthFailure.ServiceLinkedRoleCreationNotPermitted": (
        ErrorKind.INVALID,
        Scope.TYPE,
        "Have an admin run `aws iam create-service-linked-role --aws-service-name "
        "spot.amazonaws.com`, once for the account.",
    ),
    "RequestExpired": (ErrorKind.AUTH, None, f"Check this machine's clock. {LOG_IN}"),
    # An organization's policy often shuts only some regions.
    "UnauthorizedOperation AccessDenied AccessDeniedException OptInRequired PendingVerification": (
        ErrorKind.AUTH,
        Scope.REGION,
        "The AWS page of the manual lists the permissions that are needed.",
    ),
    "RequestLimitExceeded Throttling ThrottlingException": (ErrorKind.THROTTLED, None, None),
    # What was just made is unknown to some of EC2's servers for a while. The call did nothing.
    "InvalidGroup.NotFound InvalidVpcID.NotFound InvalidSubnetID.NotFound "
    "InvalidInternetGatewayID.NotFound InvalidGatewayID.NotFound InvalidRouteTableID.NotFound "
    "InvalidSecurityGroupID.NotFound": (ErrorKind.THROTTLED, None, None),
    "IdempotentParameterMismatch IncorrectInstanceState InvalidInstanceID.NotFound": (
        ErrorKind.UNKNOWN_OUTCOME,
        None,
        None,
    ),
}
_BY_CODE = {code: meaning for codes, meaning in _MEANINGS.items() for code in codes.split()}


class Refusal(ProviderError):
    def __init__(self, what: str, status: int, code: str, message: str) -> None:
        # The rest is a page of cipher text.
        words = " ".join(message.partition("Encoded authorization")[0].split())[:500]
        kind, scope, fix = _BY_CODE.get(code) or _by_status(status)
        super().__init__(kind, f"AWS answered {what} with {code}: {words}", fix=fix, scope=scope)
        self.code = code


def _by_status(status: int) -> _Meaning:
    if status in (401, 403):
        return ErrorKind.AUTH, None, LOG_IN
    if status == 429:
        return ErrorKind.THROTTLED, None, None
    if 400 <= status < 500:
        return ErrorKind.INVALID, Scope.TYPE_IN_REGION, None
    return ErrorKind.UNKNOWN_OUTCOME, None, None
