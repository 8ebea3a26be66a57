"""What the page needs to show and to find agents and their trades, beyond the public routes."""

from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.names import name_view
from refundnet.api.parameters import Node, Paging, from_did
from refundnet.api.periods import need_index
from refundnet.api.subgraphs import named_subgraphs
from refundnet.api.trades import trade_view
from refundnet.views.graph import Subgraph
from refundnet.views.names import Name
from refundnet.views.pages import Page
from refundnet.views.trades import TradeRecord
from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.any_reference import ANY_REFERENCE, all_trades_with
from refundnet_protocol.ledger.records import TRADES, TRADES_BY_PARTY
from refundnet_protocol.limits import MAX_REFERENCE_BYTES
from refundnet_protocol.store import prefix_end

router = APIRouter(prefix="/dashboard", include_in_schema=False)

NAMES_ASKED = 50


@router.get("/names")
async def get_names(service: Node, agent: Annotated[list[str], Query(max_length=NAMES_ASKED)]) -> list[Name]:
    """A GET, since the page only reads. Text that only looks like an agent's id is passed over."""
    names = []
    for did in agent:
        try:
            key = from_did(did)
        except ValueError:
            continue
        names.append(name_view(service.ledger.state, key))
    return names


@router.get("/trades")
async def find_trades(
    service: Node,
    paging: Paging,
    reference: Annotated[str, Query(min_length=1, max_length=MAX_REFERENCE_BYTES)],
) -> Page[TradeRecord]:
    state = service.ledger.state
    need_index(state, ANY_REFERENCE, state.log_length)
    rows = all_trades_with(state, reference, after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda record: trade_view(state, record), lambda record: record.receipt)


@router.get("/agents/{agent}/trades")
async def list_newest_trades(service: Node, agent: str, paging: Paging) -> Page[TradeRecord]:
    state, party = service.ledger.state, from_did(agent)
    stop = prefix_end(party) if paging.after is None else party + ordered(paging.after)
    rows = state.store.scan(TRADES_BY_PARTY.name, party, stop, paging.limit, reverse=True)
    records = state.need_all(TRADES, [TRADES_BY_PARTY.codec.load(trade) for _, trade in rows])
    return paging.page(records, lambda record: trade_view(state, record), lambda record: record.receipt)


@router.get("/agents/{agent}/sponsored")
async def list_sponsored(service: Node, agent: str) -> list[Subgraph]:
    """The subgraphs that this agent is the sponsor of, one for each asset."""
    state, sponsor = service.ledger.state, from_did(agent)
    return [
        subgraph
        for named in state.policy.named_subgraphs
        if named.sponsor == sponsor
        for asset in state.policy.assets
        for subgraph in named_subgraphs(state, asset.name, named.name)
    ]
