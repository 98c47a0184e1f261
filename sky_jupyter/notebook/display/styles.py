"""Colours and emphasis: from a terminal's SGR codes to CSS."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

Colour = tuple[int, int, int]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


class Style(NamedTuple):
    foreground: Colour | None = None
    background: Colour | None = None
    bold: bool = False
    faint: bool = False
    italic: bool = False
    underline: bool = False
    inverse: bool = False
    struck: bool = False


PLAIN = Style()

# Black, red, green, yellow, blue, magenta, cyan and white, then their bright forms.
_NAMED = [
    (value >> 16, value >> 8 & 255, value & 255)
    for value in (
        *(0x000000, 0xDC3D3D, 0x1E9141, 0xB07D00, 0x2F7BE0, 0xB751C9, 0x0E8F9C, 0xE5E5E5),
        *(0x808080, 0xEF5350, 0x2BA24C, 0xD9A400, 0x4A90F0, 0xCB62DC, 0x17A2B0, 0xFFFFFF),
    )
]
_CHANGES: dict[int, dict[str, Any]] = {
    0: PLAIN._asdict(),
    1: {"bold": True},
    2: {"faint": True},
    3: {"italic": True},
    4: {"underline": True},
    7: {"inverse": True},
    9: {"struck": True},
    22: {"bold": False, "faint": False},
    23: {"italic": False},
    24: {"underline": False},
    27: {"inverse": False},
    29: {"struck": False},
    39: {"foreground": None},
    49: {"background": None},
    **{30 + index: {"foreground": _NAMED[index]} for index in range(8)},
    **{40 + index: {"background": _NAMED[index]} for index in range(8)},
    **{90 + index: {"foreground": _NAMED[8 + index]} for index in range(8)},
    **{100 + index: {"background": _NAMED[8 + index]} for index in range(8)},
}
# A saved page cannot know its theme. Text of this luminance reads on both white and near black.
_DARKEST, _LIGHTEST = 0.16, 0.25


@functools.lru_cache(maxsize=4096)
def apply_sgr(style: Style, parameters: str) -> Style:
    """Return `style` after the sequence `ESC [ parameters m`."""
    groups = iter(parameters.split(";"))
    for group in groups:
        code, *details = (int(part or 0) for part in group.split(":"))
        if code in (38, 48, 58):
            if len(details) == 5:
                del details[1]  # A colour space, which terminals ignore.
            rest = iter(details) if details else (int(part.split(":")[0] or 0) for part in groups)
            colour = _read_colour(rest)
            if colour and code == 38:
                style = style._replace(foreground=colour)
            elif colour and code == 48:
                style = style._replace(background=colour)
        else:
            style = style._replace(**_CHANGES.get(24 if (code, details) == (4, [0]) else code, {}))
    return PLAIN if style == PLAIN else style


@functools.lru_cache(maxsize=4096)
def to_css(style: Style) -> str:
    foreground, background = style.foreground, style.background
    if style.inverse:
        foreground, background = background, foreground or _NAMED[8]
    foreground = _on_fill(foreground, background) if background else _on_any_theme(foreground)
    lines = ["underline"] * style.underline + ["line-through"] * style.struck
    rules = [
        foreground and f"color:#{bytes(foreground).hex()}",
        background and f"background-color:#{bytes(background).hex()}",
        style.bold and "font-weight:bold",
        style.faint and "opacity:0.7",
        style.italic and "font-style:italic",
        lines and f"text-decoration:{' '.join(lines)}",
    ]
    return ";".join(rule for rule in rules if isinstance(rule, str))


def _read_colour(numbers: Iterator[int]) -> Colour | None:
    mode = next(numbers, None)
    if mode == 2:
        colour = (next(numbers, 256), next(numbers, 256), next(numbers, 256))
        return colour if max(colour) < 256 else None
    return _indexed(next(numbers, 256)) if mode == 5 else None


def _indexed(index: int) -> Colour | None:
    if index < 16:
        return _NAMED[index]
    if index < 232:
        levels, cube = (0, 95, 135, 175, 215, 255), index - 16
        return levels[cube // 36], levels[cube // 6 % 6], levels[cube % 6]
    grey = 8 + 10 * (index - 232)
    return (grey, grey, grey) if index < 256 else None


def _luminance(colour: Colour) -> float:
    red, green, blue = (float((part / 255) ** 2.2) for part in colour)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def _on_any_theme(colour: Colour | None) -> Colour | None:
    """Keep the hue and move the brightness. Black and white become the theme's own text."""
    if colour is None or max(colour) < 48 or min(colour) > 208:
        return None
    while _luminance(colour) > _LIGHTEST:
        colour = _towards(colour, 0)
    while _luminance(colour) < _DARKEST:
        colour = _towards(colour, 255)
    return colour


def _towards(colour: Colour, level: int) -> Colour:
    red, green, blue = (round(part + (level - part) * 0.05) for part in colour)
    return red, green, blue


def _on_fill(colour: Colour | None, fill: Colour) -> Colour:
    if colour:
        darker, lighter = sorted((_luminance(colour), _luminance(fill)))
        if (lighter + 0.05) / (darker + 0.05) >= 3:
            return colour
    return BLACK if _luminance(fill) > 0.18 else WHITE
