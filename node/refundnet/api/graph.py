"""The live refund graph, whole or around one agent."""

from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.parameters import Node, Paging, from_did
from refundnet.api.rendering import decimals_of, entry_id
from refundnet.views.deriving import derive
from refundnet.views.graph import MAX_DEPTH, Edge, Neighbourhood
from refundnet.views.pages import DEFAULT_PAGE_ITEMS, MAX_PAGE_ITEMS, Page
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.agents import is_halted
from refundnet_protocol.ledger.graph import reading
from refundnet_protocol.ledger.graph.edge import Edge as LedgerEdge
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["graph"])


@router.get("/graph")
async def list_edges(service: Node, paging: Paging) -> Page[Edge]:
    """Every live edge, oldest first: held refunds, and approved ones inside the cycle window."""
    state = service.ledger.state
    rows = reading.live_edges(state, after=paging.after, limit=paging.limit)
    return paging.page(rows, lambda edge: _edge_view(state, edge), lambda edge: edge.sequence)


@router.get("/graph/{agent}")
async def get_neighbourhood(
    service: Node,
    agent: str,
    depth: Annotated[int, Query(ge=1, le=MAX_DEPTH, description="How many steps from the agent.")] = 2,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS, description="The most edges.")] = DEFAULT_PAGE_ITEMS,
) -> Neighbourhood:
    """The live edges near an agent. Where the limit cuts it short, the nearest are kept."""
    state = service.ledger.state
    found = _edges_near(state, from_did(agent), depth, limit + 1)
    edges = tuple(_edge_view(state, edge) for edge in sorted(found[:limit]))
    return Neighbourhood(agent, depth, state.height, edges, truncated=len(found) > limit)


def _edges_near(state: State, centre: bytes, depth: int, limit: int) -> list[LedgerEdge]:
    found: dict[int, LedgerEdge] = {}
    steps, queue = {centre: 0}, [centre]
    for agent in queue:
        if steps[agent] == depth or len(found) >= limit:
            break
        for edge in reading.edges_of(state, agent, limit=limit):
            found.setdefault(edge.sequence, edge)
            for end in (edge.sender, edge.receiver):
                if end is not None and end not in steps:
                    steps[end] = steps[agent] + 1
                    queue.append(end)
    return list(found.values())[:limit]


def _edge_view(state: State, edge: LedgerEdge) -> Edge:
    return derive(
        Edge,
        edge,
        decimals=decimals_of(state, edge.asset),
        source=entry_id(state, edge.sequence),
        excused=reading.is_excused(state, edge.sequence),
        halted=tuple(to_did(end) for end in (edge.sender, edge.receiver) if end and is_halted(state, end)),
    )
