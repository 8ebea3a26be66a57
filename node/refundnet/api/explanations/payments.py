"""A payment, with the gate's reasons."""

from dataclasses import replace

from refundnet.api.payments import view_with_reports
from refundnet.api.rendering import amount_of, decimals_of
from refundnet.server.service import Service
from refundnet.times import format_time
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet.views.gate import describe, gate_view
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.payments import gate, records
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.versions import rules_of

# Of a payment's history, and of a trade's payouts, an explanation names this many.
_EXPLAINED = 50


def explain_payment(service: Service, id: bytes) -> Explanation | None:
    state = service.ledger.state
    record = state.get(records.PAYMENTS, id)
    if record is None:
        return None
    view = view_with_reports(state, record)
    related = [Related(role, other) for role, other in (("trade", view.trade), ("case", view.case)) if other]
    for entry in log.history(state, id, limit=_EXPLAINED):
        if isinstance(entry, log.Receipt):
            related.append(Related("step", entry.id, _step(entry)))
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


def _step(receipt: log.Receipt) -> str:
    said = f"{receipt.kind} by {to_did(receipt.signer)}"
    if receipt.kind == "open_attempt":
        return f"{said}, at {format_time(receipt.timestamp_ms)}" if receipt.timestamp_ms else said
    if receipt.kind == "observe" and (action := action_of(receipt)).rail_reference:
        said += f" of attempt {action.attempt} as {action.rail_reference}"
    return f"{said}, then {receipt.detail.decision}" if isinstance(receipt.detail, GateDetail) else said


def with_payments(service: Service, explanation: Explanation) -> Explanation:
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
    why = describe(
        gate_view(detail.facts, decimals_of(state, entry.asset), rules_of(detail.protocol_version))
    )
    kept = (
        fact for fact in explanation.facts if fact.label not in ("facts", "rule", "token", "protocol version")
    )
    return replace(explanation, facts=(*kept, *facts(*why)))
