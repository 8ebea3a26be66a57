"""What no index gives: the fullest subgraphs, and the latest refused loops.

Finding them means a walk, so all viewers share one. It yields to consensus as it goes, and then rests.
"""

from collections import deque
from dataclasses import dataclass, replace
from heapq import nlargest
from time import thread_time
from typing import NamedTuple

import trio
from fastapi import APIRouter, Request

from refundnet.api.parameters import Node
from refundnet.api.rendering import receipt_view
from refundnet.api.subgraphs import named_subgraphs, subgraphs_of
from refundnet.server.service import Service
from refundnet.views.graph import Subgraph
from refundnet.views.receipts import Receipt
from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.refunds import reasons
from refundnet_protocol.ledger.verdicts import Verdict

router = APIRouter(prefix="/dashboard", include_in_schema=False)

SUBGRAPHS_SHOWN = 50
LOOPS_SHOWN = 5
ENTRIES_SEARCHED = 20_000
REST_PER_WORK = 50
LONGEST_REST_S = 120
# Refunds age out of a window with no entry in the log.
_GOOD_FOR_S = 20
_STEPS_PER_TURN = 1000


@dataclass(frozen=True)
class Survey:
    """As of `height`. It is `stale` if the log has grown since."""

    height: int
    fullest: tuple[Subgraph, ...]
    subgraph_count: int
    loops: tuple[Receipt, ...]
    stale: bool = False


class _Use(NamedTuple):
    share: float
    # Empty for a named subgraph, which keeps its volume when its members have left.
    member: bytes
    asset: str
    # Empty for a linked subgraph.
    name: str


class _Surveyor:
    def __init__(self) -> None:
        self._lock = trio.Lock()
        self._survey: Survey | None = None
        self._entries = 0
        self._made_at = self._rests_until = 0.0
        self._loops: deque[log.Receipt] = deque(maxlen=LOOPS_SHOWN)
        self._searched_to = 0

    async def read(self, service: Service) -> Survey:
        async with self._lock:
            now, entries = trio.current_time(), service.ledger.state.log_length
            is_due = entries != self._entries or now > self._made_at + _GOOD_FOR_S
            if self._survey is None or (is_due and now >= self._rests_until):
                began = thread_time()
                self._survey = await self._make(service)
                self._entries, self._made_at = entries, trio.current_time()
                # What ran between its turns counts too, so a busy node rests for longer.
                rest_s = REST_PER_WORK * (thread_time() - began)
                self._rests_until = self._made_at + min(rest_s, LONGEST_REST_S)
            return replace(self._survey, stale=service.ledger.state.log_length != self._entries)

    async def _make(self, service: Service) -> Survey:
        height = service.ledger.height
        await self._search_log(service)
        loops = tuple(receipt_view(service.ledger.state, each) for each in reversed(self._loops))
        uses = await _uses(service)
        fullest: list[Subgraph] = []
        for use in nlargest(SUBGRAPHS_SHOWN, uses):
            state = service.ledger.state
            views = (
                named_subgraphs(state, use.asset, use.name) if use.name else subgraphs_of(state, use.member)
            )
            fullest += (each for each in views if (each.asset, each.name or "") == (use.asset, use.name))
            await trio.lowlevel.checkpoint()
        return Survey(height, tuple(fullest), len(uses), loops)

    async def _search_log(self, service: Service) -> None:
        end = service.ledger.state.log_length
        for start in range(max(self._searched_to, end - ENTRIES_SEARCHED), end, _STEPS_PER_TURN):
            after, limit = ordered(start - 1) if start else None, min(_STEPS_PER_TURN, end - start)
            for _, encoded in service.ledger.state.scan(log.LOG, after=after, limit=limit):
                # Most entries are ruled out without decoding them.
                entry = log.load_entry(encoded) if Verdict.CYCLE_DETECTED.encode() in encoded else None
                if isinstance(entry, log.Receipt) and entry.reason is reasons.CYCLE:
                    self._loops.append(entry)
            self._searched_to = start + limit
            await trio.lowlevel.checkpoint()


async def _uses(service: Service) -> list[_Use]:
    """Every subgraph that has volume. Commits run meanwhile, so it is not of one instant."""
    uses = []
    for asset, volumes in service.ledger.state.graph.volumes.items():
        for named in volumes.named:
            if volume := volumes.named_volumes[named.name]:
                uses.append(_Use(volume / named.bound, b"", asset, named.name))
        if volumes.bound is None and not volumes.own:
            continue
        met: set[bytes] = set()
        for step, agent in enumerate(volumes.agents()):
            if step % _STEPS_PER_TURN == 0:
                await trio.lowlevel.checkpoint()
            if agent not in met and (bound := volumes.bound_of(agent)):
                members, volume = volumes.subgraph(agent)
                met |= members
                if volume:
                    uses.append(_Use(volume / bound, min(members), asset, ""))
    return uses


@router.get("/survey")
async def get_survey(service: Node, request: Request) -> Survey:
    if not hasattr(request.app.state, "surveyor"):
        request.app.state.surveyor = _Surveyor()
    surveyor: _Surveyor = request.app.state.surveyor
    return await surveyor.read(service)
