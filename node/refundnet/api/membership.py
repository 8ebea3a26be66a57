"""Routes for changes of members and policy."""

from fastapi import APIRouter

from refundnet.api.network import validator_views
from refundnet.api.parameters import Node, from_did
from refundnet.api.rendering import did_or_none
from refundnet.views.membership import Admission, Charter, Proposal
from refundnet_protocol import genesis
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.membership import admission, changes
from refundnet_protocol.policy import policy_to_dict
from refundnet_protocol.upgrades import split_version

router = APIRouter(prefix="/v1", tags=["membership"])


@router.get("/charter")
async def get_charter(service: Node) -> Charter:
    """The validators and the policy in force, and the changes that wait for validators' votes."""
    state = service.ledger.state
    return Charter(
        number=state.charter.number,
        validators=validator_views(state.validators),
        policy=policy_to_dict(state.policy),
        needed=genesis.quorum_of(len(state.validators)),
        proposals=tuple(map(_proposal_view, changes.proposals(state))),
        protocol_version=state.charter.protocol_version,
    )


def _proposal_view(proposal: changes.Proposal) -> Proposal:
    change = proposal.change
    validators, version = split_version(change.validators) if change.validators else (None, None)
    return Proposal(
        id=change.id.hex(),
        validators=None if validators is None else validator_views(validators),
        policy=None if change.policy is None else policy_to_dict(change.policy),
        voters=tuple(map(to_did, proposal.voters)),
        protocol_version=version,
    )


@router.get("/agents/{agent}/admission")
async def get_admission(service: Node, agent: str) -> Admission:
    """Whether an agent can record trades, and who sponsors it."""
    state, key = service.ledger.state, from_did(agent)
    sponsor = sponsor_of(state, key)
    subgraph = next(
        (each.name for each in state.policy.named_subgraphs if sponsor and each.sponsor == sponsor), None
    )
    return Admission(
        agent=to_did(key),
        may_trade=admission.may_trade(state, (key,)),
        sponsor=did_or_none(sponsor),
        subgraph=subgraph,
        asked_to_join=did_or_none(state.get(admission.CONSENTS, key)),
    )
