"""How a node stands, and the network that it belongs to."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ValidatorStatus:
    """What a node knows of one validator's node. A null means that it has no recent word.

    `newest_protocol_version` is the newest that its release supports. `clock_skew_ms` is above zero if its
    clock is ahead of this node's.
    """

    name: str
    newest_protocol_version: int | None
    clock_skew_ms: int | None


@dataclass(frozen=True)
class NodeStatus:
    """`ready` means caught up and, for a validator, signing; otherwise `not_ready` says why.

    `frontier` is each validator's highest committed round. `entry_count` is the length of the log.
    It and the times are 0 while a snapshot is being restored. `protocol_version` is the one in force, and
    `newest_protocol_version` the newest that this node's release supports.
    """

    ready: bool
    not_ready: str | None
    height: int
    epoch: int
    frontier: tuple[int, ...]
    network: str
    name: str
    node: str
    validator: int | None
    certified_height: int
    pruned_height: int
    snapshot_height: int
    clock_ms: int
    timestamp_ms: int
    entry_count: int
    dag: int
    round: int
    validator_count: int
    reachable: tuple[int, ...]
    needed: int
    peer_count: int
    pending_count: int
    version: str
    protocol_version: int = 1
    newest_protocol_version: int = 1
    validators: tuple[ValidatorStatus, ...] = ()
    clock_warning: str | None = None


@dataclass(frozen=True)
class Validator:
    """`index` is its place in blocks and vectors. The rest is as in a genesis file."""

    index: int
    name: str
    key: str
    address: str | None


@dataclass(frozen=True)
class Backing:
    """The tokens behind an asset's ledger money: their chain, their contract, and who holds them."""

    network: str
    token: str
    reserve: str
    min_redemption: str


@dataclass(frozen=True)
class Asset:
    """An asset, with its liquidity bound and the issuer of its ledger money, if it has them."""

    name: str
    decimals: int
    bound: str | None
    issuer: str | None
    backing: Backing | None = None
    loop_allowance: str = "0"


@dataclass(frozen=True)
class NetworkInfo:
    """The members and rules in force at `height`. `policy` is spelt as in a policy file."""

    network: str
    name: str
    height: int
    dag: int
    validators: tuple[Validator, ...]
    arbiters: tuple[str, ...]
    assets: tuple[Asset, ...]
    policy: dict[str, Any]
    protocol_version: int = 1
