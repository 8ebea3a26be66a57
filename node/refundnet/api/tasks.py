"""Routes for what waits for an agent, and for waiting until that may have changed."""

from typing import Annotated

import trio
from fastapi import APIRouter, Query

from refundnet.api.parameters import MAX_NUMBER, Node, PageRequest, Paging, Wait, from_did
from refundnet.api.task_sources import SOURCES
from refundnet.server.places import stepping_aside
from refundnet.views.pages import Page
from refundnet.views.tasks import News, Task, TaskKind
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.audience import concerns_depositor
from refundnet_protocol.ledger.membership.changes import POLICY_CHANGED
from refundnet_protocol.ledger.records import STAKES
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["agents"])

# Listing an agent's tasks again is cheaper than reading more entries than this.
_MOST_ENTRIES = 1024
# Many agents wait at once, and none of them should read the log after every commit of a busy network.
_PAUSE_S = 0.1
_FOR_EVERYBODY = POLICY_CHANGED.name


@router.get("/agents/{agent}/tasks")
async def list_tasks(
    service: Node,
    agent: str,
    paging: Paging,
    kind: Annotated[str, Query(description="Only these kinds, such as `debt,claim`.")] = "",
) -> Page[Task]:
    """All that waits for an agent, with deadlines. A page may be short or empty and still have a `next`."""
    kinds = frozenset(filter(None, kind.split(",")))
    if unknown := sorted(kinds - set(TaskKind)):
        raise Malformed(f"kind: a task's kind is one of {', '.join(TaskKind)}, not {unknown[0][:40]!r}")
    return task_page(service.ledger.state, from_did(agent), paging, kinds or frozenset(TaskKind))


def task_page(state: State, agent: bytes, paging: PageRequest, kinds: frozenset[str]) -> Page[Task]:
    """`limit` counts the rows that are read, so that a page's work is bounded even if it shows no task."""
    cursor, rows_left = paging.after_key or b"\0", paging.limit
    after, tasks = cursor[1:] or None, list[Task]()
    for place, source in enumerate(SOURCES):
        if place < cursor[0]:
            continue
        rows = source.rows(state, agent, after, rows_left) if kinds.intersection(source.kinds) else ()
        found = (source.task(state, agent, key, value) for key, value in rows)
        tasks += [task for task in found if task and task.kind in kinds]
        after, rows_left = None, rows_left - len(rows)
        if not rows_left:
            return Page(tuple(tasks), (bytes([place]) + rows[-1][0]).hex())
    return Page(tuple(tasks))


@router.get("/agents/{agent}/news")
async def wait_for_news(
    service: Node,
    agent: str,
    after: Annotated[
        int | None, Query(ge=-1, le=MAX_NUMBER, description="The `sequence` of the last answer.")
    ] = None,
    wait: Wait = 0,
) -> News:
    """A long poll that ends once the agent's tasks may have changed. With no `after`, it ends at once."""
    key, end_s = from_did(agent), trio.current_time() + wait
    while True:
        state = service.ledger.state
        news, height = news_of(state, key, after), state.height
        if news.kinds or news.missed or service.stopping or trio.current_time() >= end_s:
            return news
        after = news.sequence
        async with stepping_aside():
            await trio.sleep(min(_PAUSE_S, wait))
            await service.wait_for_entries(height, end_s - trio.current_time())


def news_of(state: State, agent: bytes, after: int | None) -> News:
    last = state.log_length - 1
    if after is None or not 0 <= last - after <= _MOST_ENTRIES:
        return News(last, missed=True)
    # An entry does not list an escrow's depositors, so only their own reading has to decode every one.
    may_be_depositor = bool(state.scan(STAKES, agent, limit=1))
    kinds = set()
    for _, encoded in state.scan(log.LOG, after=ordered(after) if after >= 0 else None, limit=_MOST_ENTRIES):
        if may_be_depositor or agent in encoded or _FOR_EVERYBODY.encode() in encoded:
            entry = log.load_entry(encoded)
            if _concerns(state, entry, agent):
                kinds.add(entry.kind)
    return News(last, tuple(sorted(kinds)))


def _concerns(state: State, entry: log.Entry, agent: bytes) -> bool:
    if isinstance(entry, log.Receipt):
        # A refusal changes no task, and an agent that woke for its own would never rest.
        if not entry.reason.accepted:
            return False
        if entry.signer == agent:
            return True
    return agent in entry.audience or entry.kind == _FOR_EVERYBODY or concerns_depositor(state, entry, agent)
