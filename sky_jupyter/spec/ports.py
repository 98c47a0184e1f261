"""Ports, written as numbers, ranges and comma lists."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .places import Place
from .readers import list_of, must_be


def read_ports(value: Any, at: Place) -> tuple[str, ...] | None:
    """Return the ports in order, with neighbours merged into ranges."""
    groups = list_of(_read_ranges, or_one=True)(value, at)
    merged: list[list[int]] = []
    for first, last in sorted(span for group in groups for span in group):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(last, merged[-1][1])
        else:
            merged.append([first, last])
    return (
        tuple(f"{first}" if first == last else f"{first}-{last}" for first, last in merged) or None
    )


def _read_ranges(value: Any, at: Place) -> Iterator[tuple[int, int]]:
    # The spelling, since YAML 1.1 reads Docker's `80:22` as the base-60 number 4822.
    for part in (at.spelling or str(value)).split(","):
        match = re.fullmatch(r"([0-9]{1,5})(?: ?- ?([0-9]{1,5}))?", part.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= 65535:
            wanted = "ports from 1 to 65535, such as 8080 or 8000-8010"
            raise must_be(wanted, at.spelling or value, at)
        yield first, last


def expand_ports(ports: tuple[str, ...]) -> list[int]:
    spans = (port.split("-") for port in ports)
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]
