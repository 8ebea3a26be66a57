"""Routes for an agent's statement, and for the refunds that are owed before they are claimed."""

from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.parameters import Node, PageRequest, Paging, from_did
from refundnet.api.periods import Dates, need_index
from refundnet.api.rendering import amount_of
from refundnet.api.statements import draw_up
from refundnet.views.books import Statement, Unclaimed
from refundnet.views.pages import Page
from refundnet.views.payments import DebtSide
from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.books import journal
from refundnet_protocol.indexes.books.index import BOOKS
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import claims
from refundnet_protocol.ledger.records import TRADES, TRADES_BY_PARTY, TradeRecord
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import TradeKind

router = APIRouter(prefix="/v1", tags=["books"])


@router.get("/agents/{agent}/statement")
async def get_statement(service: Node, agent: str, dates: Dates, paging: Paging) -> Statement:
    """An agent's opening and closing figures in each asset, and one page of the movements between them."""
    return draw_up(service.ledger.state, service.ledger.genesis, from_did(agent), dates, paging)


@router.get("/agents/{agent}/unclaimed")
async def list_unclaimed(
    service: Node,
    agent: str,
    paging: Paging,
    side: Annotated[DebtSide, Query(description="What it owes, or what it is owed.")] = DebtSide.OWES,
) -> Page[Unclaimed]:
    """Approved refunds and awards on other rails, by trade, until a claim puts them among the debts."""
    return unclaimed_page(service.ledger.state, from_did(agent), side, paging)


def unclaimed_page(state: State, agent: bytes, side: DebtSide, paging: PageRequest) -> Page[Unclaimed]:
    if side is DebtSide.OWED:
        found, last = claims.claimable(state, agent, after=paging.after_key, limit=paging.limit)
        records = [each.trade for each in found if each.trade.kind is not TradeKind.ESCROW]
        return Page(tuple(_unclaimed(state, record) for record in records), last.hex() if last else None)
    need_index(state, BOOKS, state.log_length)
    receipts = journal.unclaimed_trades(state.store, agent, after=paging.after, limit=paging.limit)
    trades = state.need_all(TRADES_BY_PARTY, [agent + ordered(receipt) for receipt in receipts])
    rows = state.need_all(TRADES, trades)
    return paging.page(rows, lambda record: _unclaimed(state, record), lambda record: record.receipt)


def _unclaimed(state: State, record: TradeRecord) -> Unclaimed:
    creditor = record.refunder and record.other_party(record.refunder)
    assert record.refunder and creditor, "only a trade with two parties has anything to claim"
    return Unclaimed(
        trade=record.id.hex(),
        debtor=to_did(record.refunder),
        creditor=to_did(creditor),
        asset=record.asset,
        amount=amount_of(state, record.unclaimed, record.asset),
        reference=record.reference,
        height=state.height,
    )
