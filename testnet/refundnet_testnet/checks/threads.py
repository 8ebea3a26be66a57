"""The invariants of refund requests, worked out again from the log with no windows and no indexes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.requests import reasons
from refundnet_protocol.ledger.requests.records import (
    INBOX,
    LIVE_BY_PAIR,
    LIVE_BY_TRADE,
    THREADS,
    Block,
    ThreadState,
)
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import LoopPreventionConfig
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book

_ENDINGS = {kind.name for kind in reasons.ENDINGS.values()}
_BY_WINDOW = {Verdict.DUPLICATE_REQUEST, Verdict.RATE_LIMITED, Verdict.REQUEST_ACCEPTED}
_CHECKED_APART = (Verdict.CIRCUIT_OPEN, Verdict.REQUEST_REPEATED)
_LOOPS = (Verdict.LOOP_DETECTED, Verdict.TURN_BUDGET_EXCEEDED)
_ESCALATING = (Verdict.ANCESTOR_LOOP, Verdict.DEPTH_EXCEEDED, *_LOOPS)


class _Opening(NamedTuple):
    receipt: Receipt
    pair: tuple[bytes, ...]
    # The first request of its chain has none.
    depth: int
    content: tuple[object, ...]


def requests_are_guarded(history: History) -> Iterator[str]:
    """Ancestry, depth, duplicates and the rate block what they should, and nothing else."""
    book = Book(history)
    opened: dict[bytes, _Opening] = {}
    # Each thread's requester, whom a panel can replace, and each case's thread.
    requesters: dict[bytes | None, bytes] = {}
    escalated: dict[bytes | None, bytes | None] = {}
    for entry in book.after_each_entry():
        if entry.kind == reasons.ESCALATED.name:
            escalated[entry.detail.case] = entry.subject
        elif entry.kind == "case_ended" and entry.subject in escalated:
            thread, ruling = escalated[entry.subject], entry.detail.ruling
            if ruling and ruling.assignee and ruling.replaced == requesters[thread]:
                requesters[thread] = ruling.assignee
        if not isinstance(entry, Receipt) or entry.kind not in ("request_refund", "delegate"):
            continue
        is_blocked = entry.reason.detail is Block
        if not (entry.reason.accepted or is_blocked) or entry.verdict in _CHECKED_APART:
            continue
        action, path = action_of(entry), entry.detail.path if is_blocked else entry.detail.chain
        parent = action.thread if entry.kind == "delegate" else None
        # What an omitted amount stood for is known only from an accepted request.
        amount = action.amount if is_blocked else entry.detail.asked
        content = (book.deals[action.trade].id, amount, action.note, parent)
        opening = _Opening(entry, path[-2:], opened[parent].depth + 1 if parent else 0, content)
        earlier = [each for each in opened.values() if each.pair == opening.pair]
        ancestors = (*path[:-1], requesters[parent]) if parent else path[:-1]
        due = _due(book.policy.loop_prevention, opening, ancestors, earlier)
        # A window that a vote has lengthened does not bring back what was forgotten.
        is_sure = amount and book.policy.loop_prevention == history.genesis.policy.loop_prevention
        if due is not entry.verdict and (is_sure or not {due, entry.verdict} <= _BY_WINDOW):
            yield f"request {entry.sequence} got {entry.verdict}, not {due}"
        if not is_blocked:
            opened[entry.detail.thread] = opening
            requesters[entry.detail.thread] = entry.signer


def _due(
    config: LoopPreventionConfig, new: _Opening, ancestors: tuple[bytes, ...], earlier: list[_Opening]
) -> Verdict:
    ages = [(new.receipt.clock_ms - each.receipt.clock_ms, each.content) for each in earlier]
    if new.pair[-1] in ancestors:
        return Verdict.ANCESTOR_LOOP
    if new.depth > config.max_depth:
        return Verdict.DEPTH_EXCEEDED
    if any(age_ms < config.duplicate_window_ms and content == new.content for age_ms, content in ages):
        return Verdict.DUPLICATE_REQUEST
    if sum(age_ms < config.rate_window_ms for age_ms, _ in ages) >= config.rate_limit:
        return Verdict.RATE_LIMITED
    return Verdict.REQUEST_ACCEPTED


def repeats_are_seen(history: History) -> Iterator[str]:
    """After `max_repeats` failed threads on a trade, one request goes to a panel and the rest are refused."""
    book = Book(history)
    # By thread: its trade, its requester and the trade that it was delegated from.
    askers: dict[bytes | None, tuple[bytes, bytes, bytes]] = {}
    # Both by that, with what had gone back on the trade.
    failed: defaultdict[object, set[bytes | None]] = defaultdict(set)
    escalated: set[object] = set()
    responders: dict[bytes | None, bytes] = {}
    for entry in book.after_each_entry():
        limit = book.policy.loop_prevention.max_repeats
        is_request = isinstance(entry, Receipt) and entry.kind in ("request_refund", "delegate")
        if isinstance(entry, Receipt) and is_request:
            if not (entry.reason.accepted or entry.verdict is Verdict.REQUEST_REPEATED):
                continue
            action = action_of(entry)
            deal = book.deals[action.trade]
            asker = (deal.id, entry.signer, askers[action.thread][0] if entry.kind == "delegate" else b"")
            key = (asker, deal.returned)
            is_repeat = len(failed[key]) >= limit
            if is_repeat != (entry.reason is reasons.REPEATED or not entry.reason.accepted):
                yield f"request {entry.sequence} got {entry.cause} after {len(failed[key])} failed threads"
            if entry.reason is reasons.REPEATED:
                if key in escalated:
                    yield f"request {entry.sequence} is the second to go to a panel for the same failures"
                escalated.add(key)
            if entry.reason.accepted:
                askers[entry.subject], responders[entry.subject] = asker, entry.detail.chain[-1]
        elif entry.kind == reasons.RESUMED.name and (ruling := entry.detail.ruling):
            if ruling.replaced == responders[entry.subject]:
                responders[entry.subject] = ruling.assignee
        elif book.rules.repeats_across_threads and _is_failure(entry, responders):
            asker = askers[entry.subject]
            threads = failed[asker, book.deals[asker[0]].returned]
            threads.update([entry.subject] if len(threads) < limit else [])


def _is_failure(entry: Entry, responders: dict[bytes | None, bytes]) -> bool:
    if not isinstance(entry, Receipt):
        return entry.kind in _ENDINGS - {"thread_refunded"} and not entry.detail.refunded
    return (
        entry.reason is reasons.NO_PROGRESS
        and action_of(entry).kind == "decline"
        and entry.signer == responders[entry.subject]
        and not entry.detail.refunded
    )


def breaker_needs_bounces(history: History) -> Iterator[str]:
    """One-way requests never open it: each bounce that it cites went to an agent whose own was open."""
    live: dict[bytes, tuple[bytes, ...]] = {}
    # By each request's receipt: who had an open request to its signer then.
    waiting_on: dict[int, set[bytes]] = {}
    for entry in history.entries():
        if entry.kind in _ENDINGS and entry.subject:
            del live[entry.subject]
        elif isinstance(entry, Receipt) and entry.kind in ("request_refund", "delegate"):
            waiting_on[entry.sequence] = {asker for asker, asked in live.values() if asked == entry.signer}
            if entry.reason.accepted:
                live[entry.detail.thread] = entry.detail.chain[-2:]
            elif entry.verdict is Verdict.CIRCUIT_OPEN:
                pair, cited = set(entry.detail.path[-2:]), entry.detail.caused_by
                if not cited or not all(pair & waiting_on[bounce] for bounce in cited):
                    yield f"request {entry.sequence} met a breaker that bounces did not open"


def stalled_threads_stop(history: History) -> Iterator[str]:
    """The fingerprint and the budget stop a thread when they should, and a stopped one takes no turn."""
    book = Book(history)
    stalled: defaultdict[bytes | None, list[tuple[bytes, str]]] = defaultdict(list)
    parents: dict[bytes | None, bytes] = {}
    stopped: set[bytes | None] = set()
    for entry in book.after_each_entry():
        thread, config = entry.subject, book.policy.loop_prevention
        if entry.kind in _ENDINGS or entry.kind == reasons.ESCALATED.name:
            stopped.add(thread)
            parent = parents.get(thread)
            if entry.kind == "thread_refunded" and entry.detail.refunded and parent:
                stalled[parent].clear()
        elif entry.kind in (reasons.RESUMED.name, reasons.PART_REFUNDED.name):
            stalled[thread].clear()
            stopped -= {thread} if entry.kind == reasons.RESUMED.name else set()
        elif not isinstance(entry, Receipt):
            continue
        elif entry.kind == "delegate" and entry.reason.accepted:
            parents[thread] = action_of(entry).thread
        elif entry.reason in (reasons.PROGRESSED, reasons.NO_PROGRESS) and thread in stopped:
            yield f"turn {entry.sequence} was taken in a thread that had stopped"
        elif entry.reason is reasons.PROGRESSED:
            stalled[thread].clear()
        elif entry.reason is reasons.NO_PROGRESS or entry.verdict in _LOOPS:
            turns = stalled[thread] = [*stalled[thread], (entry.signer, action_of(entry).kind)]
            if (due := _due_for_turn(config, turns)) is not entry.verdict:
                yield f"turn {entry.sequence} got {entry.verdict}, not {due}"


def _due_for_turn(config: LoopPreventionConfig, turns: list[tuple[bytes, str]]) -> Verdict:
    runs = [
        turns[end - config.fingerprint_length : end]
        for end in range(config.fingerprint_length, len(turns) + 1)
    ]
    if runs and runs[-1] in runs[:-1]:
        return Verdict.LOOP_DETECTED
    return Verdict.TURN_BUDGET_EXCEEDED if len(turns) > config.turn_budget else Verdict.TURN_ACCEPTED


def one_case_per_thread(history: History) -> Iterator[str]:
    """A blocked thread has one case; or none, if its two agents have as many open as they may."""
    book = Book(history)
    cases: dict[bytes | None, list[bytes]] = defaultdict(list)
    open_cases: dict[bytes | None, set[bytes]] = {}
    for entry in history.entries():
        if entry.kind == reasons.ESCALATED.name:
            cases[entry.subject].append(entry.detail.case)
    for entry in book.after_each_entry():
        limit = book.policy.open_cases_per_agent
        if entry.kind == "case_ended":
            open_cases.pop(entry.subject, None)
        elif entry.kind == reasons.ESCALATED.name:
            pair = set(entry.detail.path[-2:])
            if [*open_cases.values()].count(pair) >= limit:
                yield f"notice {entry.sequence} gives two agents more than {limit} open cases"
            open_cases[entry.detail.case] = pair
        elif isinstance(entry, Receipt) and entry.verdict in _ESCALATING:
            is_full = [*open_cases.values()].count(set(entry.detail.path[-2:])) >= limit
            if cases[entry.subject] != [entry.detail.case] and not (is_full and entry.detail.case is None):
                yield f"blocked action {entry.sequence}'s thread has had {len(cases[entry.subject])} cases"


def every_thread_ends(history: History) -> Iterator[str]:
    """Each live thread has a deadline or an open case, and the indexes hold live threads alone."""
    if history.ledger is None:
        return
    state = history.ledger.state
    live = {thread.id: thread for _, thread in state.walk(THREADS) if not thread.has_ended}
    for thread in live.values():
        is_heard = thread.escalation is not None and thread.escalation.state == "OPEN"
        if not is_heard and (thread.deadline_ms or 0) <= state.clock_ms:
            yield f"thread {thread.id.hex()} is {thread.state}, and nothing will end it"
    waiting = [thread.id for thread in live.values() if thread.state is ThreadState.OPEN]
    for index, due in ((INBOX, waiting), (LIVE_BY_PAIR, list(live)), (LIVE_BY_TRADE, list(live))):
        if sorted(thread for _, thread in state.walk(index)) != sorted(due):
            yield f"{index.name} does not list the live threads, each once"


def answers_are_asked_for(history: History) -> Iterator[str]:
    """A refund that names a thread is approved only if the thread's last entry asks for it."""
    latest: dict[bytes, reasons.ThreadDetail] = {}
    for entry in history.entries():
        if isinstance(detail := entry.detail, reasons.ThreadDetail):
            latest[detail.thread] = detail
        elif isinstance(entry, Receipt) and entry.kind == "refund" and entry.reason.accepted:
            refund = action_of(entry)
            thread = latest.get(refund.thread)
            is_asked = thread and thread.state is ThreadState.OPEN and refund.amount <= thread.asked
            if refund.thread and not (is_asked and thread and thread.trade == entry.subject):
                yield f"receipt {entry.sequence} approves a refund that its thread does not ask for"


CHECKERS: dict[str, Checker] = {
    "requests_are_guarded": requests_are_guarded,
    "repeats_are_seen": repeats_are_seen,
    "breaker_needs_bounces": breaker_needs_bounces,
    "stalled_threads_stop": stalled_threads_stop,
    "one_case_per_thread": one_case_per_thread,
    "answers_are_asked_for": answers_are_asked_for,
    "every_thread_ends": every_thread_ends,
}
