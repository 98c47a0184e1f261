"""The routes for a user's named secrets."""

from __future__ import annotations

from dataclasses import dataclass, field

from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler


@dataclass(frozen=True)
class SecretBody:
    value: str = field(repr=False)


class Secrets(BrokerHandler):
    def get(self) -> None:
        self.answer(self.broker.secrets.names(self.owner))


class OneSecret(BrokerHandler):
    def put(self, name: str) -> None:
        self.answer(self.broker.secrets.set(self.owner, name, self.body(SecretBody).value))

    def delete(self, name: str) -> None:
        self.broker.secrets.delete(self.owner, name)
        self.answer({})


ROUTES: Routes = [("/secrets", Secrets), ("/secrets/([^/]+)", OneSecret)]
