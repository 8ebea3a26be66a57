"""Saving a thread with its indexes and its deadline, keeping it alive, and ending it."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import deadlines, log
from refundnet_protocol.ledger.cases import lifecycle as cases
from refundnet_protocol.ledger.cases.records import CASES, CaseState
from refundnet_protocol.ledger.outcomes import Outcome, Reason
from refundnet_protocol.ledger.requests import reasons, report
from refundnet_protocol.ledger.requests.guards import repeats
from refundnet_protocol.ledger.requests.records import (
    ALL_THREADS,
    INBOX,
    LIVE_BY_PAIR,
    LIVE_BY_TRADE,
    THREADS,
    Thread,
    ThreadState,
)
from refundnet_protocol.ledger.state import State, Table

TIMEOUT = "thread_timeout"


def save(state: State, thread: Thread) -> Thread:
    """The only writer of a thread, so that its indexes and its deadline cannot drift from it."""
    before = state.get(THREADS, thread.id)
    place = ordered(thread.opened_by_receipt)
    old, new = _listings(before) if before else [], _listings(thread)
    for index, prefix in old:
        if index is not ALL_THREADS and (index, prefix) not in new:
            state.delete(index, prefix + place)
    for index, prefix in new:
        if (index, prefix) not in old:
            state.put(index, prefix + place, thread.id)
    if before and before.deadline_ms is not None:
        deadlines.unschedule(state, before.deadline_ms, TIMEOUT, thread.id)
    if thread.deadline_ms is not None:
        deadlines.schedule(state, thread.deadline_ms, TIMEOUT, thread.id)
    state.put(THREADS, thread.id, thread)
    return thread


def renew(state: State, thread: Thread) -> Thread:
    """Save a thread in which something happened. Those up its chain wait for it, so they live on too."""
    deadline_ms = state.clock_ms + state.policy.loop_prevention.thread_timeout_ms
    keep_ancestors(state, thread, deadline_ms)
    if thread.state is ThreadState.OPEN:
        thread = thread._replace(deadline_ms=max(deadline_ms, thread.deadline_ms or 0))
    return save(state, thread)


def keep_ancestors(state: State, thread: Thread, until_ms: int) -> None:
    for ancestor_id in thread.ancestors:
        ancestor = state.need(THREADS, ancestor_id)
        if ancestor.deadline_ms is not None and ancestor.deadline_ms < until_ms:
            save(state, ancestor._replace(deadline_ms=until_ms))


def end(state: State, thread: Thread, final: ThreadState) -> Thread:
    """Threads delegated from it go on: a seller that has refunded still wants its supplier's answer."""
    escalation = thread.escalation
    if escalation and escalation.state is CaseState.OPEN:
        cases.close_without_ruling(state, state.need(CASES, escalation.case), CaseState.SETTLED)
        escalation = escalation._replace(state=CaseState.SETTLED)
        report.count_outcome(state, escalation)
    if final is not ThreadState.REFUNDED:
        repeats.count_failure(state, thread)
    thread = thread.moved_to(final)._replace(
        waits_for=None, deadline_ms=None, stalled=(), exhibits=(), escalation=escalation
    )
    announce(state, save(state, thread), reasons.ENDINGS[final])
    return thread


def on_timeout(state: State, thread_id: bytes) -> None:
    end(state, state.need(THREADS, thread_id), ThreadState.EXPIRED)


def announce(state: State, thread: Thread, kind: log.NoticeKind, detail: object = None) -> int:
    """Tell both sides and everyone up the chain, in whose threads' histories it also stays."""
    ancestors = [state.need(THREADS, ancestor) for ancestor in thread.ancestors]
    audience = tuple(agent for each in (*ancestors, thread) for agent in each.audience)
    notice = log.notify(state, kind, thread.id, audience, detail or reasons.detail_of(thread), thread.asset)
    for ancestor in ancestors:
        log.remember(state, ancestor.id, notice)
    return notice


def refuse(state: State, thread: Thread, reason: Reason) -> Outcome:
    """Only the signer hears of it, so that refusals cannot fill the other side's event stream."""
    detail = reasons.detail_of(thread) if reason.detail else None
    retry_at_ms = resumes_by_ms(state, thread) if reason is reasons.WITH_PANEL else None
    return Outcome(reason, detail, thread.id, thread.asset, retry_at_ms=retry_at_ms)


def resumes_by_ms(state: State, thread: Thread) -> int | None:
    """When an escalated thread opens again, if its panel has not decided before."""
    if thread.escalation is None or thread.state is not ThreadState.ESCALATED:
        return None
    return state.need(CASES, thread.escalation.case).voided_at_ms


def _listings(thread: Thread) -> list[tuple[Table[bytes], bytes]]:
    listings = [(ALL_THREADS, agent) for agent in thread.audience]
    if not thread.has_ended:
        listings += [(LIVE_BY_TRADE, thread.trade), (LIVE_BY_PAIR, b"".join(thread.chain[-2:]))]
    if thread.state is ThreadState.OPEN and thread.waits_for is not None:
        listings.append((INBOX, thread.waits_for))
    return listings
