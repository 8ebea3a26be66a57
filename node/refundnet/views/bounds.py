"""Where an agent stands against its bounds and its loop allowance, and its requests for more."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AssetBounds:
    """One agent in one asset.

    `bound` is its own if `source` names who gave it (policy, sponsor or ruling), and otherwise the asset's.
    `used` is the volume that counts against it. Both are null if there is neither. `requested` is what it
    has asked of its sponsor, while that waits for an answer.
    """

    asset: str
    bound: str | None
    source: str | None
    used: str | None
    sponsors_bound: str | None
    sponsors_used: str | None
    requested: str | None
    loop_allowance: str
    loop_allowance_left: str


@dataclass(frozen=True)
class Bounds:
    """An agent's standing in each of the network's assets."""

    agent: str
    height: int
    assets: tuple[AssetBounds, ...]


@dataclass(frozen=True)
class BoundRequest:
    """An agent's request to its sponsor for a bound of `amount`, beside what it has `sent` in the window."""

    agent: str
    asset: str
    amount: str
    note: str
    receipt: str
    sent: str
