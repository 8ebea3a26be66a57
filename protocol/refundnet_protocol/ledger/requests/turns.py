"""A turn in a thread. Each hands the thread to the other side."""

from typing import NamedTuple

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.outcomes import Call, Outcome, Reason
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.requests import escalation, lifecycle, progress, reasons
from refundnet_protocol.ledger.requests.guards import budget, fingerprint, repeats
from refundnet_protocol.ledger.requests.guards.trip import Trip
from refundnet_protocol.ledger.requests.records import (
    THREADS,
    Block,
    Guard,
    Step,
    Thread,
    ThreadState,
    TurnKind,
)
from refundnet_protocol.ledger.state import State
from refundnet_protocol.limits import MAX_NOTE_BYTES
from refundnet_protocol.schema import Amount, Digest


class TakeTurn(NamedTuple):
    thread: Digest
    kind: TurnKind
    # Its limit is a rule and not part of the format, so that passing it earns a verdict.
    note: str = ""
    amount: Amount | None = None
    # The file itself stays off the ledger.
    file_hash: Digest | None = None


def _ending(cause: str, directive: str) -> dict[Reason, Reason]:
    """A thread that loops and can get no case ends, which the guards' own directives do not say."""
    guards = (fingerprint.BLOCKED, budget.BLOCKED)
    return {reason: Reason(reason.verdict, cause, directive, detail=Block) for reason in guards}


_LOOPED_AGAIN = _ending(
    "looped_again",
    "The thread looped again after its one case, so it has ended; refund or dispute the trade.",
)
_TOO_MANY_CASES = _ending(
    "too_many_cases",
    "The thread loops and you two have too many cases open, so it has ended; refund or dispute the trade.",
)


def take_turn(state: State, call: Call, action: TakeTurn) -> Outcome:
    thread, sender = state.get(THREADS, action.thread), call.signer
    if thread is None:
        return Outcome(reasons.UNKNOWN_THREAD, subject=action.thread)
    if refusal := why_not_heard(thread, sender) or _why_invalid(state, thread, sender, action):
        return lifecycle.refuse(state, thread, refusal)
    # Withdrawing is part of the loop that the repeats guard finds, so it must not end that guard's case.
    is_kept = thread.state is ThreadState.ESCALATED and _stopped_by(thread) is Guard.REPEATS
    if action.kind is TurnKind.WITHDRAW and not is_kept:
        thread = lifecycle.end(
            state, thread._replace(turn_count=thread.turn_count + 1), ThreadState.WITHDRAWN
        )
        return _accept(state, call, thread, reasons.WITHDREW)
    if thread.state is ThreadState.ESCALATED:
        return lifecycle.refuse(state, thread, reasons.WITH_PANEL)

    config, after = state.policy.loop_prevention, thread
    if action.amount:
        after = progress.after_offer(config, thread, sender, action.amount)
    elif action.file_hash:
        after = progress.after_evidence(config, thread, sender, action.file_hash)
    has_progressed = after.progress > thread.progress
    # New evidence is accepted out of turn. If it were not, the other side could keep it out by staying
    # silent.
    if sender != thread.waits_for and not (action.file_hash and has_progressed):
        return lifecycle.refuse(state, thread, reasons.OUT_OF_TURN)

    recipient = thread.other_side(sender)
    if not has_progressed:
        steps = (*thread.stalled, Step(call.sequence, sender, recipient, action.kind))
        if trip := fingerprint.check(config, steps, thread.progress) or budget.check(config, steps):
            return _stop(state, call, thread, trip)
        after = after._replace(stalled=steps)
    if action.kind is TurnKind.DECLINE and sender == thread.responder:
        repeats.count_failure(state, thread)
    after = lifecycle.renew(state, after._replace(waits_for=recipient, turn_count=thread.turn_count + 1))
    return _accept(state, call, after, reasons.PROGRESSED if has_progressed else reasons.NO_PROGRESS)


def why_not_heard(thread: Thread, sender: bytes) -> Reason | None:
    if sender not in (thread.requester, thread.responder):
        return reasons.STRANGER
    return reasons.ENDED if thread.has_ended else None


def why_too_long(note: str) -> Reason | None:
    return reasons.NOTE_TOO_LONG if len(note.encode()) > MAX_NOTE_BYTES else None


def _stopped_by(thread: Thread) -> Guard | None:
    return thread.escalation.block.guard if thread.escalation else None


def _why_invalid(state: State, thread: Thread, sender: bytes, action: TakeTurn) -> Reason | None:
    if (action.kind is TurnKind.OFFER) != (action.amount is not None):
        return reasons.MISPLACED_AMOUNT
    if (action.kind is TurnKind.EVIDENCE) != (action.file_hash is not None):
        return reasons.MISPLACED_FILE
    if action.kind is TurnKind.WITHDRAW and sender != thread.requester:
        return reasons.NOT_YOURS_TO_WITHDRAW
    if action.amount:
        record = state.need(TRADES, thread.trade)
        if action.amount > record.amount - record.returned:
            return reasons.TOO_MUCH
    return why_too_long(action.note)


def _stop(state: State, call: Call, thread: Thread, trip: Trip) -> Outcome:
    block = escalation.escalate(state, call, thread, trip.block)
    if thread.escalation or block.case is None:
        log.remember(state, thread.id, call.sequence)
        lifecycle.end(state, thread, ThreadState.STOPPED)
        endings = _LOOPED_AGAIN if thread.escalation else _TOO_MANY_CASES
        return Outcome(endings[trip.reason], block, thread.id, thread.asset)
    retry_at_ms = lifecycle.resumes_by_ms(state, state.need(THREADS, thread.id))
    return Outcome(trip.reason, block, thread.id, thread.asset, retry_at_ms=retry_at_ms)


def _accept(state: State, call: Call, thread: Thread, reason: Reason) -> Outcome:
    log.remember(state, thread.id, call.sequence)
    return Outcome(reason, reasons.detail_of(thread), thread.id, thread.asset, thread.audience)
