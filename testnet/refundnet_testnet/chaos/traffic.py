"""The tasks that talk to the nodes throughout a run: agents, a reader, a follower of events, a watcher."""

from collections import defaultdict
from contextlib import suppress
from random import Random

import trio

from refundnet_protocol.ledger.log import Entry
from refundnet_testnet.chaos.api import Api, Silent
from refundnet_testnet.checks import History
from refundnet_testnet.workload import Request, Workload

_POLL_S = 0.1
_READ_GAP_S = 0.5
_WATCH_GAP_S = 0.2
_READ_TURN_S = 3
_STREAM_TURN_S = 5
_REQUESTS_PER_NODE = 4


class Traffic:
    def __init__(self, api: Api, workload: Workload, history: History, seed: int) -> None:
        self._api = api
        self._workload = workload
        self._history = history
        self._random = Random(f"traffic {seed}")
        # By node, the requests that wait for their turn, one for each operation.
        self._queues: defaultdict[int, dict[bytes, Request]] = defaultdict(dict)
        self._idle: defaultdict[int, trio.lowlevel.ParkingLot] = defaultdict(trio.lowlevel.ParkingLot)

    def start(self, nursery: trio.Nursery, nodes: int, witness: int) -> None:
        for node in range(nodes):
            for _ in range(_REQUESTS_PER_NODE):
                nursery.start_soon(self._carry, node)
        nursery.start_soon(self._run_agents)
        nursery.start_soon(self._run_reads)
        nursery.start_soon(self._follow_events)
        nursery.start_soon(self._watch, witness)

    async def _run_agents(self) -> None:
        while True:
            for request in self._workload.poll(self._api.now_ms()):
                queue = self._queues[request.node]
                if request.submit or request.operation.id not in queue:
                    queue[request.operation.id] = request
                self._idle[request.node].unpark()
            await trio.sleep(_POLL_S)

    async def _carry(self, node: int) -> None:
        """A slow node gets no more requests at once, or retries would make it slower still."""
        queue = self._queues[node]
        while True:
            while not queue:
                await self._idle[node].park()
            with suppress(Silent):
                self._workload.hear(await self._api.ask(queue.pop(next(iter(queue)))))

    async def _run_reads(self) -> None:
        while True:
            with trio.move_on_after(_READ_TURN_S):
                await self._read()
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
