"""A trade once it is on the ledger, with what has gone back on it."""

from typing import Annotated, Any, NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.outcomes import Outcome, Reason
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import Terms, TradeKind, canonical_reference
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Amount, Digest, Since, Units


class HeldRefund(NamedTuple):
    receipt: int
    case: Digest
    sender: Agent
    amount: Amount
    # False for a joint settlement, which does not count toward the trade's `max_refunds`.
    uses_refund_slot: bool
    loop_charge: Annotated[Units | None, Since(2)] = None


class TradeRecord(NamedTuple):
    id: Digest
    kind: TradeKind
    payer: Agent | None
    payee: Agent
    asset: str
    # The trade's amount; for an auction that has ended, the price.
    amount: Amount
    terms: Terms
    reference: str
    # The height and the receipt that recorded it.
    height: int
    receipt: int
    # Refunds, awards and deposits taken back. With the held refund, never above `amount`.
    returned: Units = 0
    # Of `returned`, what its receiver can still claim outside an escrow's own settlement.
    unclaimed: Units = 0
    # The side that value has gone back from. There is one direction for each trade.
    refunder: Agent | None = None
    # The log entries that approved its refunds.
    refunds: tuple[int, ...] = ()
    places_used: int = 0
    held: HeldRefund | None = None
    was_held: bool = False
    open_cases: tuple[Digest, ...] = ()
    # Whether it ever had a refund request. Most refunds need not look for one.
    was_requested: bool = False
    # Whether it is known that no one-sided trade records the same payment. Most refunds need not look.
    has_own_reference: Annotated[bool, Since(2)] = False
    # The parties whose keys had been replaced or frozen by the time that it was recorded.
    unconfirmed: Annotated[tuple[Agent, ...], Since(2)] = ()

    @property
    def remaining(self) -> int:
        return self.amount - self.returned - (self.held.amount if self.held else 0)

    @property
    def parties(self) -> tuple[bytes, ...]:
        return (self.payee,) if self.payer is None else (self.payer, self.payee)

    @property
    def is_one_sided(self) -> bool:
        return self.payer is None and self.kind is TradeKind.EXTERNAL

    def other_party(self, agent: bytes) -> bytes | None:
        return self.payer if agent == self.payee else self.payee

    def outcome(self, reason: Reason, detail: Any = None) -> Outcome:
        """The answer to a party's action on this trade. Both parties hear of it."""
        return Outcome(reason, detail, self.id, self.asset, self.parties)

    def outcome_for_stranger(self, reason: Reason, detail: Any = None) -> Outcome:
        """A stranger must not be able to fill the parties' event streams."""
        return Outcome(reason, detail, self.id, self.asset)


TRADES = Table("trades", TradeRecord)
# The id of a countersigned trade: the id that it had while it was one-sided, and keeps.
ALIASES = Table("trade_aliases", bytes)
# By `reference_key`: the trade's id.
REFERENCES = Table("references", bytes)
# party + the recording receipt's sequence: the trade's id.
TRADES_BY_PARTY = Table("trades_by_party", bytes)
# agent + trade: where it has, or may come to have, something to claim.
STAKES = Table("stakes", bool)

UNKNOWN_TRADE = Reason(
    Verdict.UNKNOWN_TRANSACTION,
    "trade_not_recorded",
    "No such trade is on the ledger; record it, then try again.",
    retryable=True,
)
NOT_A_PARTY = Reason(
    Verdict.NOT_A_PARTY, "stranger_to_trade", "You are not a party to this trade; sign with a party's key."
)


def find_trade(state: State, trade: bytes) -> TradeRecord | None:
    """Use the record's own id from here on: `trade` may be an alias."""
    record = state.get(TRADES, trade)
    if record is None and (original := state.get(ALIASES, trade)):
        return state.need(TRADES, original)
    return record


def reference_key(parties: list[bytes], reference: str) -> bytes:
    """A hash of who used a reference, and of the reference."""
    spelling = canonical_reference(reference).encode()
    return digest(b"reference/1", bytes([len(parties)]) + b"".join(parties) + spelling)


def save_trade(state: State, record: TradeRecord) -> TradeRecord:
    assert record.remaining >= 0, "no more goes back on a trade, or is held, than its amount"
    assert 0 <= record.unclaimed <= record.returned, "only what has gone back can be claimed"
    state.put(TRADES, record.id, record)
    return record


def list_trade(state: State, party: bytes, record: TradeRecord) -> None:
    state.put(TRADES_BY_PARTY, party + ordered(record.receipt), record.id)


def trades_of(state: State, party: bytes, *, after: int | None = None, limit: int) -> list[TradeRecord]:
    """In the order recorded. `after` is the `receipt` of the last one seen."""
    rows = state.scan(TRADES_BY_PARTY, party, after=None if after is None else ordered(after), limit=limit)
    return [state.need(TRADES, trade) for _, trade in rows]
