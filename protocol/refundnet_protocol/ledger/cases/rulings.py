"""What a ruling may say, and what it does. It touches only its case's trade, refunds and parties."""

from itertools import pairwise

from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.agents import FLAGS
from refundnet_protocol.ledger.cases import arbiters, lifecycle, reasons, reviewed
from refundnet_protocol.ledger.cases.reasons import CaseEnded
from refundnet_protocol.ledger.cases.records import (
    CASES,
    Case,
    CaseKind,
    CaseState,
    Decision,
    EscrowEnd,
    Ruling,
)
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow.records import ESCROWS, EscrowState
from refundnet_protocol.ledger.graph import edges, own_bounds
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.records import TRADES, HeldRefund, TradeRecord, save_trade
from refundnet_protocol.ledger.refunds import approval
from refundnet_protocol.ledger.state import State

_ESCROW_ENDS = {EscrowEnd.FINALIZE: EscrowState.FINALIZED, EscrowEnd.CANCEL: EscrowState.CANCELLED}


def check_form(ruling: Ruling) -> None:
    """Raises `Malformed` for a second way to write a ruling, which would split a majority."""
    if (ruling.decision is Decision.AWARD) != (ruling.award > 0):
        raise Malformed("an award has an amount above zero, and no other decision has one")
    if ruling.award and ruling.end_escrow is EscrowEnd.CANCEL:
        raise Malformed("cancelling an escrow returns every deposit, so it goes with reject, not an award")
    if any(earlier >= later for earlier, later in pairwise(ruling.excuse)):
        raise Malformed("the refunds to excuse must be in rising order, each once")
    if ruling.decision is Decision.RELEASE and ruling.excuse:
        raise Malformed("a release excuses every refund under review, so it names none")
    if ruling.bound and ruling.decision is not Decision.RELEASE:
        raise Malformed("only a release can give the held refund's sender a bound")
    if (ruling.decision is Decision.ANSWER) != bool(ruling.answer):
        raise Malformed("an answer has its text, and no other decision has one")
    for named in (ruling.assignee, ruling.replaced):
        if (ruling.decision is Decision.REASSIGN) != (named is not None):
            raise Malformed("a reassignment names an assignee and who is replaced; no other decision does")


def why_invalid(state: State, case: Case, ruling: Ruling) -> Reason | None:
    """Judged on what cannot change while the case is open, so that a valid vote stays valid."""
    record, escrow = state.need(TRADES, case.trade), state.get(ESCROWS, case.trade)
    live_escrow = escrow if escrow and not escrow.has_ended else None
    if ruling.decision not in case.decisions:
        return reasons.WRONG_DECISION
    if case.max_award is not None and (
        ruling.award > case.max_award or ruling.slash or ruling.end_escrow or ruling.excuse
    ):
        return reasons.BEYOND_THE_APPEAL
    if ruling.award > record.amount:
        return reasons.AWARD_ABOVE_TRADE
    if ruling.award and escrow and record.payer is None:
        return reasons.NOBODY_TO_AWARD
    if not reviewed.includes(state, case.id, ruling.excuse):
        return reasons.NOT_UNDER_REVIEW
    if ruling.clear_flag and _flag_key(state, case) is None:
        return reasons.NO_FLAG
    if ruling.slash > (live_escrow.bond if live_escrow else 0):
        return reasons.SLASH_ABOVE_BOND
    if ruling.end_escrow and live_escrow is None:
        return reasons.NO_ESCROW_TO_END
    is_paid_for = escrow and record.payer and escrow.deposited >= record.amount
    if ruling.end_escrow is EscrowEnd.FINALIZE and not is_paid_for:
        return reasons.CANNOT_FINALIZE
    # A payee can have a refund held at will, which would give it a second panel that nobody could appeal.
    if (
        ruling.end_escrow is EscrowEnd.FINALIZE
        and case.kind is CaseKind.HALT
        and state.rules.rulings_close_claims
    ):
        return reasons.HALT_CANNOT_FINALIZE
    check = state.hooks.check_ruling.get(case.kind)
    return check(state, case, ruling) if check else None


