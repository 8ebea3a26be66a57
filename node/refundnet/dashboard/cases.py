"""The cases that the page shows first: those that halt somebody, and the newest."""

from bisect import bisect_left
from dataclasses import dataclass

from fastapi import APIRouter

from refundnet.api.case_views import case_view
from refundnet.api.parameters import Node
from refundnet.api.rendering import receipt_view
from refundnet.views.cases import MAX_LISTED_PARTIES, Case
from refundnet.views.receipts import Receipt
from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases import records
from refundnet_protocol.ledger.graph.edges import HELD_EDGES

router = APIRouter(prefix="/dashboard", include_in_schema=False)

HALTS_SHOWN = 3
HALTS_COUNTED = 1000
NEWEST_CASES = 20


@dataclass(frozen=True)
class Halt:
    case: Case
    refund: Receipt


@dataclass(frozen=True)
class Halts:
    """`more` if there are others beyond the `count`."""

    oldest: tuple[Halt, ...]
    count: int
    more: bool


@router.get("/halts")
async def get_halts(service: Node) -> Halts:
    """Each halt holds one refund, so the held edges find them without reading any other case."""
    state = service.ledger.state
    held = state.scan(HELD_EDGES, limit=HALTS_COUNTED + 1)
    oldest = []
    for _, edge in held[:HALTS_SHOWN]:
        refund = log.entry_at(state, edge.sequence)
        assert isinstance(refund, log.Receipt)
        case = state.need(records.CASES, refund.detail.case)
        oldest.append(Halt(case_view(state, case, MAX_LISTED_PARTIES), receipt_view(state, refund)))
    return Halts(tuple(oldest), min(len(held), HALTS_COUNTED), len(held) > HALTS_COUNTED)


@router.get("/cases")
async def list_newest_cases(service: Node) -> tuple[Case, ...]:
    state = service.ledger.state

    def few_follow(sequence: int) -> bool:
        rows = state.scan(
            records.ALL_CASES, records.EVERYBODY, after=ordered(sequence), limit=NEWEST_CASES + 1
        )
        return len(rows) <= NEWEST_CASES

    # Tables are read forwards only, so search for where the last few begin.
    after = bisect_left(range(state.log_length), True, key=few_follow)
    newest = records.list_cases(state, after=after, limit=NEWEST_CASES)
    return tuple(case_view(state, case, MAX_LISTED_PARTIES) for case in reversed(newest))
