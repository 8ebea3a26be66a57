"""One payment that its payee has recorded twice: once one-sided, and once with the buyer's key.

Two such external trades are one payment if they have the same payee, asset and reference, unless both name
paying addresses and these differ. What has gone back on either then counts against the payee's refunds on the
other. It never counts against an award: a payee could otherwise refund a made-up one-sided trade to shield
itself from its buyer.

The one-sided trade always comes first, since it cannot be recorded under a reference that is in use. Many
buyers may share that reference after it. It is the same payment as only one of them, so it is held against
the one on which most has gone back, and they are not held against each other. A trade that is unconfirmed
for its payee puts its reference in use only once value has gone back on it.
"""

from typing import NamedTuple

from refundnet_protocol.ledger.records import REFERENCES, TRADES, TradeRecord, reference_key
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import TradeKind, canonical_reference
from refundnet_protocol.schema import Digest


class _Doubles(NamedTuple):
    # The one on which most has been returned, and those that had a held refund when this was written.
    trades: tuple[Digest, ...]


# By a one-sided trade: the two-sided trades for its payment that can limit its refunds.
_DOUBLES = Table("same_payment", _Doubles)


def other_record(state: State, record: TradeRecord) -> TradeRecord | None:
    """The trade that is the same payment as this one. Of several, the one with most returned or held."""
    if not _may_be_double(state, record):
        return None
    if record.is_one_sided:
        return max(_doubles_of(state, record), key=gone_back, default=None)
    return _one_sided_record(state, record)


def gone_back(record: TradeRecord) -> int:
    """What has been returned on a trade, or is held."""
    return record.amount - record.remaining


def note_return(state: State, record: TradeRecord) -> None:
    """Call it when value has gone back on a trade, or is held, with the record that shows it."""
    if not _may_be_double(state, record) or record.is_one_sided:
        return
    if record.payee in record.unconfirmed:
        by_payee = reference_key([record.payee], record.reference)
        state.put(REFERENCES, by_payee, state.get(REFERENCES, by_payee) or record.id)
    if one_sided := _one_sided_record(state, record):
        doubles = [each for each in _doubles_of(state, one_sided) if each.id != record.id] + [record]
        most = max(doubles, key=lambda each: each.returned)
        kept = tuple(each.id for each in doubles if each is most or each.held)
        state.put(_DOUBLES, one_sided.id, _Doubles(kept))


def _may_be_double(state: State, record: TradeRecord) -> bool:
    return (
        not record.has_own_reference
        and record.kind is TradeKind.EXTERNAL
        and state.rules.one_payment_per_reference
    )


def _doubles_of(state: State, one_sided: TradeRecord) -> list[TradeRecord]:
    doubles = state.get(_DOUBLES, one_sided.id)
    return [state.need(TRADES, trade) for trade in doubles.trades] if doubles else []


def _one_sided_record(state: State, record: TradeRecord) -> TradeRecord | None:
    first_id = state.get(REFERENCES, reference_key([record.payee], record.reference))
    if first_id is None or first_id == record.id:
        return None
    first = state.need(TRADES, first_id)
    ours, theirs = (canonical_reference(each.terms.paying_address) for each in (record, first))
    return first if first.is_one_sided and first.asset == record.asset and ours in ("", theirs) else None
