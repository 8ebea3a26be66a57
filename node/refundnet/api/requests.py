"""Routes for refund requests."""

from fastapi import APIRouter

from refundnet.api.parameters import Node, Paging, from_did, parse_id
from refundnet.api.problems import not_found
from refundnet.api.rendering import decimals_of, entry_id, event_view
from refundnet.views.deriving import derive
from refundnet.views.pages import Page
from refundnet.views.receipts import Event
from refundnet.views.threads import Escalation, EscalationCount, Grouping, Thread
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.requests import records, report
from refundnet_protocol.ledger.state import State, Table

router = APIRouter(prefix="/v1", tags=["threads"])


@router.get("/threads/{id}")
async def get_thread(service: Node, id: str) -> Thread:
    """A refund request, and where its conversation stands."""
    state = service.ledger.state
    return thread_view(state, _need_thread(state, id))


@router.get("/threads/{id}/history")
async def list_thread_history(service: Node, id: str, paging: Paging) -> Page[Event]:
    """A thread's turns, oldest first, with its blocks, its refunds and news of its delegations."""
    state = service.ledger.state
    entries = log.walk_history(state, _need_thread(state, id).id, after=paging.after)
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
    return derive(
        Thread,
        thread,
        decimals=decimals,
        note=action_of(opening).note,
        parent=thread.ancestors[-1].hex() if thread.ancestors else None,
        turns_without_progress=len(thread.stalled),
        escalation=_escalation_view(state, escalation, decimals) if escalation else None,
        receipt=opening.id,
        height=state.height,
    )


def _escalation_view(state: State, escalation: records.Escalation, decimals: int) -> Escalation:
    return derive(
        Escalation,
        escalation,
        decimals=decimals,
        guard=escalation.block.guard,
        receipt=entry_id(state, escalation.receipt),
    )


def _count_view(tally: report.Tally) -> EscalationCount:
    closed = tally.answered + tally.reassigned + tally.ended + tally.settled + tally.voided
    return derive(EscalationCount, tally, open=tally.escalations - closed)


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
