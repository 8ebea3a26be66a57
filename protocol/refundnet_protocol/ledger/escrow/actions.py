"""What the parties to an escrow can do while it is active."""

from collections.abc import Callable
from typing import Any, NamedTuple

from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.agents import PARTY_HALTED, is_halted
from refundnet_protocol.ledger.deadlines import Handlers
from refundnet_protocol.ledger.escrow import lifecycle, reasons
from refundnet_protocol.ledger.escrow.records import (
    DEPOSITS,
    ESCROWS,
    MAX_DEPOSITS_PER_AGENT,
    Deposits,
    EscrowState,
)
from refundnet_protocol.ledger.membership.admission import PARTY_NOT_ADMITTED, may_trade
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome
from refundnet_protocol.ledger.records import UNKNOWN_TRADE, TradeRecord, find_trade
from refundnet_protocol.ledger.refunds import gates
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import EscrowMode
from refundnet_protocol.schema import Agent, Amount, Digest


class Deposit(NamedTuple):
    """The trade's id is the hash of its terms, so a depositor signs those too."""

    trade: Digest
    amount: Amount


class Confirm(NamedTuple):
    trade: Digest


class Vouch(NamedTuple):
    """A group's payer says that the deposits which reach the amount are real, and not the payee's own."""

    trade: Digest


class NameWinner(NamedTuple):
    trade: Digest
    winner: Agent
    price: Amount


class Cancel(NamedTuple):
    """The payee withdraws. From a single payer's escrow, that is a refund of all that remains."""

    trade: Digest


def _deposit(state: State, call: Call, record: TradeRecord, action: Deposit) -> Outcome:
    mode = lifecycle.terms_of(record).mode
    deposits = state.get(DEPOSITS, record.id + call.signer) or Deposits()
    refuse = record.outcome_for_stranger
    if mode is EscrowMode.SINGLE:
        return refuse(reasons.ONE_DEPOSIT_ONLY)
    if call.signer == record.payee:
        return refuse(reasons.PAYEE_CANNOT_DEPOSIT)
    # A bidder may become the payer, whom the trade's recording could not check.
    if mode is EscrowMode.AUCTION and not may_trade(state, (call.signer,)):
        return refuse(PARTY_NOT_ADMITTED)
    if len(deposits.slices) >= MAX_DEPOSITS_PER_AGENT:
        return refuse(reasons.TOO_MANY_DEPOSITS)
    if mode is EscrowMode.AUCTION and deposits.amount + action.amount > record.amount:
        return refuse(reasons.BID_TOO_HIGH)
    if is_halted(state, call.signer) or is_halted(state, record.payee):
        return refuse(PARTY_HALTED)
    if money.balance(state, call.signer, record.asset) < action.amount:
        return refuse(money.BALANCE_TOO_LOW)
    lifecycle.take_deposit(state, record, call.signer, action.amount)
    return record.outcome(reasons.DEPOSITED)


def _confirm(state: State, call: Call, record: TradeRecord, action: Confirm) -> Outcome:
    if call.signer != record.payer:
        return record.outcome_for_stranger(reasons.NOT_THE_PAYER)
    if state.need(ESCROWS, record.id).deposited < record.amount:
        return record.outcome(reasons.UNDERFUNDED)
    lifecycle.end(state, record, EscrowState.FINALIZED, record.remaining)
    return record.outcome(reasons.FINALIZED)


def _vouch(state: State, call: Call, record: TradeRecord, action: Vouch) -> Outcome:
    if call.signer != record.payer:
        return record.outcome_for_stranger(reasons.NOT_THE_PAYER)
    if not lifecycle.is_group(record):
        return record.outcome(reasons.NOT_A_GROUP)
    escrow = state.need(ESCROWS, record.id)
    if escrow.deposited < record.amount:
        return record.outcome(reasons.UNDERFUNDED)
    state.put(ESCROWS, record.id, escrow._replace(unvouched=False))
    return record.outcome(reasons.VOUCHED)


def _name_winner(state: State, call: Call, record: TradeRecord, action: NameWinner) -> Outcome:
    if call.signer != record.payee:
        return record.outcome_for_stranger(reasons.NOT_THE_PAYEE)
    if lifecycle.terms_of(record).mode is not EscrowMode.AUCTION:
        return record.outcome(reasons.NOT_AN_AUCTION)
    if action.price > (state.get(DEPOSITS, record.id + action.winner) or Deposits()).amount:
        return record.outcome(reasons.PRICE_ABOVE_DEPOSIT)
    record = record._replace(payer=action.winner, amount=action.price)
    lifecycle.end(state, record, EscrowState.FINALIZED, action.price)
    return record.outcome(reasons.FINALIZED)


def _cancel(state: State, call: Call, record: TradeRecord, action: Cancel) -> Outcome:
    if call.signer != record.payee:
        return record.outcome_for_stranger(reasons.NOT_THE_PAYEE)
    if lifecycle.terms_of(record).mode is EscrowMode.SINGLE:
        return gates.judge(state, call, record, record.payee, record.remaining, uses_refund_slot=True)
    # Many deposits go back with no edge, so that one halted depositor cannot block the rest.
    if is_halted(state, record.payee):
        return record.outcome(PARTY_HALTED)
    lifecycle.cancel_by_payee(state, record)
    return record.outcome(reasons.CANCELLED)


def _while_active(
    rule: Callable[[State, Call, TradeRecord, Any], Outcome],
) -> Callable[[State, Call, Any], Outcome]:
    def run(state: State, call: Call, action: Any) -> Outcome:
        record = find_trade(state, action.trade)
        if record is None:
            return Outcome(UNKNOWN_TRADE, subject=action.trade)
        escrow = state.get(ESCROWS, record.id)
        if escrow is None:
            return record.outcome_for_stranger(reasons.NOT_AN_ESCROW)
        if escrow.state is not EscrowState.ACTIVE:
            return record.outcome_for_stranger(reasons.ENDED if escrow.has_ended else reasons.RESOLVING)
        return rule(state, call, record, action)

    return run


ACTIONS = (
    ActionKind("deposit", Deposit, _while_active(_deposit)),
    ActionKind("confirm", Confirm, _while_active(_confirm)),
    ActionKind("name_winner", NameWinner, _while_active(_name_winner)),
    ActionKind("cancel", Cancel, _while_active(_cancel)),
    ActionKind("vouch", Vouch, _while_active(_vouch), since=2),
)
DEADLINES: Handlers = {lifecycle.TIME_LOCK: lifecycle.on_time_lock, lifecycle.UNPARK: lifecycle.on_unpark}
