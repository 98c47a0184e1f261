"""How a transfer fails."""


class TransferError(Exception):
    """Files could not be sent or placed. The message names the cause, for the user."""


class ChunkUnavailable(TransferError):
    """Content that we counted on is gone or has changed, so it must be sent again."""
