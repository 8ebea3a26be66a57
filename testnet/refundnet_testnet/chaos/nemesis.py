"""Does each episode's faults to the network, repairs them, and waits for it to recover."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import trio

from refundnet.server.storage import SqliteStore
from refundnet_protocol.genesis import Validator
from refundnet_protocol.keys import from_did
from refundnet_protocol.versions import NEWEST_VERSION
from refundnet_testnet.chaos.api import Api, Silent
from refundnet_testnet.chaos.schedule import Episode, Fault, Kind
from refundnet_testnet.chaos.shoppers import Shoppers
from refundnet_testnet.checks import History, Violation
from refundnet_testnet.network import Network
from refundnet_testnet.workload import Workload
from refundnet_testnet.workload.membership import change_validators
from refundnet_testnet.workload.versions import (
    switch_version,
)

# Only a network that is stuck takes this long, even on a busy machine. Times are reported, not judged.
PATIENCE_MS = 90_000
_POLL_S = 0.05
# The first few commits after a fault may have been under way already, so wait for this many.
_FRESH_HEIGHTS = 4
REPAIRED = "repaired damaged data"
_CLOCK_TOLERANCE_S = 5


class Stuck(Exception):
    """The run cannot go on."""

    def __init__(self, violation: Violation) -> None:
        self.violation = violation


class Step(NamedTuple):
    at_ms: int
    action: str
    nodes: tuple[int, ...] = ()
    delay_ms: int = 0
    ahead_s: int = 0

    def __str__(self) -> str:
        size = f"{self.delay_ms}ms" if self.delay_ms else f"{self.ahead_s:+}s" if self.ahead_s else ""
        words = [self.action, size, ",".join(map(str, self.nodes))]
        return " ".join(filter(None, words))


def open_store(network: Network, node: int, history: History) -> closing[SqliteStore]:
    """A stopped node's store. On Docker it is a copy."""
    copy = network.directory / "stores" / secrets.token_hex(4)
    folder = network.data_folder(node, copy)
    return closing(SqliteStore.read_only(folder / "node.db", history.genesis.network))


