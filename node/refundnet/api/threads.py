"""Routes for refund requests."""

from dataclasses import replace

from fastapi import APIRouter

from refundnet.api.domain import Domain
from refundnet.api.parameters import Node, Paging, from_did, parse_id
from refundnet.api.problems import not_found
from refundnet.api.rendering import decimals_of, did_or_none, entry_id, event_view
from refundnet.server.service import Service
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet.views.pages import Page
from refundnet.views.receipts import Event
from refundnet.views.threads import Escalation, EscalationCount, Grouping, Thread, ruling_words
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.threads import reasons, records, report
from refundnet_protocol.ledger.threads.records import ThreadState
from refundnet_protocol.plain import to_plain

router = APIRouter(prefix="/v1", tags=["threads"])

_MOST_RELATED = 10


@router.get("/threads/{id}")
async def get_thread(service: Node, id: str) -> Thread:
    """A refund request, and where its conversation stands."""
    state = service.ledger.state
    return thread_view(state, _need_thread(state, id))


@router.get("/threads/{id}/history")
async def list_thread_history(service: Node, id: str, paging: Paging) -> Page[Event]:
    """A thread's turns, oldest first, with its blocks, its refunds and news of its delegations."""
    state = service.ledger.state
    entries = log.history(state, _need_thread(state, id).id, after=paging.after, limit=paging.limit)
    return paging.page(entries, lambda entry: event_view(state, entry), lambda entry: entry.sequence)


@router.get("/agents/{agent}/inbox")
async def list_inbox(service: Node, agent: str, paging: Paging) -> Page[Thread]:
    """The threads that wait for an agent, oldest first."""
    return _page(service.ledger.state, records.INBOX, agent, paging)


@router.get("/agents/{agent}/threads")
async def list_threads(service: Node, agent: str, paging: Paging) -> Page[Thread]:
    """Every thread that an agent has been a side of, oldest first."""
    return _page(service.ledger.state, records.ALL_THREADS, agent, paging)


@router.get("/escalations")
async def list_escalations(
    service: Node, paging: Paging, by: Grouping = Grouping.GUARD
) -> Page[EscalationCount]:
    """Past escalations of threads, counted for each guard, or for each pair of agents and guard."""
    table = report.BY_GUARD if by is Grouping.GUARD else report.BY_PAIR
    rows = service.ledger.state.scan(table, after=paging.after_key, limit=paging.limit)
    return paging.page(rows, lambda row: _count_view(row[1]), lambda row: row[0])


def thread_view(state: State, thread: records.Thread) -> Thread:
    decimals, escalation = decimals_of(state, thread.asset), thread.escalation
    opening = log.entry_at(state, thread.opened_by_receipt)
    if not isinstance(opening, log.Receipt):
        raise LookupError(f"the log lacks the request that opened thread {thread.id.hex()}")
    return Thread(
        id=thread.id.hex(),
        state=thread.state,
        trade=thread.trade.hex(),
        asset=thread.asset,
        requester=to_did(thread.requester),
        responder=to_did(thread.responder),
        waiting_for=did_or_none(thread.waiting_for),
        asked=format_amount(thread.asked, decimals),
        offered=format_amount(thread.offered, decimals),
        refunded=format_amount(thread.refunded, decimals),
        text=action_of(opening).text,
        chain=tuple(map(to_did, thread.chain)),
        parent=thread.ancestors[-1].hex() if thread.ancestors else None,
        delegations=tuple(each.hex() for each in thread.delegations),
        turn_count=thread.turn_count,
        turns_without_progress=len(thread.stalled),
        deadline_ms=thread.deadline_ms,
        escalation=_escalation_view(state, escalation, decimals) if escalation else None,
        receipt=opening.id,
        height=state.height,
    )


def _escalation_view(state: State, escalation: records.Escalation, decimals: int) -> Escalation:
    return Escalation(
        case=escalation.case.hex(),
        state=escalation.state,
        guard=escalation.block.guard,
        receipt=entry_id(state, escalation.receipt),
        block=to_plain(escalation.block, decimals),
        ruling=to_plain(escalation.ruling, decimals) if escalation.ruling else None,
    )


def _count_view(tally: report.Tally) -> EscalationCount:
    outcomes = (tally.answered, tally.reassigned, tally.ended, tally.settled, tally.voided)
    agents, still_open = tuple(map(to_did, tally.agents)), tally.escalations - sum(outcomes)
    return EscalationCount(
        tally.guard, agents, tally.escalations, still_open, *outcomes, tally.last_case.hex()
    )


def _need_thread(state: State, id: str) -> records.Thread:
    thread = state.get(records.THREADS, parse_id(id, "a thread's id"))
    if thread is None:
        raise not_found("thread", id)
    return thread


def _page(state: State, index: Table[bytes], agent: str, paging: Paging) -> Page[Thread]:
    rows = records.threads_in(state, index, from_did(agent), after=paging.after, limit=paging.limit)
    return paging.page(
        rows, lambda thread: thread_view(state, thread), lambda thread: thread.opened_by_receipt
    )


def _explain(service: Service, id: bytes) -> Explanation | None:
    state = service.ledger.state
    thread = state.get(records.THREADS, id)
    if thread is None:
        return None
    view, budget = thread_view(state, thread), state.policy.loop_prevention.turn_budget
    escalation = view.escalation
    related = [Related("trade", view.trade), Related("request", view.receipt)]
    related += [Related("delegated from", view.parent)] if view.parent else []
    related += [Related("delegated to", each) for each in view.delegations]
    if escalation:
        related += [Related("block", escalation.receipt), Related("case", escalation.case, escalation.state)]
    shown = facts(
        ("state", view.state),
        ("chain", " -> ".join(view.chain)),
        ("text", view.text),
        ("asked", f"{view.asked} {view.asset}"),
        ("offered", f"{view.offered} {view.asset}"),
        ("refunded", f"{view.refunded} {view.asset}"),
        ("turns", view.turn_count),
        ("without progress", None if thread.has_ended else f"{view.turns_without_progress} of {budget}"),
        ("escalated by", escalation and f"the {escalation.guard} guard"),
        ("decision", escalation and escalation.ruling and ruling_words(escalation.ruling)),
    )
    return Explanation(
        view.id, "thread", _summary(view), shown, tuple(related), to_json(view), thread.has_ended
    )


def _summary(thread: Thread) -> str:
    if thread.state is ThreadState.OPEN:
        return f"This refund request waits for {thread.waiting_for}."
    return reasons.ENDINGS.get(thread.state, reasons.ESCALATED).meaning


def _amend(service: Service, explanation: Explanation) -> Explanation:
    """A trade's open requests, and those that wait for an agent."""
    if explanation.kind == "trade":
        index, prefix, role = records.LIVE_BY_TRADE, bytes.fromhex(explanation.id), "open request"
    elif explanation.kind == "agent":
        index, prefix, role = records.INBOX, from_did(explanation.id), "inbox"
    else:
        return explanation
    threads = records.threads_in(service.ledger.state, index, prefix, limit=_MOST_RELATED)
    related = (Related(role, thread.id.hex(), thread.state) for thread in threads)
    return replace(explanation, related=(*explanation.related, *related))


DOMAIN = Domain(router, _explain, _amend)
