"""An axe scan of part of a page."""

from __future__ import annotations

from pathlib import Path

from playwright.sync_api import Page

_AXE = Path(__file__).parents[2] / "labextension/node_modules/axe-core/axe.min.js"
_SCAN = """async selector => (await axe.run(selector)).violations.flatMap(rule =>
    rule.nodes.map(node => `${rule.id}: ${node.html.slice(0, 200)}\\n${node.failureSummary}`))"""


def axe_violations(page: Page, selector: str) -> list[str]:
    """One line for each rule that an element within `selector` breaks. It must match something."""
    assert _AXE.exists(), "This test needs axe-core. Run `npm ci` in labextension/."
    if not page.evaluate("'axe' in window"):
        page.add_script_tag(path=_AXE)
    return page.evaluate(_SCAN, selector)
