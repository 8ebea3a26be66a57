"""Whether the keys that signed a trade speak for its parties, at the moment when it is recorded.

The ledger cannot tell when a signature was made. So a trade that a party's former key signed may be an honest
sale from before a rotation, or a thief's invention. It is recorded as unconfirmed: it can be disputed, and a
panel weighs it, but it locks no money and can get that party no halt. A worker's signature counts only while
the worker has the right and the room, so what a worker signs is recorded at once.
"""

from typing import NamedTuple

from refundnet_protocol.ledger.accounts import access, reasons, spending
from refundnet_protocol.ledger.accounts.records import KeyRecord, Role, account_of, key_record
from refundnet_protocol.ledger.accounts.spending import Spend
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import EscrowMode, SignedTrade, Trade, TradeKind

RECORD_TRADE = "record_trade"


class Consent(NamedTuple):
    """One party's, with the key that gives it."""

    party: bytes
    key: bytes
    record: KeyRecord
    is_confirmed: bool = True
    spend: Spend | None = None

    @property
    def is_owners(self) -> bool:
        return self.is_confirmed and self.record.role is Role.OWNER


def consents(state: State, call: Call, signed: SignedTrade) -> list[Consent] | Outcome:
    """One for each party, the payee's first, or the refusal."""
    trade, found = signed.trade, []
    for party, key in ((trade.payee, signed.payee_key), (trade.payer, signed.payer_key)):
        if party is not None:
            consent = _consent(state, call, trade, party, key or party)
            if isinstance(consent, Outcome):
                return consent
            found.append(consent)
    return found


def charge(state: State, given: list[Consent]) -> None:
    for each in given:
        if each.spend:
            spending.charge(state, each.party, each.key, each.record, each.spend)


def _consent(state: State, call: Call, trade: Trade, party: bytes, key: bytes) -> Consent | Outcome:
    account, record = account_of(state, party), key_record(state, party, key)
    may_wait = trade.kind is not TradeKind.ESCROW and record is not None and record.role is Role.OWNER
    # A party that records a trade agrees to it afresh. Its worker may also just carry what an owner signed.
    sender = call.signing_key or call.signer
    if party == call.signer and (sender == account.owner or not may_wait):
        key, record, may_wait = sender, key_record(state, party, sender), False
    if record is None:
        return Outcome(reasons.UNKNOWN_KEY)
    if record.role is Role.RECOVERY:
        return Outcome(reasons.NOT_FOR_RECOVERY)
    if refusal := access.why_not_live(state, account, record):
        # A one-sided sale has no buyer to protect, and its address would be a thief's choice.
        is_kept = may_wait and trade.payer is not None
        return Consent(party, key, record, is_confirmed=False) if is_kept else refusal
    if record.role is Role.OWNER:
        return Consent(party, key, record)
    if RECORD_TRADE not in record.actions:
        return Outcome(reasons.NOT_GRANTED)
    # The address is where refunds are paid, so a payer's worker could divert them. A payee's worker may name
    # one, since the whole amount counts against its limit and no more than that can ever go back.
    if trade.terms.paying_address and party == trade.payer:
        return Outcome(reasons.OWNER_ONLY)
    spend = Spend(trade.asset, _committed(trade, party))
    return spending.why_not_within(state, party, key, record, spend) or Consent(
        party, key, record, spend=spend
    )


def _committed(trade: Trade, party: bytes) -> int:
    """What the trade locks of a party's, and what a panel could then make it pay back."""
    escrow = trade.terms.escrow
    if party == trade.payee:
        return trade.amount + (escrow.bond if escrow else 0)
    is_bound = trade.kind is TradeKind.SWAP or (escrow is not None and escrow.mode is EscrowMode.SINGLE)
    return trade.amount if is_bound else 0
