"""Routes for payments, payouts and the next-action gate."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.domain import Domain
from refundnet.api.parameters import Node, Paging, from_did, parse_id
from refundnet.api.problems import not_found
from refundnet.api.rendering import amount_of, decimals_of, did_or_none, event_view
from refundnet.server.service import Service
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet.views.gate import describe, facts_to_dict, gate_view
from refundnet.views.pages import Page
from refundnet.views.payments import Debt, DebtSide, Payment, Report
from refundnet.views.receipts import Event
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.payments import gate, records
from refundnet_protocol.ledger.payments.findings import DebtKind
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.ledger.state import State

# Of a payment's history, and of a trade's payouts, an explanation names this many.
_EXPLAINED = 50

router = APIRouter(prefix="/v1", tags=["payments"])


@router.get("/payments/{id}")
async def get_payment(service: Node, id: str) -> Payment:
    """A purchase or a payout, with its facts and the gate's answer now. Reading `ALLOW` permits nothing."""
    state = service.ledger.state
    record = _need_payment(state, id)
    return replace(payment_view(state, record), reports=_reports(state, record))


@router.get("/payments/{id}/history")
async def get_payment_history(service: Node, id: str, paging: Paging) -> Page[Event]:
    """Every entry of the log that changed the payment, oldest first."""
    state = service.ledger.state
    rows = log.history(state, _need_payment(state, id).id, after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda entry: event_view(state, entry), lambda entry: entry.sequence)


@router.get("/agents/{agent}/payments")
async def list_payments(service: Node, agent: str, paging: Paging) -> Page[Payment]:
    """An agent's purchases, and the payouts from it and to it, oldest first."""
    state = service.ledger.state
    rows = records.payments_of(state, from_did(agent), after=paging.after, limit=paging.limit)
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
    return Payment(
        id=record.id.hex(),
        kind=record.kind,
        owner=to_did(record.owner),
        receiver=did_or_none(record.receiver),
        pay_to=record.pay_to,
        asset=record.asset,
        amount=amount_of(state, known.amount, record.asset),
        reference=record.reference,
        state=known.payout,
        trade=record.trade.hex() if record.trade else None,
        closes_at_ms=record.closes_at_ms,
        case=record.case.hex() if record.case else None,
        height=state.height,
        gate=gate_view(known, decimals),
        facts=facts_to_dict(known, decimals),
    )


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
        Report(action.attempt, to_did(entry.signer), action.status, action.reference, action.note, entry.id)
        for entry, action in said
    )


def _debts(state: State, record: records.Payment) -> list[Debt]:
    answer, sides = gate.decide(record.facts_at(state.clock_ms)), (record.owner, record.receiver)
    debts = []
    for kind, units in answer.owed:
        if kind is not DebtKind.DELIVERY:
            debtor, creditor = map(did_or_none, sides if kind is DebtKind.PAYOUT else sides[::-1])
            debts.append(
                Debt(
                    *(record.id.hex(), kind, debtor, creditor, record.asset),
                    *(amount_of(state, units, record.asset), record.reference, record.pay_to),
                    *(record.facts.payout, answer.decision, state.height),
                )
            )
    return debts


def _explain(service: Service, id: bytes) -> Explanation | None:
    state = service.ledger.state
    record = state.get(records.PAYMENTS, id)
    if record is None:
        return None
    view = replace(payment_view(state, record), reports=_reports(state, record))
    related = [Related(role, other) for role, other in (("trade", view.trade), ("case", view.case)) if other]
    for entry in log.history(state, id, limit=_EXPLAINED):
        if isinstance(entry, log.Receipt):
            then = f", then {entry.detail.decision}" if isinstance(entry.detail, GateDetail) else ""
            said = f"{entry.kind} by {to_did(entry.signer)}"
            related.append(Related("step", entry.id, said if entry.kind == "open_attempt" else said + then))
    return Explanation(
        id=view.id,
        kind="payment",
        summary=f"A {view.kind} of {view.amount} {view.asset}. {view.gate.decision}: {view.gate.directive}",
        facts=facts(
            ("state", view.state),
            ("owner", view.owner),
            ("receiver", view.receiver),
            ("pay to", view.pay_to),
            ("reference", view.reference),
            *describe(view.gate),
        ),
        related=tuple(related),
        data=to_json(view),
        settled=view.gate.missing is None and not view.gate.owed and view.gate.decision is gate.Decision.STOP,
    )


def _amend(service: Service, explanation: Explanation) -> Explanation:
    """A receipt that holds a decision says why; a trade names its payouts."""
    state, data = service.ledger.state, explanation.data
    if explanation.kind == "trade":
        payouts = records.payouts_on(state, bytes.fromhex(data["id"]), limit=_EXPLAINED)
        related = (
            Related(
                "payout",
                each.id.hex(),
                f"{amount_of(state, each.facts.amount, each.asset)}, {each.facts.payout}",
            )
            for each in payouts
        )
        return replace(explanation, related=(*explanation.related, *related))
    sequence = data.get("sequence") if explanation.kind == "receipt" else None
    entry = None if sequence is None else log.entry_at(state, sequence)
    if entry is None or not isinstance(detail := entry.detail, GateDetail):
        return explanation
    why = describe(gate_view(detail.facts, decimals_of(state, entry.asset)))
    kept = (fact for fact in explanation.facts if fact.label not in ("facts", "rule", "token"))
    return replace(explanation, facts=(*kept, *facts(*why)))


DOMAIN = Domain(router, explain=_explain, amend=_amend)
