"""The tasks that talk to the nodes throughout a run: agents, a reader, a follower of events, a watcher."""

from contextlib import suppress
from random import Random

import trio

from refundnet_protocol.ledger.log import Entry
from refundnet_testnet.chaos.api import Api, Silent
from refundnet_testnet.checks import History
from refundnet_testnet.workload import Request, Workload

_POLL_S = 0.05
_READ_GAP_S = 0.5
_WATCH_GAP_S = 0.1
_STREAM_TURN_S = 5


class Traffic:
    def __init__(self, api: Api, workload: Workload, history: History, seed: int) -> None:
        self._api = api
        self._workload = workload
        self._history = history
        self._random = Random(f"traffic {seed}")

    def start(self, nursery: trio.Nursery, witness: int) -> None:
        nursery.start_soon(self._run_agents, nursery)
        nursery.start_soon(self._run_reads, nursery)
        nursery.start_soon(self._follow_events)
        nursery.start_soon(self._watch, witness)

    async def _run_agents(self, nursery: trio.Nursery) -> None:
        while True:
            for request in self._workload.poll(self._api.now_ms()):
                nursery.start_soon(self._carry, request)
            await trio.sleep(_POLL_S)

    async def _carry(self, request: Request) -> None:
        with suppress(Silent):
            self._workload.hear(await self._api.ask(request))

    async def _run_reads(self, nursery: trio.Nursery) -> None:
        while True:
            nursery.start_soon(self._read)
            await trio.sleep(_READ_GAP_S)

    async def _read(self) -> None:
        with suppress(Silent):
            if question := self._workload.draw_question():
                read = await self._api.read(*question)
                self._history.reads.append(read)
                if read.heights.start:
                    await self._api.note_checkpoint(read.node, read.heights.start)

    async def _follow_events(self) -> None:
        """One stream, resumed on node after node. It must skip and repeat nothing."""
        streamed = self._history.streamed

        def hear(entry: Entry) -> None:
            streamed.append(entry)
            self._workload.hear_entries([entry])

        while True:
            node = self._random.choice(self._workload.nodes)
            with trio.move_on_after(_STREAM_TURN_S), suppress(Silent):
                await self._api.follow(node, streamed[-1].sequence if streamed else -1, hear)
            await trio.sleep(_POLL_S)

    async def _watch(self, witness: int) -> None:
        while True:
            with suppress(Silent):
                status = await self._api.status(witness)
                self._workload.hear_status(status["height"], status["epoch"])
            await trio.sleep(_WATCH_GAP_S)
