"""An agent's own bounds and loop allowances, and the requests that wait for a sponsor."""

from fastapi import APIRouter

from refundnet.api.parameters import Node, Paging, from_did
from refundnet.api.rendering import amount_of, decimals_of, entry_id
from refundnet.views.bounds import AssetBounds, BoundRequest, Bounds
from refundnet.views.deriving import derive
from refundnet.views.pages import Page
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.graph import own_bounds
from refundnet_protocol.ledger.membership import grants
from refundnet_protocol.ledger.refunds.allowance import allowance_of
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["agents"])


@router.get("/agents/{agent}/bounds")
async def get_bounds(service: Node, agent: str) -> Bounds:
    """In each asset: an agent's bound, its sponsor's and its loop allowance, and how much of each is used."""
    state, key = service.ledger.state, from_did(agent)
    assets = tuple(asset_bounds(state, key, asset.name) for asset in state.policy.assets)
    return Bounds(agent=to_did(key), height=state.height, assets=assets)


@router.get("/agents/{agent}/bound-requests")
async def list_bound_requests(service: Node, agent: str, paging: Paging) -> Page[BoundRequest]:
    """The requests for a bound that wait for this sponsor's answer."""
    state = service.ledger.state
    rows = state.scan(grants.BOUND_REQUESTS, from_did(agent), after=paging.after_key, limit=paging.limit)
    return paging.page(rows, lambda row: _request_view(state, row[1]), lambda row: row[0])


def asset_bounds(state: State, agent: bytes, asset: str) -> AssetBounds:
    def shown(units: int | None) -> str | None:
        return None if units is None else amount_of(state, units, asset)

    volumes, flows = state.graph.volumes.get(asset), state.graph.flows.get(asset)
    bound = volumes.bound_of(agent) if volumes else None
    sponsor = sponsor_of(state, agent)
    sponsored = volumes.named_subgraphs.by_sponsor.get(sponsor) if volumes and sponsor else None
    request = state.get(grants.BOUND_REQUESTS, sponsor + agent + asset.encode()) if sponsor else None
    sources = own_bounds.sources(state, agent, asset)._asdict() if volumes else {}
    allowance, charged = allowance_of(state, agent, asset), flows.of(agent).charged if flows else 0
    return AssetBounds(
        asset=asset,
        bound=shown(bound),
        source=next((source for source, given in sources.items() if given == bound), None),
        used=shown(volumes.subgraph(agent).volume if volumes and bound else None),
        sponsors_bound=shown(sponsored.bound if sponsored else None),
        sponsors_used=shown(volumes.named_volumes[sponsored.name] if volumes and sponsored else None),
        requested=shown(request.amount if request else None),
        loop_allowance=amount_of(state, allowance, asset),
        loop_allowance_left=amount_of(state, max(0, allowance - charged), asset),
    )


def _request_view(state: State, request: grants.BoundRequest) -> BoundRequest:
    volumes = state.graph.volumes.get(request.asset)
    return derive(
        BoundRequest,
        request,
        decimals=decimals_of(state, request.asset),
        receipt=entry_id(state, request.receipt),
        sent=amount_of(state, volumes.sent_by(request.agent) if volumes else 0, request.asset),
    )
