"""Starting a node's agent through its provider, and connecting to it."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path

from node_runtime.client import AgentClient
from node_runtime.cluster.messages import WorkerAddress
from node_runtime.errors import AgentUnreachable
from node_runtime.streams import ByteStream
from node_runtime.wire import (
    BROKER_NAME,
    AgentAddress,
    AgentConfig,
    Identity,
    Interpreter,
    SelfEnd,
    from_json,
    to_json,
)
from sky_jupyter.nodes.certificates import Authority
from sky_jupyter.nodes.early_streams import EarlyStreams
from sky_jupyter.nodes.fresh_start import FreshStart, OnPort
from sky_jupyter.nodes.installer import Installer
from sky_jupyter.providers import (
    Capability,
    InstallRuntime,
    Node,
    NodeState,
    Provider,
    ProviderError,
)

_START_SECONDS = 60


class Agents:
    def __init__(self, authority_folder: Path, install_runtime: InstallRuntime) -> None:
        self._authority = Authority.load_or_create(authority_folder)
        self._identity = self._authority.issue(BROKER_NAME)
        self._install_runtime = install_runtime
        self._fresh_start = (
            FreshStart(install_runtime) if isinstance(install_runtime, Installer) else None
        )

    def issue(self, gateway_name: str) -> Identity:
        """Return what a gateway shows to its replicas' agents. The name must be no node's id."""
        if gateway_name.lower() == BROKER_NAME:
            raise ValueError(f"A gateway may not be named {BROKER_NAME!r}.")
        return self._authority.issue(gateway_name)

    async def connect(
        self,
        provider: Provider,
        nodes: Sequence[Node],
        cpus: float,
        interpreter: Interpreter | None,
    ) -> list[AgentClient]:
        """Return a client for each node's agent, by rank. Those that do not run are started.

        It waits only for the head. The others are `NodeAgent`s, whose calls wait for their start.
        """
        head = nodes[0]
        start = functools.partial(self._start, provider, head, cpus, interpreter)
        agents = [NodeAgent(provider, node, head, cpus, start, self._identity) for node in nodes]
        try:
            await agents[0].started()
        except BaseException:
            for agent in agents:
                agent.close()
            raise
        return list(agents)

    async def _start(
        self,
        provider: Provider,
        head: Node,
        cpus: float,
        interpreter: Interpreter | None,
        node: Node,
        on_port: OnPort,
    ) -> int:
        """Return the port of the node's agent."""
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
            head_id=None if node.id == head.id else head.id,
            listens_on_network=node.internal_ip != head.internal_ip,
            self_end=_self_end(node, head),
            notice_source=node.notice_source,
        )
        run, given = functools.partial(provider.run, node), json.dumps(to_json(config)).encode()
        if self._fresh_start and _has_containers(provider) and not node.runtime:
            output = await self._fresh_start(run, node.id, given, on_port)
        else:
            runtime = node.runtime or await self._install_runtime(run, f"node {node.id}")
            output = await _run(provider, node, [*runtime, "start"], given)
        return from_json(AgentAddress, json.loads(output.splitlines()[-1])).port


class NodeAgent(AgentClient):
    """A client that stays good when its agent is started again on another port."""

    def __init__(
        self,
        provider: Provider,
        node: Node,
        head: Node,
        cpus: float,
        start: Callable[[Node, OnPort], Awaitable[int]],
        identity: Identity,
    ) -> None:
        super().__init__(self._open_port, node.id, identity)
        self.node = node
        self._provider = provider
        self._head = head
        self._cpus = cpus
        self._start = start
        self._port = 0
        self._early = EarlyStreams()
        self._attempt(self._start_if_it_runs())

    @property
    def address(self) -> WorkerAddress:
        node = self.node
        host = "127.0.0.1" if node.internal_ip == self._head.internal_ip else node.internal_ip
        return WorkerAddress(
            node.rank,
            node.id,
            node.internal_ip,
            host,
            self._port,
            self._cpus,
            node.gpus,
            node.task_port,
        )

    async def started(self) -> None:
        """Wait for the latest attempt to start the agent, and raise what it raised."""
        starting = self._starting
        await asyncio.wait([starting])
        if starting.cancelled():
            raise AgentUnreachable(f"The link to node {self.node.id} was closed.")
        starting.result()

    def restart(self) -> None:
        """Begin another attempt. An agent that is healthy is left alone."""
        if self._starting.done() and not self._closed:
            self._attempt(self._look_and_start())

    def close(self) -> None:
        self._starting.cancel()
        self._early.close()
        super().close()

    def _attempt(self, start: Coroutine[None, None, None]) -> None:
        self._starting = asyncio.create_task(start)
        # Its failure is for whoever asks, and nobody may.
        self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _look_and_start(self) -> None:
        # Its head may have stopped it. The listing may also fail for another node's sake.
        with contextlib.suppress(ProviderError):
            listed = await self._provider.list_nodes(self.node.tags)
            if not (same := [node for node in listed if node.id == self.node.id]):
                raise AgentUnreachable("The node no longer exists.")
            self.node = same[0]
        await self._start_if_it_runs()

    async def _start_if_it_runs(self) -> None:
        # A stopped cluster's agents are started only to give up their results.
        if self.node.state not in (NodeState.RUNNING, self._head.state):
            raise AgentUnreachable(f"The node is {self.node.state.value}.")
        self._early.close()
        self._port = await self._start(self.node, self._open_early)

    def _open_early(self, port: int) -> None:
        # Every agent is asked for a feed, and a head is sent a job too.
        count = 2 if self.node.id == self._head.id else 1
        self._early.open(functools.partial(self._provider.connect, self.node, port), count)

    async def _open_port(self) -> ByteStream:
        await self.started()
        return await self._early.take() or await self._provider.connect(self.node, self._port)


def _self_end(node: Node, head: Node) -> SelfEnd | None:
    """On a cloud the head ends every node, so no other is given its credentials."""
    way = node.self_end
    is_heads_alone = way is not None and way.keeps_disk and not way.is_by_shutdown
    return None if is_heads_alone and node.id != head.id else way


def _has_containers(provider: Provider) -> bool:
    """Whether its nodes come from an image, and their disks last only while they run."""
    lasting = {Capability.STOP, Capability.SHARED_HOST, Capability.LAGS}
    return Capability.IMAGES in provider.capabilities and not lasting & provider.capabilities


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
