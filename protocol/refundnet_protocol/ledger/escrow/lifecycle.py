"""Opening, pausing and ending an escrow, and its time lock.

The lock runs on the payee's own clock, which a halt stops. So a halt writes to none of the payee's
escrows: one that falls due during it is parked, and scheduled again when the halt lifts. A parked escrow
still runs out at its last call, which `timing.py` explains.
"""

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.ledger import deadlines, log, money
from refundnet_protocol.ledger.agents import PARTY_HALTED, agent_record, is_halted, own_clock_ms
from refundnet_protocol.ledger.escrow import reasons, timing
from refundnet_protocol.ledger.escrow.records import (
    DEPOSITS,
    ESCROWS,
    Deposits,
    Escrow,
    EscrowState,
    Slice,
    depositor_share,
)
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.records import STAKES, TRADES, TradeRecord, list_trade, save_trade
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms

TIME_LOCK = "time_lock"
UNPARK = "unpark"
_KEY_BYTES = 32
# payee + trade
_PARKED = Table("parked_escrows", bool)


def terms_of(record: TradeRecord) -> EscrowTerms:
    if record.terms.escrow is None:
        raise LookupError(f"trade {record.id.hex()} is not an escrow")
    return record.terms.escrow


def why_not_open(state: State, record: TradeRecord) -> Reason | None:
    terms = terms_of(record)
    if any(is_halted(state, party) for party in record.parties):
        return PARTY_HALTED
    if (payer := _sole_depositor(record)) and money.balance(state, payer, record.asset) < record.amount:
        return reasons.PAYER_LACKS_FUNDS
    if money.balance(state, record.payee, record.asset) < terms.bond:
        return reasons.PAYEE_LACKS_BOND
    return None


def open_escrow(state: State, record: TradeRecord) -> None:
    terms = terms_of(record)
    money.debit(state, record.payee, record.asset, terms.bond)
    state.put(STAKES, record.payee + record.id, True)
    escrow = Escrow(EscrowState.ACTIVE, terms.bond, own_clock_ms(state, record.payee) + terms.time_lock_ms)
    state.put(ESCROWS, record.id, _scheduled(state, record, escrow))
    if payer := _sole_depositor(record):
        take_deposit(state, record, payer, record.amount)


def take_deposit(state: State, record: TradeRecord, depositor: bytes, amount: int) -> None:
    escrow = state.need(ESCROWS, record.id)
    slices = (state.get(DEPOSITS, record.id + depositor) or Deposits()).slices
    money.debit(state, depositor, record.asset, amount)
    state.put(DEPOSITS, record.id + depositor, Deposits((*slices, Slice(escrow.deposited, amount))))
    if state.rules.groups_need_vouching and is_group(record) and escrow.deposited < record.amount:
        # The ledger cannot tell a depositor from the payee's puppet. The group's payer can.
        escrow = escrow._replace(unvouched=True)
    escrow = escrow._replace(deposited=escrow.deposited + amount, depositors=escrow.depositors + (not slices))
    state.put(ESCROWS, record.id, escrow)
    state.put(STAKES, depositor + record.id, True)
    list_trade(state, depositor, record)


def time_left_ms(state: State, record: TradeRecord, escrow: Escrow) -> int:
    """How long the lock would take to run out, if nothing paused it from now on."""
    if escrow.has_ended:
        return 0
    left_ms = escrow.time_lock_ms
    if escrow.state is EscrowState.ACTIVE:
        left_ms -= own_clock_ms(state, record.payee)
    if escrow.last_call_ms is not None:
        left_ms = min(left_ms, escrow.last_call_ms - state.clock_ms)
    return max(0, left_ms)


def is_paused(state: State, record: TradeRecord, escrow: Escrow) -> bool:
    """Whether a case or a halt keeps the lock from running."""
    is_halt_pausing = escrow.state is EscrowState.ACTIVE and agent_record(state, record.payee).is_paused
    return is_halt_pausing or escrow.state is EscrowState.RESOLVING


def pause(state: State, record: TradeRecord) -> None:
    """A case has opened on the trade."""
    escrow = state.get(ESCROWS, record.id)
    if escrow and escrow.state is EscrowState.ACTIVE:
        left_ms = time_left_ms(state, record, escrow)
        escrow = _unscheduled(state, record, escrow).moved_to(EscrowState.RESOLVING)
        escrow = timing.with_latest_end(state, escrow._replace(time_lock_ms=left_ms), left_ms)
        state.put(ESCROWS, record.id, escrow)
    elif escrow and not escrow.has_ended and state.rules.escrows_have_a_latest_end:
        state.put(ESCROWS, record.id, timing.with_latest_end(state, escrow, escrow.time_lock_ms))


