"""The JSON shapes of changes of members and policy."""

from dataclasses import dataclass
from typing import Any

from refundnet.views.network import Validator


@dataclass(frozen=True)
class Proposal:
    """A change with standing votes. `validators` and `policy` are whole, and null if they are to stay."""

    id: str
    validators: tuple[Validator, ...] | None
    policy: dict[str, Any] | None
    voters: tuple[str, ...]
    protocol_version: int | None = None


@dataclass(frozen=True)
class Charter:
    """What governs now, and the changes to it that wait for votes. `number` counts the changes so far."""

    number: int
    validators: tuple[Validator, ...]
    policy: dict[str, Any]
    needed: int
    proposals: tuple[Proposal, ...]
    protocol_version: int = 1


@dataclass(frozen=True)
class Admission:
    """Whether an agent can record trades. On an open network all can, with a sponsor or without.

    `asked_to_join` is the sponsor that has its consent, and has not yet admitted it.
    """

    agent: str
    may_trade: bool
    sponsor: str | None
    subgraph: str | None
    asked_to_join: str | None = None
