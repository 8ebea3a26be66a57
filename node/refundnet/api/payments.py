"""Routes for payments, payouts and the next-action gate."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.parameters import Node, Paging, from_did, parse_id
from refundnet.api.problems import not_found
from refundnet.api.rendering import decimals_of, did_or_none, event_view
from refundnet.api.trades import need_trade
from refundnet.views.deriving import derive
from refundnet.views.gate import facts_to_dict, gate_view
from refundnet.views.pages import Page
from refundnet.views.payments import Debt, DebtSide, Payment, Report
from refundnet.views.receipts import Event
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.payments import gate, records
from refundnet_protocol.ledger.payments.findings import LISTED_DEBTS, DebtKind
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["payments"])


@router.get("/payments/{id}")
async def get_payment(service: Node, id: str) -> Payment:
    """A purchase or a payout, with its facts and the gate's answer now. Reading `ALLOW` permits nothing."""
    state = service.ledger.state
    record = _need_payment(state, id)
    return view_with_reports(state, record)


@router.get("/payments/{id}/history")
async def list_payment_history(service: Node, id: str, paging: Paging) -> Page[Event]:
    """Every entry of the log that changed the payment, oldest first."""
    state = service.ledger.state
    rows = log.walk_history(state, _need_payment(state, id).id, after=paging.after)
    return paging.page(rows, lambda entry: event_view(state, entry), lambda entry: entry.sequence)


@router.get("/agents/{agent}/payments")
async def list_payments(service: Node, agent: str, paging: Paging) -> Page[Payment]:
    """An agent's purchases, and the payouts from it and to it, oldest first."""
    state = service.ledger.state
    rows = records.payments_of(state, from_did(agent), after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda record: payment_view(state, record), lambda record: record.receipt)


@router.get("/trades/{id}/payouts")
async def list_payouts(service: Node, id: str, paging: Paging) -> Page[Payment]:
    """A trade's payouts, oldest first. After a refund's sequence, the first is the one that pays it."""
    state = service.ledger.state
    rows = records.payouts_on(state, need_trade(state, id).id, after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda record: payment_view(state, record), lambda record: record.receipt)


@router.get("/agents/{agent}/debts")
async def list_debts(
    service: Node,
    agent: str,
    paging: Paging,
    side: Annotated[DebtSide | None, Query(description="Only what it owes, or only what it is owed.")] = None,
) -> Page[Debt]:
    """What an agent owes and is owed on other rails, oldest first. `limit` counts payments."""
    state, party = service.ledger.state, from_did(agent)
    rows = records.payments_of(state, party, only_debts=True, after=paging.after, limit=paging.limit)
    page = paging.page(rows, lambda record: _debts(state, record), lambda record: record.receipt)
    did, found = to_did(party), (debt for debts in page.items for debt in debts)
    return Page(
        tuple(d for d in found if side is None or (d.debtor == did) == (side is DebtSide.OWES)), page.next
    )


def payment_view(state: State, record: records.Payment) -> Payment:
    known, decimals = record.facts_at(state.clock_ms), decimals_of(state, record.asset)
    return derive(
        Payment,
        record,
        known,
        decimals=decimals,
        kind=record.kind,
        state=known.payout,
        height=state.height,
        gate=gate_view(known, decimals, state.rules),
        facts=facts_to_dict(known, decimals),
        reports=None,
    )


def view_with_reports(state: State, record: records.Payment) -> Payment:
    return replace(payment_view(state, record), reports=_reports(state, record))


def _need_payment(state: State, id: str) -> records.Payment:
    record = state.get(records.PAYMENTS, parse_id(id, "a payment's id"))
    if record is None:
        raise not_found("payment", id)
    return record


def _reports(state: State, record: records.Payment) -> tuple[Report, ...]:
    sequences = sorted(each.receipt for each in record.facts.observations if each.receipt is not None)
    entries = (log.entry_at(state, sequence) for sequence in sequences)
    said = ((entry, action_of(entry)) for entry in entries if isinstance(entry, log.Receipt))
    return tuple(
        derive(Report, action, source=to_did(entry.signer), receipt=entry.id) for entry, action in said
    )


def _debts(state: State, record: records.Payment) -> list[Debt]:
    answer = gate.decide(record.facts_at(state.clock_ms), state.rules)
    owner, receiver = to_did(record.owner), did_or_none(record.receiver)
    return [
        derive(
            Debt,
            debt,
            record,
            decimals=decimals_of(state, record.asset),
            payment=record.id.hex(),
            debtor=owner if debt.kind is DebtKind.PAYOUT else receiver,
            creditor=receiver if debt.kind is DebtKind.PAYOUT else owner,
            state=record.facts.payout,
            decision=answer.decision,
            height=state.height,
        )
        for debt in answer.owed
        if debt.kind in LISTED_DEBTS
    ]
