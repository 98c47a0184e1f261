"""Starting a node's agent through its provider, and connecting to it."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import Sequence
from pathlib import Path

from node_runtime.client import AgentClient
from node_runtime.errors import AgentUnreachable
from node_runtime.wire import AgentAddress, AgentConfig, Interpreter, from_json, to_json
from sky_jupyter.nodes.certificates import Authority
from sky_jupyter.providers import Capability, InstallRuntime, Node, NodeState, Provider

_START_SECONDS = 60


class Agents:
    def __init__(self, authority_folder: Path, install_runtime: InstallRuntime) -> None:
        self._authority = Authority.load_or_create(authority_folder)
        self._identity = self._authority.issue("broker")
        self._install_runtime = install_runtime

    async def connect(
        self,
        provider: Provider,
        nodes: Sequence[Node],
        cpus: float,
        interpreter: Interpreter | None,
    ) -> list[AgentClient]:
        """Return a client for each node's agent, by rank. Those that do not run are started."""
        starts = (self._connect_one(provider, node, cpus, interpreter) for node in nodes)
        return await asyncio.gather(*starts)

    async def _connect_one(
        self, provider: Provider, node: Node, cpus: float, interpreter: Interpreter | None
    ) -> AgentClient:
        config = AgentConfig(
            node_id=node.id,
            home=node.home,
            identity=self._authority.issue(node.id),
            cpus=cpus,
            gpus=node.gpus,
            shared_host=Capability.SHARED_HOST in provider.capabilities,
            task_port=node.task_port,
            interpreter=interpreter,
            internal_ip=node.internal_ip,
            host_folder=node.host_folder,
            is_stopped=node.state is NodeState.STOPPED,
        )
        run = functools.partial(provider.run, node)
        argv = [*(node.runtime or await self._install_runtime(run, f"node {node.id}")), "start"]
        output = await _run(provider, node, argv, json.dumps(to_json(config)).encode())
        address = from_json(AgentAddress, json.loads(output.splitlines()[-1]))
        dial = functools.partial(provider.connect, node, address.port)
        return AgentClient(dial, node.id, self._identity)


async def _run(provider: Provider, node: Node, argv: Sequence[str], given: bytes) -> bytes:
    process = await provider.run(node, argv)
    try:
        async with asyncio.timeout(_START_SECONDS):
            await process.write(given)
            await process.close_input()
            output = b""
            while piece := await process.read():
                output += piece
            exit_code, errors = await process.wait()
    except TimeoutError:
        raise AgentUnreachable(f"The node's agent did not start in {_START_SECONDS} s.") from None
    finally:
        process.kill()
    if exit_code or not output.strip():
        cause = errors.strip().rpartition("\n")[2] or f"it exited with {exit_code}"
        raise AgentUnreachable(f"The node's agent did not start: {cause}")
    return output
