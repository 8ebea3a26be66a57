"""How much of each liquidity bound is in use."""

from collections.abc import Collection, Iterator
from heapq import heapify, heappop, nsmallest
from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.parameters import Node, Paging
from refundnet.api.rendering import amount_of
from refundnet.views.graph import MAX_LISTED_MEMBERS, Subgraph
from refundnet.views.pages import Page
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.agents import agent_record
from refundnet_protocol.ledger.graph.named import Named
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["graph"])

# A cursor is the asset's name, one of these, and the subgraph's name or its lowest member.
_NAMED, _LINKED = b"\0\0", b"\0\1"


@router.get("/subgraphs")
async def list_subgraphs(
    service: Node,
    paging: Paging,
    asset: Annotated[str | None, Query(description="Only this asset's.")] = None,
) -> Page[Subgraph]:
    """For each asset with a bound: its named subgraphs, then the linked and own ones that have volume."""
    rows = _subgraphs_after(service.ledger.state, asset, paging.after_key or b"")
    return paging.page(rows, lambda row: row[1], lambda row: row[0])


def subgraphs_of(state: State, agent: bytes) -> tuple[Subgraph, ...]:
    found = []
    for asset, volumes in sorted(state.graph.volumes.items()):
        linked = volumes.subgraph(agent)
        if (bound := volumes.bound_of(agent)) and (linked.volume or agent in volumes.own):
            found.append(_view(state, asset, None, linked.members, linked.volume, bound))
        found += [_named_view(state, asset, named) for named in volumes.named_of(agent)]
    return tuple(found)


def named_subgraphs(state: State, asset: str, name: str) -> tuple[Subgraph, ...]:
    """The one of that name, unless the policy has dropped it."""
    volumes = state.graph.volumes.get(asset)
    return tuple(
        _named_view(state, asset, each) for each in (volumes.named if volumes else ()) if each.name == name
    )


def _subgraphs_after(state: State, only: str | None, after: bytes) -> Iterator[tuple[bytes, Subgraph]]:
    for asset, volumes in sorted(state.graph.volumes.items()):
        if only not in (None, asset):
            continue
        for named in sorted(volumes.named, key=lambda each: each.name):
            if (place := asset.encode() + _NAMED + named.name.encode()) > after:
                yield place, _named_view(state, asset, named)
        prefix = asset.encode() + _LINKED
        if (volumes.bound is None and not volumes.own) or after[: len(prefix)] > prefix:
            continue
        last = after.removeprefix(prefix) if after.startswith(prefix) else b""
        # A page needs only the first few in order.
        agents = [agent for agent in volumes.agents() if agent > last]
        heapify(agents)
        met: set[bytes] = set()
        while agents:
            if (agent := heappop(agents)) not in met:
                members, volume = volumes.subgraph(agent)
                met |= members
                if agent == min(members) and volume and (bound := volumes.bound_of(agent)):
                    yield prefix + agent, _view(state, asset, None, members, volume, bound)


def _named_view(state: State, asset: str, named: Named) -> Subgraph:
    volume = state.graph.volumes[asset].named_volumes[named.name]
    return _view(state, asset, named.name, named.members, volume, named.bound)


def _view(
    state: State, asset: str, name: str | None, members: Collection[bytes], volume: int, bound: int
) -> Subgraph:
    halts = {each: agent_record(state, each).halted_by for each in nsmallest(MAX_LISTED_MEMBERS, members)}
    return Subgraph(
        asset=asset,
        name=name,
        members=tuple(map(to_did, halts)),
        member_count=len(members),
        volume=amount_of(state, volume, asset),
        bound=amount_of(state, bound, asset),
        halted=tuple(to_did(each) for each, cases in halts.items() if cases),
        cases=tuple(sorted({case.hex() for cases in halts.values() for case in cases})),
        height=state.height,
        own=name is None and next(iter(members)) in state.graph.volumes[asset].own,
    )
