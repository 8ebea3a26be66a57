"""Handing a thread to a panel, and carrying out what the panel decides. A thread has one case, ever."""

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases import lifecycle as cases
from refundnet_protocol.ledger.cases.records import Case, CaseKind, Decision, Ruling
from refundnet_protocol.ledger.outcomes import Call, Reason
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.requests import lifecycle, progress, reasons, report
from refundnet_protocol.ledger.requests.records import THREADS, Block, Escalation, Thread, ThreadState
from refundnet_protocol.ledger.state import State


def escalate(state: State, call: Call, thread: Thread, block: Block) -> Block:
    """Returns the block, naming the thread's case: a new one, unless it has had one or has ended.

    Two agents can loop at will, so they get only a few open cases between them. Past that there is none.
    """
    block = block._replace(thread=thread.id, case=thread.escalation.case if thread.escalation else None)
    if thread.escalation or thread.has_ended:
        return block
    if report.open_between(state, block.path[-2:]) >= state.policy.open_cases_per_agent:
        return block
    case = cases.open_case(
        state,
        call,
        CaseKind.LOOP,
        state.need(TRADES, thread.trade),
        # The case counts against nobody's allowance. No agent asked for it, and an agent that has used up its
        # allowance must still be stopped from looping.
        started_by=None,
        refunder=thread.refunder,
        others=(*thread.chain, *block.path),
        subject=thread.id,
    )
    block = block._replace(case=case.id)
    _file_history(state, thread, case)
    for request in block.caused_by:
        log.remember(state, case.id, request)
    log.remember(state, thread.id, call.sequence)

    escalation = Escalation(case.id, call.sequence, block)
    report.count_escalation(state, escalation)
    thread = thread.moved_to(ThreadState.ESCALATED)._replace(escalation=escalation, deadline_ms=None)
    lifecycle.save(state, thread)
    lifecycle.keep_ancestors(
        state, thread, case.voided_at_ms + state.policy.loop_prevention.thread_timeout_ms
    )
    log.remember(state, case.id, lifecycle.announce(state, thread, reasons.ESCALATED, block))
    return block


def _file_history(state: State, thread: Thread, case: Case) -> None:
    # Only the sequences are read. The last may be that of the receipt which is still being judged.
    for sequence, _ in list(state.walk(log.HISTORY, thread.id)):
        log.remember(state, case.id, int.from_bytes(sequence))


def _thread_of(state: State, case: Case) -> Thread:
    return state.need(THREADS, case.subject or b"")


def why_invalid(state: State, case: Case, ruling: Ruling) -> Reason | None:
    """Why this ruling does not fit a thread's case."""
    if ruling.excuse or ruling.slash or ruling.end_escrow:
        return reasons.MOVES_VALUE
    if ruling.decision is Decision.REASSIGN:
        thread = _thread_of(state, case)
        if ruling.replaced not in thread.audience:
            return reasons.NOT_A_SPEAKER
        # An agent up the chain may ask in its own cause, but may not answer in it.
        barred = thread.chain if ruling.replaced == thread.responder else thread.audience
        if ruling.assignee in (*barred, *case.panel):
            return reasons.BAD_ASSIGNEE
    return None


def on_case_ended(state: State, case: Case) -> None:
    """A case that the clock voided decides nothing, so its thread goes on as after an answer."""
    thread, ruling = _thread_of(state, case), case.ruling
    if thread.escalation is None:
        raise LookupError(f"thread {thread.id.hex()} does not know its case")
    escalation = thread.escalation._replace(state=case.state, ruling=ruling)
    report.count_outcome(state, escalation)
    thread = thread._replace(escalation=escalation)
    if ruling and ruling.decision is Decision.END_THREAD:
        lifecycle.end(state, thread, ThreadState.STOPPED)
        return
    if ruling and ruling.assignee:
        thread = thread._replace(
            requester=ruling.assignee if ruling.replaced == thread.requester else thread.requester,
            responder=ruling.assignee if ruling.replaced == thread.responder else thread.responder,
            waits_for=ruling.assignee,
        )
    thread = lifecycle.renew(state, progress.advanced(thread.moved_to(ThreadState.OPEN)))
    lifecycle.announce(state, thread, reasons.RESUMED)
