"""The prefixes that tell ranks apart in a job's log, and reading one rank back out of it."""

from __future__ import annotations

import re

_PREFIX_WITH = rb"\((?:head|worker\d{1,6}), rank=%b\) "
_PREFIX = re.compile(rb"\r?" + _PREFIX_WITH % rb"(\d{1,6})")
_LONGEST_PREFIX = len(b"\r(worker123456, rank=123456) ")
_SAMPLE_PREFIXES = (b"(head, rank=0) ", b"(worker0, rank=0) ")
_NUMBER = re.compile(rb"\d+")
# A carriage return belongs to the text that it draws, which may be another rank's.
_SEGMENT = re.compile(rb"\r?[^\r\n]*(?:\r?\n)?")


def node_name(node: int) -> str:
    """Name a node by its place in the cluster, which need not be its rank in a job."""
    return f"worker{node}" if node else "head"


def line_prefix(node: int, rank: int) -> bytes:
    return f"({node_name(node)}, rank={rank}) ".encode()


class RankFilter:
    """Keeps one rank's lines, without their prefix. A line with no prefix is rank 0's."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        unlabelled = b"|(?!%b)" % (_PREFIX_WITH % rb"\d{1,6}") if rank == 0 else b""
        ours = _PREFIX_WITH % str(rank).encode() + unlabelled
        self._our_line = re.compile(rb"^(?:%b)(.*\n)" % ours, re.MULTILINE)
        self._undecided = b""
        self._is_mid_line = False
        self._is_ours = rank == 0
        self._owes_newline = False

    def feed(self, data: bytes) -> bytes:
        """Take the log's next bytes, cut anywhere."""
        start, end = data.find(b"\n") + 1, data.rfind(b"\n") + 1
        kept, lines = self._feed_segments(data[:start]), data[start:end]
        if self._owes_newline or b"\r" in lines:
            return kept + self._feed_segments(data[start:])
        # Plain whole lines are most of any log, and one pattern takes them all.
        return kept + b"".join(self._our_line.findall(lines)) + self._feed_segments(data[end:])

    def flush(self) -> bytes:
        """At the log's end, return what was held back because a prefix might have followed."""
        rest, self._undecided = self._undecided, b""
        return self._keep(rest) if rest else b""

    def _feed_segments(self, data: bytes) -> bytes:
        data, self._undecided = self._undecided + data, b""
        segments = _SEGMENT.findall(data)[:-1]
        if segments and self._begins_anew(segments[-1], len(segments) > 1):
            self._undecided = segments.pop() if _may_become_prefix(segments[-1]) else b""
        return b"".join(map(self._keep, segments))

    def _begins_anew(self, segment: bytes, follows_another: bool) -> bool:
        return follows_another or not self._is_mid_line or segment.startswith(b"\r")

    def _keep(self, segment: bytes) -> bytes:
        is_redraw = segment.startswith(b"\r") and segment != b"\r\n"
        if is_redraw or not self._is_mid_line:
            if prefix := _PREFIX.match(segment):
                self._is_ours = int(prefix[1]) == self._rank
                segment = b"\r" * is_redraw + segment[prefix.end() :]
            elif not self._is_mid_line:
                self._is_ours = self._rank == 0
        was_mid_line, self._is_mid_line = self._is_mid_line, not segment.endswith(b"\n")
        if not self._is_ours:
            return b""
        # Another rank drew over our last line, and ended it.
        opening = b"\n" if self._owes_newline and not was_mid_line and not is_redraw else b""
        self._owes_newline = self._is_mid_line
        return opening + segment


def _may_become_prefix(segment: bytes) -> bool:
    if len(segment) >= _LONGEST_PREFIX or _PREFIX.match(segment):
        return False
    shape = _NUMBER.sub(b"0", segment.removeprefix(b"\r"))
    return any(sample.startswith(shape) for sample in _SAMPLE_PREFIXES)
