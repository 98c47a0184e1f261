"""Listings as HTML. Colours are translucent or inherited, so they suit light and dark themes."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from sky_jupyter.commands.views import Grid

_CELL = "text-align:left;padding:3px 12px;vertical-align:top"
_BADGE = "padding:1px 8px;border-radius:9px;white-space:nowrap"
_GREEN, _RED, _GREY, _AMBER = "46,160,67", "248,81,73", "128,128,128", "210,153,34"


def grid_as_html(grid: Grid) -> str:
    head = "".join(f'<th style="{_CELL}">{escape(title)}</th>' for title in grid.titles)
    rows = "".join(_row(grid.titles, row) for row in grid.rows)
    # The classes stop MathJax from reading the text between two dollar signs as a formula.
    return (
        '<table class="tex2jax_ignore mathjax_ignore" style="table-layout:auto;margin:4px 0">'
        f"<thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
    )


def _row(titles: Sequence[str], cells: Sequence[str]) -> str:
    contents = (
        _badge(cell) if title == "Status" else escape(cell)
        for title, cell in zip(titles, cells, strict=True)
    )
    return "<tr>" + "".join(f'<td style="{_CELL}">{content}</td>' for content in contents) + "</tr>"


def _badge(status: str) -> str:
    tint = f"background-color:rgba({_colour(status.upper())},0.25)"
    return f'<span style="{_BADGE};{tint}">{escape(status)}</span>'


def _colour(status: str) -> str:
    if status in ("UP", "SUCCEEDED", "ENABLED"):
        return _GREEN
    if status in ("STOPPED", "CANCELLED", "DISABLED"):
        return _GREY
    return _RED if status.startswith("FAILED") else _AMBER
