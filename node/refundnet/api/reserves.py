"""Routes for the supply of ledger money, and the addresses that deposit tokens for it."""

from typing import Annotated

from fastapi import APIRouter, Query

from refundnet.api.parameters import Node
from refundnet.api.problems import not_found
from refundnet.api.rendering import amount_of, decimals_of
from refundnet.views.deriving import derive
from refundnet.views.reserves import SendingAddress, Supply
from refundnet_protocol.backing import read_address
from refundnet_protocol.ledger import money, reserves

router = APIRouter(prefix="/v1", tags=["escrow"])

# An asset's name may hold a slash, so it is no part of a path.
_Asset = Annotated[str, Query(description="An asset's name.")]


@router.get("/supply")
async def get_supply(service: Node, asset: _Asset) -> Supply:
    """How much of an asset's ledger money there is."""
    state = service.ledger.state
    if state.policy.asset(asset) is None:
        raise not_found("asset", asset)
    supply, totals = money.supply(state, asset), reserves.totals(state, asset)
    return derive(
        Supply,
        totals,
        decimals=decimals_of(state, asset),
        asset=asset,
        supply=amount_of(state, supply, asset),
        issued=amount_of(state, supply + totals.redeemed, asset),
        height=state.height,
    )


@router.get("/addresses/{address}")
async def get_sending_address(service: Node, address: str, asset: _Asset) -> SendingAddress:
    """Who gets the money for the tokens that an address deposits."""
    state, address = service.ledger.state, read_address(address)
    if state.policy.backing(asset) is None:
        raise not_found("backed asset", asset)
    known = reserves.sender(state, asset, address)
    return derive(
        SendingAddress,
        known,
        decimals=decimals_of(state, asset),
        asset=asset,
        address=address,
        height=state.height,
    )
