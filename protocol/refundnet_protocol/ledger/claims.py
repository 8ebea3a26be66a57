"""Claims. The ledger never pays out by itself: an agent takes what a trade owes it, at any time."""

from functools import partial
from typing import Annotated, NamedTuple

from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.agents import PARTY_HALTED, is_halted
from refundnet_protocol.ledger.escrow.lifecycle import is_group
from refundnet_protocol.ledger.escrow.records import DEPOSITS, ESCROWS, depositor_share
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.payments import hooks as payments
from refundnet_protocol.ledger.payments.creditor import check_address
from refundnet_protocol.ledger.payments.reasons import ADDRESS_IN_TERMS
from refundnet_protocol.ledger.records import (
    NOT_A_PARTY,
    STAKES,
    TRADES,
    UNKNOWN_TRADE,
    TradeRecord,
    find_trade,
    save_trade,
)
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import TradeKind, canonical_reference
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import MAX_REFERENCE_BYTES
from refundnet_protocol.schema import Digest, Since, Size, Units


class Claim(NamedTuple):
    """Takes every entitlement that the signer has on the trade."""

    trade: Digest
    # Where the payout goes, if the trade names no address. Ledger money needs none, and ignores it.
    pay_to: Annotated[str, Size(0, MAX_REFERENCE_BYTES), Since(2)] = ""


class ClaimDetail(NamedTuple):
    amount: Units
    # Where the ledger holds no money: the debt that the claim made payable.
    payout: Digest | None


class Entitlement(NamedTuple):
    trade: TradeRecord
    # Its share of an escrow that has ended, and the refunds and awards that it has not claimed.
    escrow_share: int
    returned: int

    @property
    def amount(self) -> int:
        return self.escrow_share + self.returned


# trade + agent: it has claimed here before.
_CLAIMED = Table("claimed", bool)

_claimed = partial(Reason, Verdict.CLAIMED, accepted=True, detail=ClaimDetail)
PAID = _claimed("paid", "The amount is in your balance.")
MADE_PAYABLE = _claimed(
    "payable",
    "The refund is now payable; its sender pays it on the trade's own rail, and you acknowledge it.",
)
ALREADY_CLAIMED = Reason(
    Verdict.ALREADY_CLAIMED, "already_claimed", "You have already claimed all that this trade owes you."
)
STILL_LOCKED = Reason(
    Verdict.NOT_CLAIMABLE,
    "escrow_not_ended",
    "The escrow is still active or resolving; claim once it has ended.",
    retryable=True,
)
NOTHING_OWED = Reason(
    Verdict.NOT_CLAIMABLE,
    "nothing_owed",
    "This trade owes you nothing so far; claim once a refund or an award to you is approved.",
    retryable=True,
)


def entitlement(state: State, record: TradeRecord, agent: bytes) -> Entitlement:
    is_receiver = record.refunder is not None and agent == record.other_party(record.refunder)
    return Entitlement(record, _escrow_share(state, record, agent), record.unclaimed if is_receiver else 0)


def claimable(
    state: State, agent: bytes, *, after: bytes | None = None, limit: int
) -> tuple[list[Entitlement], bytes | None]:
    """One page of what an agent may claim, and the `after` for the next page, if there may be one."""
    stakes = state.scan(STAKES, agent, after=after, limit=limit)
    found = (entitlement(state, state.need(TRADES, trade), agent) for trade, _ in stakes)
    return [each for each in found if each.amount], stakes[-1][0] if len(stakes) == limit else None


def _escrow_share(state: State, record: TradeRecord, agent: bytes) -> int:
    escrow = state.get(ESCROWS, record.id)
    if escrow is None or not escrow.has_ended:
        return 0
    if agent == record.payee:
        return escrow.payee_unclaimed
    deposits = state.get(DEPOSITS, record.id + agent)
    return depositor_share(escrow, agent, deposits) if deposits else 0


def _claim(state: State, call: Call, action: Claim) -> Outcome:
    agent, record = call.signer, find_trade(state, action.trade)
    if record is None:
        return Outcome(UNKNOWN_TRADE, subject=action.trade)
    escrow, deposits = state.get(ESCROWS, record.id), state.get(DEPOSITS, record.id + agent)
    if agent not in record.parties and deposits is None:
        return record.outcome_for_stranger(NOT_A_PARTY)
    if escrow and not escrow.has_ended:
        return record.outcome(STILL_LOCKED)
    owed = entitlement(state, record, agent)
    if not owed.amount:
        return record.outcome(ALREADY_CLAIMED if state.get(_CLAIMED, record.id + agent) else NOTHING_OWED)
    if is_halted(state, agent):
        return record.outcome(PARTY_HALTED)
    agreed = record.terms.paying_address
    if action.pay_to and agreed and canonical_reference(action.pay_to) != canonical_reference(agreed):
        return record.outcome(ADDRESS_IN_TERMS)

    state.put(_CLAIMED, record.id + agent, True)
    # A refund to a group goes into a pot and writes nothing for each depositor. So a depositor stays listed
    # for as long as such a refund can still come.
    if not (deposits and is_group(record) and record.returned < record.amount):
        state.delete(STAKES, agent + record.id)
    if owed.returned:
        save_trade(state, record._replace(unclaimed=0))
    if record.kind is not TradeKind.ESCROW and record.refunder:
        payout = payments.open_payout(
            state, call.sequence, record, record.refunder, agent, owed.amount, action.pay_to
        )
        return record.outcome(MADE_PAYABLE, ClaimDetail(owed.amount, payout))
    if escrow and deposits:
        state.put(DEPOSITS, record.id + agent, deposits._replace(claimed=True, pots_claimed=len(escrow.pots)))
    elif escrow and agent == record.payee:
        state.put(ESCROWS, record.id, escrow._replace(payee_unclaimed=0))
    money.credit(state, agent, record.asset, owed.amount)
    return record.outcome(PAID, ClaimDetail(owed.amount, None))


def _check(action: Claim, network: bytes) -> None:
    check_address(action.pay_to)


ACTIONS = (ActionKind("claim", Claim, _claim, _check),)
