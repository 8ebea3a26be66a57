"""What the ledger knows of an agent."""

from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.parameters import Node, Paging, from_did
from refundnet.api.problems import not_found
from refundnet.api.rendering import entry_id, receipt_view
from refundnet.api.subgraphs import subgraphs_of
from refundnet.views.deriving import derive
from refundnet.views.graph import Agent, Flag
from refundnet.views.pages import DEFAULT_PAGE_ITEMS, Page
from refundnet.views.receipts import Receipt
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import agents
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT
from refundnet_protocol.limits import MAX_KEY_BYTES

router = APIRouter(prefix="/v1", tags=["agents"])


@router.get("/agents/{agent}")
async def get_agent(service: Node, agent: str) -> Agent:
    """An agent's halts, flags and subgraphs."""
    return agent_view(service.ledger.state, from_did(agent))


@router.get("/agents/{agent}/flags")
async def list_flags(service: Node, agent: str, paging: Paging) -> Page[Flag]:
    """An agent's flags, oldest first."""
    state = service.ledger.state
    rows = agents.flags_of(state, from_did(agent), after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda flag: _flag_view(state, flag), lambda flag: flag.receipt)


@router.get("/agents/{agent}/receipt")
async def get_receipt_by_key(
    service: Node, agent: str, idempotency_key: Annotated[str, Query(min_length=1, max_length=MAX_KEY_BYTES)]
) -> Receipt:
    """The receipt that used up one of an agent's idempotency keys. A retryable refusal uses up none."""
    receipt = service.ledger.receipt_by_key(from_did(agent), idempotency_key)
    if receipt is None:
        raise not_found("receipt under the key", repr(idempotency_key))
    return receipt_view(service.ledger.state, receipt)


def agent_view(state: State, agent: bytes) -> Agent:
    record = agents.agent_record(state, agent)
    flags = agents.flags_of(state, agent, limit=DEFAULT_PAGE_ITEMS)
    return Agent(
        id=to_did(agent),
        height=state.height,
        halted=bool(record.halted_by),
        halted_by=tuple(case.hex() for case in record.halted_by),
        flagged=any(flag.cleared_by is None for flag in flags),
        flags=tuple(_flag_view(state, flag) for flag in flags),
        dependency_hash=record.dependency_hash.hex(),
        open_cases_started=record.open_cases_started,
        subgraphs=subgraphs_of(state, agent),
    )


def _flag_view(state: State, flag: agents.Flag) -> Flag:
    return derive(
        Flag, flag, flag=MALICIOUS_LOOP_ATTEMPT, receipt=entry_id(state, flag.receipt), sequence=flag.receipt
    )
