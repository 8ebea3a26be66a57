"""Routes for the names that agents publish."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from refundnet.api.parameters import Node, Paging, StrictBody, from_did
from refundnet.api.rendering import did_or_none
from refundnet.views.names import MAX_NAMES_ASKED, Name, label_of
from refundnet.views.pages import Page
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.membership import names
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["agents"])


class NamesAsked(StrictBody):
    agents: list[str] = Field(max_length=MAX_NAMES_ASKED)


@router.get("/agents/{agent}/name")
async def get_name(service: Node, agent: str) -> Name:
    """An agent's published name and address, its sponsor, and the label to show for it."""
    return name_view(service.ledger.state, from_did(agent))


@router.post("/names")
async def look_up_names(service: Node, body: NamesAsked) -> Page[Name]:
    """The same for up to 1,000 agents, in the order asked."""
    state = service.ledger.state
    return Page(tuple(name_view(state, from_did(agent)) for agent in body.agents))


@router.get("/names")
async def search_names(
    service: Node,
    paging: Paging,
    search: Annotated[str, Query(min_length=1, max_length=names.MAX_NAME_BYTES)],
) -> Page[Name]:
    """The agents whose name or short id starts with this text, in any ASCII case. Many can share a name."""
    state = service.ledger.state
    rows = names.search(state, search, after=paging.after_key, limit=paging.limit)
    return paging.page(rows, lambda row: name_view(state, row[1]), lambda row: row[0])


def name_view(state: State, agent: bytes) -> Name:
    def subgraph_of(sponsor: bytes | None) -> str | None:
        return next(
            (each.name for each in state.policy.named_subgraphs if sponsor and each.sponsor == sponsor), None
        )

    did, sponsor = to_did(agent), sponsor_of(state, agent)
    published = state.get(names.NAMES, agent) or names.SetName("")
    sponsor_name, sponsors = subgraph_of(sponsor), subgraph_of(agent)
    return Name(
        agent=did,
        name=published.name,
        address=published.address,
        sponsor=did_or_none(sponsor),
        sponsor_name=sponsor_name,
        sponsors=sponsors,
        short_id=names.short_id(did),
        label=label_of(did, published.name, sponsor_name, sponsors),
    )
