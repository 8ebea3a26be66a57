"""Routes for arbiters' records."""

from fastapi import APIRouter

from refundnet.api.parameters import Node, from_did
from refundnet.api.problems import not_found
from refundnet.views.cases import ArbiterRecord
from refundnet.views.deriving import derive
from refundnet.views.pages import Page
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.cases import arbiters, sealed
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["cases"])


@router.get("/arbiters")
async def list_arbiters(service: Node) -> Page[ArbiterRecord]:
    """The record of each arbiter in the policy, on one page."""
    state = service.ledger.state
    return Page(tuple(arbiter_view(state, each) for each in state.policy.arbiters), None)


@router.get("/arbiters/{agent}")
async def get_arbiter(service: Node, agent: str) -> ArbiterRecord:
    """The record of an agent that is an arbiter, or has been drawn as one."""
    record = arbiter_view(service.ledger.state, from_did(agent))
    if not (record.listed or record.drawn):
        raise not_found("arbiter", agent)
    return record


def arbiter_view(state: State, agent: bytes) -> ArbiterRecord:
    record, key = arbiters.record_of(state, agent), state.get(sealed.ENCRYPTION_KEYS, agent)
    return derive(
        ArbiterRecord,
        record,
        arbiter=to_did(agent),
        listed=agent in state.policy.arbiters,
        mean_time_to_vote_ms=record.voting_ms // record.votes if record.votes else None,
        lately_silent=arbiters.is_lately_silent(state, agent),
        encryption_key=key.hex() if key else None,
    )
