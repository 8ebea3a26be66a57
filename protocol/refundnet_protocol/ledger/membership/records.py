"""A change of validators or policy, and the validators' standing votes."""

from typing import Annotated, NamedTuple

from refundnet_protocol.genesis import Validator
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.state import Table
from refundnet_protocol.limits import MAX_VALIDATORS
from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import Size, codec


class Change(NamedTuple):
    """The whole of what is to replace the validators, the policy or both. None leaves that part as it is."""

    # The charter that it changes: a vote cannot outlive what its signer was looking at.
    charter: int
    validators: Annotated[tuple[Validator, ...], Size(1, MAX_VALIDATORS)] | None
    policy: Policy | None

    @property
    def id(self) -> bytes:
        return digest(b"change/1", codec(Change).encode(self))


# By validator: each has one standing vote, so a liar cannot fill the table.
VOTES = Table("change_votes", Change)


def asset_subject(name: str) -> bytes:
    """Its history is the one vote that added the asset, by which an evidence pack proves its decimals."""
    return digest(b"asset/1", name.encode())
