"""A sample of the node's load. Asking for one is no activity, so autostop goes ahead."""

from __future__ import annotations

from node_runtime.agent.handler import Handler


class MetricsHandler(Handler):
    async def get(self) -> None:
        from node_runtime.metrics import Meter

        meter = self.settings.setdefault("meter", Meter(self.parts.config))
        self.answer(await meter.sample())


ROUTES: dict[str, type[Handler]] = {"/v1/metrics": MetricsHandler}
