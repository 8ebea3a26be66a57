"""What only a payment's owner may state: that it exists, who may spend on it, and whether to try again."""

from typing import Annotated, NamedTuple

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.money import UNKNOWN_ASSET
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.payments import gate, reasons
from refundnet_protocol.ledger.payments.facts import (
    MAX_ATTEMPTS,
    AttemptNumber,
    Authority,
    Facts,
    Retry,
    Sources,
    Spenders,
    check_roles,
)
from refundnet_protocol.ledger.payments.findings import IN_CONFLICT, Finality
from refundnet_protocol.ledger.payments.records import (
    PAYMENTS,
    Payment,
    accept,
    add_payment,
    judged,
    purchase_id,
)
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import canonical_reference
from refundnet_protocol.limits import MAX_REFERENCE_BYTES, Name, Reference
from refundnet_protocol.schema import Agent, Amount, Digest, Range, Since, Size, codec

# Counted from the action, so that workers who declare the same purchase at different times agree.
_Lifetime = Annotated[int, Range(1, 3650 * DAY_MS)]


class DeclarePurchase(NamedTuple):
    reference: Reference
    asset: Name
    # The most that it may cost.
    amount: Amount
    spenders: Spenders
    valid_for_ms: _Lifetime | None = None
    sources: Sources = ()
    needs_delivery: bool = True
    seller: Agent | None = None
    pay_to: Annotated[str, Size(0, MAX_REFERENCE_BYTES)] = ""
    required_sources: Annotated[Sources, Since(2)] = ()
    provisional_sources: Annotated[Sources, Since(2)] = ()


class Authorize(NamedTuple):
    """Replaces the authority, even a revoked one. The amount never changes."""

    payment: Digest
    spenders: Spenders
    valid_for_ms: _Lifetime | None = None
    # None keeps the order as it is, and with it which sources are required or provisional.
    sources: Sources | None = None
    required_sources: Annotated[Sources, Since(2)] = ()
    provisional_sources: Annotated[Sources, Since(2)] = ()


class Revoke(NamedTuple):
    payment: Digest


class DecideRetry(NamedTuple):
    payment: Digest
    attempt: AttemptNumber
    granted: bool


def declare(state: State, call: Call, action: DeclarePurchase) -> Outcome:
    payment_id = purchase_id(state.network, call.signer, action.reference)
    if state.policy.asset(action.asset) is None:
        return Outcome(UNKNOWN_ASSET, subject=payment_id)
    terms = action._replace(
        reference=canonical_reference(action.reference),
        pay_to=canonical_reference(action.pay_to),
        spenders=tuple(sorted(action.spenders)),
        required_sources=tuple(sorted(action.required_sources)),
        provisional_sources=tuple(sorted(action.provisional_sources)),
    )
    declaration = digest(b"declaration/1", codec(DeclarePurchase).encode(terms))
    if existing := state.get(PAYMENTS, payment_id):
        if existing.declaration != declaration:
            return existing.refuse(reasons.OTHER_TERMS)
        return Outcome(reasons.ALREADY_DECLARED, judged(state, existing), existing.id, existing.asset)
    facts = Facts(action.amount, _authority(state, action), needs_delivery=action.needs_delivery)
    payment = Payment(
        id=payment_id,
        owner=call.signer,
        receiver=action.seller,
        pay_to=action.pay_to,
        asset=action.asset,
        reference=action.reference,
        height=state.height,
        receipt=call.sequence,
        facts=_with_sources(facts, action),
        declaration=declaration,
    )
    add_payment(state, payment)
    return accept(state, call, payment, reasons.DECLARED)


def authorize(state: State, call: Call, payment: Payment, action: Authorize) -> Outcome:
    facts = payment.facts
    if call.signer != payment.owner:
        return payment.refuse(reasons.NOT_THE_OWNER)
    # A grant that was slow to arrive must not undo a revocation that overtook it.
    if call.seen < payment.stopped_at_height:
        return payment.refuse(reasons.STOPPED_SINCE)
    ranked = _with_sources(facts, action)
    if ranked != facts and (facts.attempts or facts.observations):
        return payment.refuse(reasons.SOURCES_FIXED)
    payment = payment._replace(facts=ranked._replace(authority=_authority(state, action)))
    return accept(state, call, payment, reasons.AUTHORIZED)


def revoke(state: State, call: Call, payment: Payment, action: Revoke) -> Outcome:
    if call.signer != payment.owner:
        return payment.refuse(reasons.NOT_THE_OWNER)
    authority = payment.facts.authority and payment.facts.authority._replace(revoked=True)
    payment = payment.with_facts(authority=authority)._replace(stopped_at_height=state.height)
    return accept(state, call, payment, reasons.REVOKED)


def decide_retry(state: State, call: Call, payment: Payment, action: DecideRetry) -> Outcome:
    if call.signer != payment.owner:
        return payment.refuse(reasons.NOT_THE_OWNER)
    if action.attempt != len(payment.facts.attempts) or not has_failed(state, payment):
        return payment.refuse(reasons.NOT_FAILED)
    if action.granted and action.attempt == MAX_ATTEMPTS:
        return payment.refuse(reasons.TOO_MANY_ATTEMPTS)
    if action.granted and call.seen < payment.stopped_at_height:
        return payment.refuse(reasons.STOPPED_SINCE)
    if not action.granted:
        payment = payment._replace(stopped_at_height=state.height)
    payment = payment.with_facts(retry=Retry(action.attempt, action.granted))
    return accept(state, call, payment, reasons.RETRY_GRANTED if action.granted else reasons.RETRY_REFUSED)


def has_failed(state: State, payment: Payment) -> bool:
    found = gate.decide(payment.facts, state.rules).findings
    return found.finality is Finality.FAILED and found.evidence not in IN_CONFLICT


def check_declaration(action: DeclarePurchase, network: bytes) -> None:
    if not canonical_reference(action.reference):
        raise Malformed("a purchase's reference must not be blank")
    check_agents(action, network)


def check_agents(action: DeclarePurchase | Authorize, network: bytes) -> None:
    for name, agents in (("spenders", action.spenders), ("sources", action.sources or ())):
        if len(set(agents)) < len(agents):
            raise Malformed(f"{name}: lists an agent twice")
    check_roles(action.sources or (), action.required_sources, action.provisional_sources)


def _with_sources(facts: Facts, action: DeclarePurchase | Authorize) -> Facts:
    if action.sources is None:
        return facts
    return facts._replace(
        sources=action.sources,
        required_sources=tuple(sorted(action.required_sources)),
        provisional_sources=tuple(sorted(action.provisional_sources)),
    )


def _authority(state: State, action: DeclarePurchase | Authorize) -> Authority:
    expires_ms = None if action.valid_for_ms is None else state.clock_ms + action.valid_for_ms
    return Authority(tuple(sorted(action.spenders)), expires_ms)
