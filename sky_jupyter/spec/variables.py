"""`$NAME` and `${NAME}` in the sections that take them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from .names import ENV_NAME
from .places import Place
from .plain import Budget

VARIABLE = re.compile(rf"\$(?:({ENV_NAME})|\{{({ENV_NAME})\}})")


class Concealed(str):
    """Text with a secret filled in. Its repr, which errors also use, is the template."""

    template: str

    def __repr__(self) -> str:
        return repr(self.template)


class Variables:
    """Fills templates from a task's envs and secrets, in one pass."""

    def __init__(self, envs: Mapping[str, str], secrets: Mapping[str, str | None]) -> None:
        self._envs = envs
        self._secrets = secrets
        self._budget = Budget()

    def fill(self, template: Any, at: Place) -> Any:
        return _map_text(template, lambda text: self._fill_text(text, at))

    def _fill_text(self, template: str, at: Place) -> str:
        concealed = False

        def value_of(match: re.Match[str]) -> str:
            nonlocal concealed
            name = match[1] or match[2]
            secret = self._secrets.get(name)
            concealed |= secret is not None
            value = self._envs.get(name, match[0]) if secret is None else secret
            self._budget.spend(at, len(value), values=0)
            return value

        text = VARIABLE.sub(value_of, template)
        if concealed:
            text = Concealed(text)
            text.template = template
        return text


def restore_templates(value: Any) -> Any:
    """Take secrets back out of a value that was read from a task."""
    return _map_text(value, lambda text: text.template if isinstance(text, Concealed) else text)


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