class Nemesis:
    """The nodes are the validators, then the witness, which suffers no fault, then the spare."""

    def __init__(
        self, network: Network, api: Api, workload: Workload, history: History, tell: Callable[[Step], None]
    ) -> None:
        self.steps: list[Step] = []
        # For each episode, from the end of its repair to the next new height.
        self.recoveries_ms: list[int] = []
        *self._seats, self.witness, self._spare = range(len(network.nodes))
        # For each node with damaged data, the lines about earlier repairs that its log held.
        self._damaged: dict[int, set[str]] = {}
        self._network = network
        self._api = api
        self._workload = workload
        self._history = history
        self._tell = tell

    @property
    def members(self) -> list[int]:
        return sorted((*self._seats, self.witness))

    async def play(self, episode: Episode) -> None:
        repairs = [await self._strike(fault) for fault in episode.faults]
        struck_ms = self._api.now_ms()
        if episode.leaves_quorum(len(self._seats)):
            await self._commits(_FRESH_HEIGHTS)
        await trio.sleep(max(0, struck_ms + episode.lasts_ms - self._api.now_ms()) / 1000)
        for repair in reversed(repairs):
            await repair()
        await self._await_own_repairs()
        repaired_ms = self._api.now_ms()
        await self._commits(1)
        self.recoveries_ms.append(self._api.now_ms() - repaired_ms)
        for node in self.members:
            await self._ready(node)
        await trio.sleep(episode.calm_ms / 1000)
        self._history.quorum_could_talk(repaired_ms, self._api.now_ms(), patience_ms=PATIENCE_MS)

    async def finish(self, shoppers: Shoppers) -> None:
        """Let every operation end, and every node and the event stream reach the last receipt."""
        await self._until(lambda: shoppers.finished_rounds > 0, "no light client has finished its round")
        await shoppers.stop()
        self._workload.stop()
        await self._until(lambda: self._workload.done, "some operations are neither final nor expired")
        height = self._height
        for node in self.members:
            self._history.final_heights[node] = (await self._ready(node, height))["height"]
        told = [each.sequence for answer in self._history.answers for each in answer.receipts]
        last, streamed = max(told, default=-1), self._history.streamed
        await self._until(lambda: len(streamed) > last, f"the event stream has not reached entry {last}")

    async def _strike(self, fault: Fault) -> Callable[[], Awaitable[None]]:
        """Begin a fault, and return the call that repairs it."""
        network, nodes = self._network, [self._seats[seat] for seat in fault.seats]
        match fault.kind:
            case Kind.KILL:
                await self._do("kill", nodes, partial(network.kill, *nodes))
            case Kind.WIPE:
                await self._do("wipe", nodes, partial(self._wipe, *nodes))
            case Kind.PAUSE:
                await self._do("pause", nodes, partial(network.pause, *nodes))
                return partial(self._do, "resume", nodes, partial(network.resume, *nodes))
            case Kind.PARTITION:
                await self._do("partition", nodes, partial(network.partition, nodes))
                return partial(self._do, "heal", [], network.heal)
            case Kind.SLOW:
                await self._do("slow", nodes, partial(network.slow, fault.delay_ms, *nodes), fault.delay_ms)
                return partial(self._do, "heal", [], network.heal)
            case Kind.DAMAGE | Kind.RUIN:
                await self._damage(nodes, ruin=fault.kind is Kind.RUIN)
                return trio.lowlevel.checkpoint
            case Kind.FULL_DISK:
                await self._do("fill disk", nodes, partial(network.set_disk_full, *nodes, full=True))
                await self._each(nodes, self._is_silent, "answers, though its disk is full")
                return partial(
                    self._do, "make room", nodes, partial(network.set_disk_full, *nodes, full=False)
                )
            case Kind.CLOCK_STEP:
                await self._set_clocks(nodes, fault.ahead_s)
                return partial(self._set_clocks, nodes, 0)
            case Kind.REPLACE:
                return await self._replace(fault.seats[0])
            case Kind.SWITCH:
                return self._switch()
        return partial(self._do, "start", nodes, partial(network.start, *nodes))

    async def _replace(self, seat: int) -> Callable[[], Awaitable[None]]:
        leaving, joining, stage = self._seats[seat], self._spare, self._workload.stage
        await self._do("start", [joining], partial(self._network.start, joining))
        await self._ready(joining)
        self._seats[seat], self._spare = joining, leaving
        nodes = [self._network.nodes[each] for each in self._seats]
        validators = tuple(Validator(node.name, from_did(node.id), node.p2p) for node in nodes)
        self._note("replace", [leaving, joining])
        self._workload.begin(change_validators(stage, validators))
        await self._until(lambda: stage.validators == validators, "the vote on new validators has not passed")
        self._workload.nodes = self.members
        # It has signed nothing in the new DAG, so wiping it gives it no excuse to sign a round twice.
        return partial(self._do, "retire", [leaving], partial(self._wipe, leaving, signs=False))

    def _switch(self) -> Callable[[], Awaitable[None]]:
        """The vote goes on while the episode's other faults strike. It must pass once they are repaired."""
        stage = self._workload.stage
        self._note("switch", [])
        self._workload.begin(switch_version(stage, NEWEST_VERSION))
        return partial(
            self._until, lambda: stage.rules.version == NEWEST_VERSION, "the vote on a version has not passed"
        )

    async def _damage(self, nodes: list[int], *, ruin: bool) -> None:
        """Nobody repairs this: the nodes must."""
        network, seed = self._network, len(self.steps)
        for node in nodes:
            self._damaged[node] = await self._log_lines(node, REPAIRED)
        if ruin:
            await self._do("kill", nodes, partial(network.kill, *nodes))
        await self._do(
            "ruin" if ruin else "damage", nodes, partial(network.damage, *nodes, seed=seed, ruin=ruin)
        )
        if ruin:
            await self._do("start", nodes, partial(network.start, *nodes))

    async def _await_own_repairs(self) -> None:
        async def has_repaired(node: int) -> bool:
            if await self._log_lines(node, "kept_signing_log=False"):
                self._history.lost_logs.add(from_did(self._network.nodes[node].id))
            return bool(await self._log_lines(node, REPAIRED) - self._damaged[node])

        await self._each(list(self._damaged), has_repaired, "has not repaired its damaged data")
        self._damaged.clear()

    async def _set_clocks(self, nodes: list[int], ahead_s: int) -> None:
        async def obeys(node: int) -> bool:
            with suppress(Silent):
                return abs(await self._api.clock_ahead_s(node) - ahead_s) < _CLOCK_TOLERANCE_S
            return False

        self._note("step clock" if ahead_s else "correct clock", nodes, ahead_s=ahead_s)
        self._network.set_clock(ahead_s, *nodes)
        await self._each(nodes, obeys, "does not show the time that its clock was set to")

    async def _is_silent(self, node: int) -> bool:
        with suppress(Silent):
            await self._api.status(node)
            return False
        return True

    async def _log_lines(self, node: int, words: str) -> set[str]:
        log = await trio.to_thread.run_sync(self._network.log, node)
        return {line for line in log.splitlines() if words in line}

    async def _each(self, nodes: list[int], holds: Callable[[int], Awaitable[bool]], complaint: str) -> None:
        for node in nodes:
            with trio.move_on_after(PATIENCE_MS / 1000) as wait:
                while not await holds(node):
                    await trio.sleep(10 * _POLL_S)
            if wait.cancelled_caught:
                raise Stuck(Violation("progress", f"after {PATIENCE_MS // 1000} s, node {node} {complaint}"))

    def _wipe(self, *nodes: int, signs: bool = True) -> None:
        self._network.kill(*nodes)
        for node in nodes:
            with open_store(self._network, node, self._history) as store:
                self._history.read_claims(node, store)
            if signs:
                self._history.lost_logs.add(from_did(self._network.nodes[node].id))
        self._network.wipe(*nodes)

    async def _do(self, action: str, nodes: list[int], work: Callable[[], None], delay_ms: int = 0) -> None:
        self._note(action, nodes, delay_ms)
        await trio.to_thread.run_sync(work)

    def _note(self, action: str, nodes: list[int], delay_ms: int = 0, ahead_s: int = 0) -> None:
        self.steps.append(Step(self._api.now_ms(), action, tuple(nodes), delay_ms=delay_ms, ahead_s=ahead_s))
        self._tell(self.steps[-1])

    @property
    def _height(self) -> int:
        return self._history.advances[-1][1] if self._history.advances else 0

    async def _commits(self, how_many: int) -> None:
        height = self._height + how_many
        await self._until(
            lambda: self._height >= height, f"a quorum can talk, but height {height} has not come"
        )

    async def _until(self, condition: Callable[[], bool], complaint: str) -> None:
        with trio.move_on_after(PATIENCE_MS / 1000):
            while not condition():
                await trio.sleep(_POLL_S)
            return
        raise Stuck(Violation("progress", f"after {PATIENCE_MS // 1000} s, {complaint}"))

    async def _ready(self, node: int, height: int = 0) -> Any:
        why = "it does not answer"
        with trio.move_on_after(PATIENCE_MS / 1000):
            while True:
                with suppress(Silent):
                    status = await self._api.status(node)
                    if status["ready"] and status["height"] >= height:
                        return status
                    why = status["not_ready"] or f"it is at height {status['height']} of {height}"
                await trio.sleep(5 * _POLL_S)
        raise Stuck(Violation("progress", f"node {node} is not ready after {PATIENCE_MS // 1000} s: {why}"))
