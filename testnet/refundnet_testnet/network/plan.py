"""What a caller may choose about a network before it starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.harm import LIBFAKETIME
from refundnet_testnet.network.ports import MAX_NODES


@dataclass(frozen=True)
class Plan:
    validators: int = 4
    followers: int = 0
    policy: Mapping[str, Any] | Path = field(default_factory=dict)
    """What differs from the default policy, as a policy file holds it, or such a file."""
    bound: str | None = None
    """The liquidity bound of `credit`. It wins over one in `policy`."""
    docker: bool = False
    direct: bool = False
    """Nodes dial one another and not the relay. It saves a hop, and no link can be cut or slowed."""
    links: Sequence[tuple[int, int]] | None = None
    """The only pairs of nodes that connect. None is every pair."""
    spares: int = 0
    """More followers, last in the list, that stay stopped until they are started."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For every node's node.toml."""
    node_settings: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    """For single nodes, over `settings`."""
    protocol_version: int = NEWEST_VERSION
    """The version at which the network is founded."""
    own_clocks: bool = False
    """Each node's clock can be set with `Network.set_clock`. It needs libfaketime."""

    def __post_init__(self) -> None:
        if self.validators < 1 or min(self.followers, self.spares) < 0 or self.size > MAX_NODES:
            raise NetworkError(
                f"{self.validators} validators and {self.size - self.validators} others make no testnet: "
                f"it has 1 validator or more, and at most {MAX_NODES} nodes"
            )
        if not OLDEST_VERSION <= self.protocol_version <= NEWEST_VERSION:
            raise NetworkError(
                f"this release has protocol versions {OLDEST_VERSION} to {NEWEST_VERSION}, "
                f"not {self.protocol_version}"
            )
        if self.own_clocks and LIBFAKETIME is None:
            raise NetworkError("nodes can have clocks of their own only with libfaketime; install it")
        for one, other in self.links or ():
            if one == other or not (0 <= one < self.size and 0 <= other < self.size):
                raise NetworkError(
                    f"the link ({one}, {other}) must join two of the nodes 0 to {self.size - 1}"
                )

    @property
    def size(self) -> int:
        return self.validators + self.followers + self.spares

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        links = combinations(range(self.size), 2) if self.links is None else self.links
        return tuple(sorted({(min(link), max(link)) for link in links}))
