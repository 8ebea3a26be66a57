"""Validators' standing votes, and the agents that sponsors have admitted."""

from typing import Annotated, NamedTuple

from refundnet_protocol.genesis import Validator
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.state import Table
from refundnet_protocol.limits import MAX_VALIDATORS
from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import Agent, Size, codec


class Change(NamedTuple):
    """The whole of what is to replace the validators, the policy or both. None leaves that part as it is."""

    # The charter that it changes: a vote cannot outlive what its signer was looking at.
    charter: int
    validators: Annotated[tuple[Validator, ...], Size(1, MAX_VALIDATORS)] | None
    policy: Policy | None

    @property
    def id(self) -> bytes:
        return digest(b"change/1", codec(Change).encode(self))


class Admission(NamedTuple):
    sponsor: Agent
    # A dismissed agent makes no new trades. Its refunds still count in its sponsor's subgraph.
    dismissed: bool = False


# By validator: each has one standing vote, so a liar cannot fill the table.
VOTES = Table("change_votes", Change)
# By agent.
ADMISSIONS = Table("admissions", Admission, cached=True)


def asset_subject(name: str) -> bytes:
    """Its history is the one vote that added the asset, by which an evidence pack proves its decimals."""
    return digest(b"asset/1", name.encode())
