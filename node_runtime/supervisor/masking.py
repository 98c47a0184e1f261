"""Hides secrets in a stream of bytes, wherever the stream is cut."""

MASK = b"********"
# Hiding every "1" would ruin the log, and give the secret away.
MIN_SECRET_BYTES = 4
_MIN_LINE_BYTES = 8


def is_maskable(secret: bytes) -> bool:
    return len(secret.strip()) >= MIN_SECRET_BYTES


class Masker:
    """Holds back only an ending that a secret begins with, until the next bytes settle it."""

    def __init__(self, secrets: list[bytes]) -> None:
        # A secret read from a file ends in a newline, which the shell often drops.
        self._secrets = {secret.strip() for secret in secrets if is_maskable(secret)}
        # An unquoted `echo`, or `head`, breaks up one of several lines. Short lines, such as a
        # JSON key's braces, would hide ordinary output.
        lines = (line.strip() for secret in secrets for line in secret.splitlines())
        self._secrets |= {line for line in lines if len(line) >= _MIN_LINE_BYTES}
        self._held = b""
        # How much of what is held belongs to a secret whose mask has gone out already.
        self._covered = 0

    def feed(self, data: bytes) -> bytes:
        if not self._secrets:
            return data
        data = self._held + data
        return self._release(data, min(_unsettled_from(data, each) for each in self._secrets))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, data: bytes, limit: int) -> bytes:
        parts = []
        position = self._covered
        for start, end in self._matches(data):
            if start >= limit:
                break
            if start >= position:
                parts += [data[position:start], MASK]
            position = max(position, end)
        parts.append(data[position:limit])
        self._held, self._covered = data[limit:], max(0, position - limit)
        return b"".join(parts)

    def _matches(self, data: bytes) -> list[tuple[int, int]]:
        spans = []
        for secret in self._secrets:
            start = data.find(secret)
            while start >= 0:
                spans.append((start, start + len(secret)))
                start = data.find(secret, start + 1)
        return sorted(spans)


def _unsettled_from(data: bytes, secret: bytes) -> int:
    start = data.find(secret[0], max(0, len(data) - len(secret) + 1))
    while start >= 0 and not secret.startswith(data[start:]):
        start = data.find(secret[0], start + 1)
    return len(data) if start < 0 else start
