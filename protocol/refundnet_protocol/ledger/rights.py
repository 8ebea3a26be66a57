"""For each action: which of an account's keys may take it, and what it costs a worker's limit.

An action that is not listed is the owner's alone. So is whatever sets where money is paid, who may spend it,
a bound or a key. A test names each action that has no row.
"""

from typing import Any

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.ledger.accounts.access import OWNER_ONLY, Right, Who
from refundnet_protocol.ledger.accounts.spending import Spend
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.escrow.timing import live_escrow
from refundnet_protocol.ledger.payments.authority import DeclarePurchase
from refundnet_protocol.ledger.payments.facts import REMEDIES
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_protocol.ledger.records import TRADES, TradeRecord, find_trade
from refundnet_protocol.ledger.state import State


def _its_amount(state: State, agent: bytes, action: Any) -> Spend:
    return Spend(action.asset, action.amount)


def _deposited(state: State, agent: bytes, action: Any) -> Spend | None:
    record = find_trade(state, action.trade)
    return record and Spend(record.asset, action.amount)


def _refunded(state: State, agent: bytes, action: Any) -> Spend | None:
    record = find_trade(state, action.trade)
    return record and _sent_back(record, action.amount)


def _cancelled(state: State, agent: bytes, action: Any) -> Spend | None:
    record = find_trade(state, action.trade)
    return record and _sent_back(record, record.remaining)


def _sent_back(record: TradeRecord, amount: int) -> Spend:
    """Sending back the last of an escrow cancels it, which costs its payee part of the bond."""
    terms = record.terms.escrow
    slashed = (
        terms.bond * terms.slash_on_cancel_ppm // WHOLE_PPM if terms and amount >= record.remaining else 0
    )
    return Spend(record.asset, amount + slashed)


def _released(state: State, agent: bytes, action: Any) -> Spend | None:
    record = find_trade(state, action.trade)
    return record and Spend(record.asset, record.remaining)


def _forgone(state: State, agent: bytes, action: Any) -> Spend | None:
    """A winner that is named at a low price gets the rest of the auction's amount for nothing."""
    record = find_trade(state, action.trade)
    return record and Spend(record.asset, max(0, record.amount - action.price))


def _settled(state: State, agent: bytes, action: Any) -> Spend | None:
    """One side pays the amount, and the other gives up the rest and the bond. An offer binds too."""
    case = state.get(CASES, action.case)
    if case is None:
        return None
    record = state.need(TRADES, case.trade)
    if agent == case.refunder:
        return _sent_back(record, action.amount)
    escrow = live_escrow(state, record.id)
    bond = escrow.bond if escrow else 0
    return Spend(record.asset, max(0, record.amount - record.returned - action.amount) + bond)


def _at_stake(state: State, agent: bytes, action: Any) -> Spend | None:
    """Whichever way an arbiter votes, one side loses by it."""
    case = state.get(CASES, action.case)
    if case is None:
        return None
    record = state.need(TRADES, case.trade)
    return Spend(record.asset, record.amount - record.returned + action.ruling.slash)


def _waived(state: State, agent: bytes, action: Any) -> Spend | None:
    """An appeal might have moved all that is left of the trade, and undone the slash."""
    case = state.get(CASES, action.case)
    if case is None or case.first_ruling is None:
        return None
    record = state.need(TRADES, case.trade)
    return Spend(record.asset, record.amount - record.returned + case.first_ruling.ruling.slash)


def _attempted(state: State, agent: bytes, action: Any) -> Spend | None:
    payment = state.get(PAYMENTS, action.payment)
    return payment and Spend(payment.asset, action.amount)


def _whole_payment(state: State, agent: bytes, action: Any) -> Spend | None:
    payment = state.get(PAYMENTS, action.payment)
    return payment and Spend(payment.asset, payment.facts.amount)


def _retried(state: State, agent: bytes, action: Any) -> Spend | None:
    return _whole_payment(state, agent, action) if action.granted else None


def _debt_ended(state: State, agent: bytes, action: Any) -> Spend | None:
    """To report that the money came back ends the seller's debt."""
    return _whole_payment(state, agent, action) if action.status in REMEDIES else None


def _sets_a_bound(state: State, agent: bytes, action: Any) -> bool:
    return bool(action.ruling.bound)