def resume(state: State, record: TradeRecord) -> None:
    """The trade's last open case has ended."""
    escrow = state.get(ESCROWS, record.id)
    if escrow is None or escrow.state is not EscrowState.RESOLVING:
        return
    left_ms = escrow.time_lock_ms
    if state.rules.escrows_have_a_latest_end:
        # Otherwise one side could dispute in the lock's last moment, and leave the other no time to answer a
        # case that decided nothing.
        left_ms = max(left_ms, min(timing.respite_ms(state.policy), terms_of(record).time_lock_ms))
    runs_out_ms = own_clock_ms(state, record.payee) + left_ms
    escrow = escrow.moved_to(EscrowState.ACTIVE)._replace(time_lock_ms=runs_out_ms)
    state.put(ESCROWS, record.id, _scheduled(state, record, escrow))
    if escrow.next_state is EscrowState.CANCELLED:
        end(state, record, EscrowState.CANCELLED, 0)
    elif escrow.next_state is EscrowState.FINALIZED:
        end(state, record, EscrowState.FINALIZED, record.remaining)
    elif escrow.last_call_ms is not None and escrow.last_call_ms <= state.clock_ms:
        _time_out(state, record)


def slash(state: State, record: TradeRecord, amount: int) -> int:
    """Move up to `amount` of the bond into the depositors' pot. Returns how much moved."""
    escrow = state.need(ESCROWS, record.id)
    moved = 0 if escrow.has_ended or not escrow.deposited else min(amount, escrow.bond - escrow.slashed)
    if moved:
        state.put(ESCROWS, record.id, escrow.with_pot(moved)._replace(slashed=escrow.slashed + moved))
    return moved


def is_group(record: TradeRecord) -> bool:
    return record.terms.escrow is not None and record.terms.escrow.mode is EscrowMode.GROUP


