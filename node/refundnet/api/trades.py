"""Recorded trades."""

from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.parameters import Node, Paging, from_did, parse_id
from refundnet.api.periods import Dates, entries_within, need_index
from refundnet.api.problems import not_found
from refundnet.api.rendering import decimals_of, entry_id, entry_time_ms
from refundnet.views.deriving import derive
from refundnet.views.pages import Page
from refundnet.views.trades import HeldRefund, TradeRecord
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.indexes.references import BY_REFERENCE, trades_with
from refundnet_protocol.ledger import records
from refundnet_protocol.ledger.state import State
from refundnet_protocol.limits import MAX_REFERENCE_BYTES

router = APIRouter(prefix="/v1", tags=["trades"])


@router.get("/trades/{id}")
async def get_trade(service: Node, id: str) -> TradeRecord:
    """A recorded trade, with what has gone back on it."""
    return trade_view(service.ledger.state, need_trade(service.ledger.state, id))


@router.get("/agents/{agent}/trades")
async def list_trades(
    service: Node,
    agent: str,
    paging: Paging,
    dates: Dates,
    reference: Annotated[
        str | None,
        Query(min_length=1, max_length=MAX_REFERENCE_BYTES, description="Only with this reference."),
    ] = None,
) -> Page[TradeRecord]:
    """An agent's trades, in the order recorded. The dates are those of their recording."""
    state, party = service.ledger.state, from_did(agent)
    rows = (
        record
        for among in entries_within(state, dates, paging.after)
        for record in _trades_among(state, party, reference, among, paging.limit)
    )
    return paging.page(rows, lambda record: trade_view(state, record), lambda record: record.receipt)


def _trades_among(
    state: State, party: bytes, reference: str | None, among: range, limit: int
) -> list[records.TradeRecord]:
    if reference is not None:
        need_index(state, BY_REFERENCE, state.log_length)
        return trades_with(state, party, reference, among, limit)
    found = records.trades_of(state, party, after=among.start - 1 if among.start else None, limit=limit)
    return [record for record in found if record.receipt in among]


def need_trade(state: State, id: str) -> records.TradeRecord:
    record = records.find_trade(state, parse_id(id, "a trade's id"))
    if record is None:
        raise not_found("trade", id)
    return record


def trade_view(state: State, record: records.TradeRecord) -> TradeRecord:
    decimals, held = decimals_of(state, record.asset), record.held
    return derive(
        TradeRecord,
        record,
        decimals=decimals,
        one_sided=record.is_one_sided,
        receipt=entry_id(state, record.receipt),
        timestamp_ms=entry_time_ms(state, record.receipt),
        remaining=format_amount(record.remaining, decimals),
        refunds_left=max(
            0, record.terms.max_refunds - record.places_used - bool(held and held.uses_refund_slot)
        ),
        held=held and derive(HeldRefund, held, decimals=decimals, receipt=entry_id(state, held.receipt)),
    )