def _names_others(state: State, agent: bytes, action: Any) -> bool:
    """A worker may declare a purchase that only its own account can pay, and that names no address."""
    # It is built up from what is harmless, so that a field that is added later starts out closed.
    plain = DeclarePurchase(
        reference=action.reference,
        asset=action.asset,
        amount=action.amount,
        spenders=(agent,),
        valid_for_ms=action.valid_for_ms,
        sources=(agent,) if action.sources else (),
        needs_delivery=action.needs_delivery,
        seller=action.seller,
    )
    return bool(action != plain)


def _names_an_address(state: State, agent: bytes, action: Any) -> bool:
    return bool(action.pay_to)


_FREE = Right(Who.WORKERS)
_DEFENCE = Right(Who.WORKERS, defends=True)
_RECOVERY = Right(Who.RECOVERY)

RIGHTS: dict[str, Right] = {
    # `accounts/consent.py` holds each party's key to its rights, whoever sends the trade.
    "record_trade": Right(Who.CARRIERS, defends=True),
    "refund": Right(Who.WORKERS, _refunded),
    "issue": Right(Who.WORKERS, _its_amount),
    "give": Right(Who.WORKERS, _its_amount),
    "claim": Right(Who.WORKERS, needs_owner=_names_an_address),
    "issue_deposit": Right(Who.WORKERS, _its_amount),
    "prove_address": OWNER_ONLY,
    "redeem": OWNER_ONLY,
    # Offers. A worker's signature on one is held to its limits when the trade is recorded.
    "propose": _FREE,
    "decline_offer": _FREE,
    "welcome": _FREE,
    # Escrow
    "deposit": Right(Who.WORKERS, _deposited),
    "confirm": Right(Who.WORKERS, _released),
    "vouch": Right(Who.WORKERS, _released),
    "name_winner": Right(Who.WORKERS, _forgone),
    "cancel": Right(Who.WORKERS, _cancelled),
    # Cases
    "dispute": _DEFENCE,
    "appeal": _DEFENCE,
    "add_evidence": _DEFENCE,
    "settle": Right(Who.WORKERS, _settled),
    "vote": Right(Who.WORKERS, _at_stake, needs_owner=_sets_a_bound),
    "appeal_ruling": _DEFENCE,
    "waive_appeal": Right(Who.WORKERS, _waived),
    "publish_encryption_key": OWNER_ONLY,
    "name_readers": _DEFENCE,
    "share_evidence": _DEFENCE,
    # Requests. An offer in a thread binds nobody: the refund does.
    "request_refund": _FREE,
    "delegate": _FREE,
    "take_turn": _FREE,
    # Payments
    "declare_purchase": Right(Who.WORKERS, needs_owner=_names_others),
    "authorize": OWNER_ONLY,
    "revoke": OWNER_ONLY,
    "set_payout_address": OWNER_ONLY,
    "decide_retry": Right(Who.WORKERS, _retried),
    "open_attempt": Right(Who.WORKERS, _attempted),
    "observe": _FREE,
    "report_fulfillment": Right(Who.WORKERS, _debt_ended),
    "record_decision": _FREE,
    "acknowledge": Right(Who.WORKERS, _whole_payment),
    "dispute_payout": _DEFENCE,
    # Membership and bounds
    "vote_for_change": OWNER_ONLY,
    "admit": OWNER_ONLY,
    "dismiss": OWNER_ONLY,
    "set_name": OWNER_ONLY,
    "join": OWNER_ONLY,
    "leave": OWNER_ONLY,
    "set_bound": OWNER_ONLY,
    "ask_for_bound": _FREE,
    "decline_bound": OWNER_ONLY,
    # Keys
    "add_key": OWNER_ONLY,
    "remove_key": OWNER_ONLY,
    "rotate_key": OWNER_ONLY,
    "set_recovery": OWNER_ONLY,
    "freeze": _RECOVERY,
    "unfreeze": _RECOVERY,
    "recover": _RECOVERY,
    "cancel_recovery": _RECOVERY,
    # It does nothing, and every key should learn that its action is not in force.
    "unknown_action": Right(Who.CARRIERS),
}


def right_of(name: str) -> Right:
    return RIGHTS.get(name, OWNER_ONLY)


def worker_actions() -> list[str]:
    """The names that a worker can be given."""
    return ["record_trade", *(name for name, right in RIGHTS.items() if right.who is Who.WORKERS)]
