"""Recorded trades."""

from fastapi import APIRouter

from refundnet.api.parameters import Node, Paging, from_did, parse_id
from refundnet.api.problems import not_found
from refundnet.api.rendering import decimals_of, entry_id, entry_time_ms
from refundnet.views.deriving import derive
from refundnet.views.pages import Page
from refundnet.views.trades import HeldRefund, TradeRecord
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.ledger import records
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["trades"])


@router.get("/trades/{id}")
async def get_trade(service: Node, id: str) -> TradeRecord:
    """A recorded trade, with what has gone back on it."""
    return trade_view(service.ledger.state, need_trade(service.ledger.state, id))


@router.get("/agents/{agent}/trades")
async def list_trades(service: Node, agent: str, paging: Paging) -> Page[TradeRecord]:
    """An agent's trades, in the order recorded."""
    state = service.ledger.state
    rows = records.trades_of(state, from_did(agent), after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda record: trade_view(state, record), lambda record: record.receipt)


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