def decide(state: State, case: Case, ruling: Ruling) -> CaseEnded:
    """Give effect to a ruling that `why_invalid` has passed. Run in a trial, this is a preview."""
    held = lifecycle.held_refund(state, case) if ruling.decision is Decision.RELEASE else None
    dropped = 0 if held else lifecycle.drop_held(state, case)
    record = lifecycle.take_held(state, case, held) if held else state.need(TRADES, case.trade)
    owed = ruling.award + (0 if held else case.awarded_if_dropped)
    awarded = min(owed, approval.awardable(state, record, case.refunder))
    ended = CaseEnded(
        CaseState.DECIDED,
        case.trade,
        ruling,
        released=held.amount if held else 0,
        dropped=dropped,
        awarded=awarded,
        deferred=_defer(state, record, case.refunder, owed - awarded),
        slashed=escrows.slash(state, record, ruling.slash) if ruling.slash else 0,
        excused_count=case.reviewed_count if held else len(ruling.excuse),
    )
    sequence = state.log_length
    case = lifecycle.announce_end(state, case, ended)
    # A preview is free, so its cost must not grow with the refunds under review.
    if not state.trial:
        edges.excuse(state, reviewed.walk(state, case.id) if held else ruling.excuse)
    if held:
        _release(state, sequence, case, record, held)
        if ruling.bound:
            own_bounds.rule(state, held.sender, case.asset, ruling.bound)
    if ended.awarded:
        approval.award(state, sequence, record, case.refunder, ended.awarded)
    if ruling.clear_flag and (flag := _flag_key(state, case)):
        state.put(FLAGS, flag, state.need(FLAGS, flag)._replace(cleared_by=case.id))
    if ruling.end_escrow:
        # The escrow is RESOLVING, so this only notes the end; the payee's part is worked out then.
        escrows.end(state, state.need(TRADES, case.trade), _ESCROW_ENDS[ruling.end_escrow], 0)
    lifecycle.unfreeze(state, case)
    _after_end(state, case)
    return ended


def on_panel_timeout(state: State, case_id: bytes) -> None:
    """Replace the first panel, or void the case after the second. So every halt ends even if nobody acts.

    A ruling that has waited in vain for an appeal, or for the appeal's panel, takes effect.
    """
    case = state.need(CASES, case_id)
    if state.clock_ms < case.voided_at_ms:
        lifecycle.replace_panel(state, case)
        return
    if not case.is_in_appeal_window:
        arbiters.note_silences(state, case, lifecycle.sitting_arbiters(state, case))
    if case.first_ruling:
        decide(state, case, case.first_ruling.ruling)
    else:
        _void(state, case)


def _release(state: State, sequence: int, case: Case, record: TradeRecord, held: HeldRefund) -> None:
    # A refund that was held while its trade was one-sided was never checked for cycles. So it is approved as
    # one-sided, and joins no agents, even if the trade has gained a payer since.
    as_held = record._replace(payer=None) if case.was_one_sided else record
    approval.approve(
        state,
        sequence,
        as_held,
        held.sender,
        held.amount,
        uses_refund_slot=held.uses_refund_slot,
        excused=True,
        loop_charge=held.loop_charge,
    )
    if case.was_one_sided:
        save_trade(state, state.need(TRADES, record.id)._replace(payer=record.payer))


def _void(state: State, case: Case) -> None:
    dropped = lifecycle.drop_held(state, case)
    record, sequence = state.need(TRADES, case.trade), state.log_length
    awarded = min(case.awarded_if_dropped, approval.awardable(state, record, case.refunder))
    ended = CaseEnded(CaseState.VOIDED, case.trade, dropped=dropped, awarded=awarded)
    case = lifecycle.announce_end(state, case, ended)
    if awarded:
        approval.award(state, sequence, record, case.refunder, awarded)
    lifecycle.unfreeze(state, case)
    _after_end(state, case)


def _defer(state: State, record: TradeRecord, sender: bytes, unpaid: int) -> int:
    """Attach the unpaid part of an award to the trade's held refund, and return how much was attached.

    It is paid if that refund is dropped. Without this, a payee could dodge an award by getting a refund held,
    so that nothing remains to award, and then waiting for the refund to be dropped.
    """
    if not unpaid or record.held is None or record.held.sender != sender:
        return 0
    halt = state.need(CASES, record.held.case)
    deferred = min(unpaid, record.held.amount - halt.awarded_if_dropped)
    state.put(CASES, halt.id, halt._replace(awarded_if_dropped=halt.awarded_if_dropped + deferred))
    return deferred


def _after_end(state: State, case: Case) -> None:
    if hook := state.hooks.on_case_ended.get(case.kind):
        hook(state, case)


def _flag_key(state: State, case: Case) -> bytes | None:
    receipt = None if case.appealed is None else log.entry_at(state, case.appealed)
    if not isinstance(receipt, log.Receipt):
        return None
    key = receipt.signer + ordered(receipt.sequence)
    return key if state.get(FLAGS, key) else None
