"""Where the value that goes back on a trade comes from, and where it waits.

| Trade                     | Comes from          | Waits                                  |
|---------------------------|---------------------|----------------------------------------|
| external or swap          | another rail        | as a claim, which makes it payable     |
| one-sided                 | another rail        | nowhere: it is payable at once         |
| escrow that has not ended | the deposits        | in the escrow, until it ends           |
| escrow that has ended     | the payee's balance | as a claim, paid in ledger money       |
| group that has ended      | the payee's balance | in a pot, for those who paid           |

An escrow cannot end while a refund is held, since its case is open. So a reserve always goes back to
where it came from.
"""

from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.payments import hooks as payments
from refundnet_protocol.ledger.records import STAKES, TradeRecord, save_trade
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import TradeKind

# Reading an enum's member is slow, and a refund asks several times.
_ESCROW = TradeKind.ESCROW


def stays_in_escrow(state: State, record: TradeRecord) -> bool:
    return record.kind is _ESCROW and not state.need(ESCROWS, record.id).has_ended


def is_covered(state: State, record: TradeRecord, amount: int) -> bool:
    if record.kind is not _ESCROW:
        return True
    if stays_in_escrow(state, record):
        return amount <= _deposits_free(state, record)
    return not _comes_from_balance(state, record) or amount <= money.balance(
        state, record.payee, record.asset
    )


def reserve(state: State, record: TradeRecord, amount: int) -> None:
    if _comes_from_balance(state, record):
        money.debit(state, record.payee, record.asset, amount)


def unreserve(state: State, record: TradeRecord, amount: int) -> None:
    if _comes_from_balance(state, record):
        money.credit(state, record.payee, record.asset, amount)


def awardable(state: State, record: TradeRecord, sender: bytes) -> int:
    """The most that a ruling can send back from this side now. The payee may have refunded meanwhile."""
    if record.refunder not in (None, sender) or (record.held and record.held.sender != sender):
        return 0
    if stays_in_escrow(state, record):
        return min(record.remaining, _deposits_free(state, record))
    if _comes_from_balance(state, record):
        reachable = state.need(ESCROWS, record.id).payee_unclaimed
        return min(record.remaining, reachable + money.balance(state, record.payee, record.asset))
    return record.remaining


def seize(state: State, record: TradeRecord, amount: int) -> None:
    """Reserve an award, first from what the payee has left unclaimed: not claiming must not shield it."""
    if _comes_from_balance(state, record):
        escrow = state.need(ESCROWS, record.id)
        taken = min(amount, escrow.payee_unclaimed)
        escrow = escrow._replace(payee_unclaimed=escrow.payee_unclaimed - taken)
        state.put(ESCROWS, record.id, escrow)
        escrows.unlist_if_owed_nothing(state, record, escrow)
        money.debit(state, record.payee, record.asset, amount - taken)


def give_back(
    state: State,
    sequence: int,
    record: TradeRecord,
    sender: bytes,
    amount: int,
    *,
    by_ruling: bool,
    places: int = 0,
) -> TradeRecord:
    """Count a reserved amount against the trade, and leave it where its receiver can get it."""
    receiver = record.other_party(sender)
    stays, is_group = stays_in_escrow(state, record), escrows.is_group(record)
    claim = 0 if stays or is_group or receiver is None else amount
    record = record._replace(
        returned=record.returned + amount,
        unclaimed=record.unclaimed + claim,
        refunder=sender,
        refunds=record.refunds if by_ruling else (*record.refunds, sequence),
        places_used=record.places_used + places,
    )
    if record.remaining < 0:
        raise ArithmeticError(f"a rule returned more than trade {record.id.hex()}")
    if stays:
        return escrows.after_return(state, save_trade(state, record), by_ruling=by_ruling)
    if is_group:
        # Its payer only speaks for the depositors, and may have put in nothing.
        state.put(ESCROWS, record.id, state.need(ESCROWS, record.id).with_pot(amount))
    elif receiver is None:
        payments.open_payout(state, sequence, record, sender, None, amount)
    else:
        state.put(STAKES, receiver + record.id, True)
    return save_trade(state, record)


def _comes_from_balance(state: State, record: TradeRecord) -> bool:
    return record.kind is _ESCROW and state.need(ESCROWS, record.id).has_ended


def _deposits_free(state: State, record: TradeRecord) -> int:
    if record.payer is None:
        # An auction's deposits are still their bidders' own.
        return 0
    return state.need(ESCROWS, record.id).deposited - (record.amount - record.remaining)