def cancel_by_payee(state: State, record: TradeRecord) -> TradeRecord:
    terms = terms_of(record)
    slash(state, record, terms.bond * terms.slash_on_cancel_ppm // WHOLE_PPM)
    return end(state, record, EscrowState.CANCELLED, 0)


def after_return(state: State, record: TradeRecord, *, by_ruling: bool) -> TradeRecord:
    """An escrow from which everything has gone back is cancelled."""
    if record.returned < record.amount:
        return record
    return end(state, record, EscrowState.CANCELLED, 0) if by_ruling else cancel_by_payee(state, record)


def end(state: State, record: TradeRecord, final: EscrowState, payee_takes: int) -> TradeRecord:
    """End the escrow now or, if a case is open, when the last one closes.

    Each party then claims its share.
    """
    escrow = state.need(ESCROWS, record.id)
    if escrow.state is EscrowState.RESOLVING:
        # The end is only noted, and comes when the last case closes. If it came now, a payee could refund
        # everything and take its bond back before the panel could slash it.
        if record.returned == record.amount:
            final = EscrowState.CANCELLED
        elif not (state.rules.rulings_close_claims and final is EscrowState.CANCELLED):
            # The first end stands, except that depositors who are heard later can win a cancellation.
            final = escrow.next_state or final
        state.put(ESCROWS, record.id, escrow._replace(next_state=final))
        return record
    assert 0 <= payee_takes <= escrow.deposited, "the payee is paid from the deposits alone"
    assert escrow.slashed <= escrow.bond, "no more is slashed than the bond"
    winner = record.payer if terms_of(record).mode is EscrowMode.AUCTION else None
    escrow = _unscheduled(state, record, escrow).moved_to(final)
    payee_share = payee_takes + escrow.bond - escrow.slashed
    escrow = escrow._replace(
        next_state=None, payee_takes=payee_takes, winner=winner, payee_unclaimed=payee_share
    )
    state.put(ESCROWS, record.id, escrow)
    unlist_if_owed_nothing(state, record, escrow)
    detail = reasons.EscrowEnded(final, escrow.deposited, payee_takes, escrow.slashed, winner)
    log.notify(state, reasons.ESCROW_ENDED, record.id, record.parties, detail, record.asset)
    # What the payee does not take has gone back, and can never be refunded as well.
    return save_trade(state, record._replace(returned=record.amount - payee_takes))


def unlist_if_owed_nothing(state: State, record: TradeRecord, escrow: Escrow) -> None:
    """Take the trade off the list of claims of each party that it owes nothing.

    Without this, every finished sale would stay in those lists for ever.
    """
    if not escrow.payee_unclaimed:
        state.delete(STAKES, record.payee + record.id)
    if record.payer and not is_group(record) and not record.unclaimed:
        deposits = state.need(DEPOSITS, record.id + record.payer)
        if not depositor_share(escrow, record.payer, deposits):
            state.delete(STAKES, record.payer + record.id)


def on_time_lock(state: State, trade: bytes) -> None:
    """Void an escrow whose time lock has run out, or look again later if a halt has delayed it."""
    record, escrow = state.need(TRADES, trade), state.need(ESCROWS, trade)._replace(scheduled_ms=None)
    if time_left_ms(state, record, escrow):
        state.put(ESCROWS, trade, _scheduled(state, record, escrow))
    else:
        _time_out(state, record)


def _time_out(state: State, record: TradeRecord) -> None:
    terms, escrow = terms_of(record), state.need(ESCROWS, record.id)
    # No winner can be named during a case, so bidders could dispute until the last call and share the bond.
    is_cut_short = escrow.last_call_ms is not None and own_clock_ms(state, record.payee) < escrow.time_lock_ms
    if not (is_cut_short and terms.mode is EscrowMode.AUCTION):
        slash(state, record, terms.bond * terms.slash_on_timeout_ppm // WHOLE_PPM)
    earned = record.remaining if escrow.deposited >= record.amount and not escrow.unvouched else 0
    end(state, record, EscrowState.VOIDED, earned * terms.payee_share_on_timeout_ppm // WHOLE_PPM)


def on_halt_lifted(state: State, payee: bytes) -> None:
    if state.rules.unparked_per_deadline is not None:
        if state.scan(_PARKED, payee, limit=1):
            deadlines.schedule(state, state.clock_ms, UNPARK, payee)
        return
    for trade, _ in list(state.walk(_PARKED, payee)):
        state.delete(_PARKED, payee + trade)
        state.put(ESCROWS, trade, _scheduled(state, state.need(TRADES, trade), state.need(ESCROWS, trade)))


def on_unpark(state: State, subject: bytes) -> None:
    """Schedule one page of a payee's parked escrows. `subject` is the payee, and the last trade so far."""
    payee, after = subject[:_KEY_BYTES], subject[_KEY_BYTES:] or None
    limit = state.rules.unparked_per_deadline
    assert limit is not None
    page = state.scan(_PARKED, payee, after=after, limit=limit)
    for trade, _ in page:
        record, escrow = state.need(TRADES, trade), state.need(ESCROWS, trade)
        # The payee may still be halted, or halted again, and the escrow is then parked anew.
        state.put(ESCROWS, trade, _scheduled(state, record, _unscheduled(state, record, escrow)))
    if len(page) == limit:
        deadlines.schedule(state, state.clock_ms, UNPARK, payee + page[-1][0])


def _sole_depositor(record: TradeRecord) -> bytes | None:
    return record.payer if terms_of(record).mode is EscrowMode.SINGLE else None


def _scheduled(state: State, record: TradeRecord, escrow: Escrow) -> Escrow:
    left_ms = time_left_ms(state, record, escrow)
    escrow, at_ms = timing.with_latest_end(state, escrow, left_ms), state.clock_ms + left_ms
    # A lock with a last call is due once it has run out, even if a halt has come since.
    if agent_record(state, record.payee).is_paused and (left_ms or escrow.last_call_ms is None):
        state.put(_PARKED, record.payee + record.id, True)
        if escrow.last_call_ms is None:
            return escrow._replace(scheduled_ms=None)
        at_ms = escrow.last_call_ms
    deadlines.schedule(state, at_ms, TIME_LOCK, record.id)
    return escrow._replace(scheduled_ms=at_ms)


def _unscheduled(state: State, record: TradeRecord, escrow: Escrow) -> Escrow:
    if escrow.scheduled_ms in (None, escrow.last_call_ms):
        state.delete(_PARKED, record.payee + record.id)
    if escrow.scheduled_ms is not None:
        deadlines.unschedule(state, escrow.scheduled_ms, TIME_LOCK, record.id)
    return escrow._replace(scheduled_ms=None)
