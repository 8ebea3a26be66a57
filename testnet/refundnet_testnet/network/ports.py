"""Free ports that stay free.

Port 0 would give a number that any outgoing connection may take while its node is down. So a network claims
a block below the range that systems hand out. It listens on the block's first port while it starts, which
only one claimant can, and from then on its relay's control port shows that the block is in use.
"""

import random
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from refundnet_testnet.errors import NetworkError

LOOPBACK = "127.0.0.1"
MAX_NODES = 20
_BLOCK_STARTS = range(10_000, 32_500, 500)


class Ports(NamedTuple):
    first: int

    @property
    def control(self) -> int:
        return self.first + 1

    def api(self, node: int) -> int:
        return self.first + 20 + node

    def p2p(self, node: int) -> int:
        return self.first + 40 + node

    def link(self, dialler: int, target: int) -> int:
        return self.first + 100 + MAX_NODES * dialler + target


@contextmanager
def claim_ports(nodes: int) -> Iterator[Ports]:
    """A free block, which no other network can claim before this ends."""
    # It is chosen at random, so that a client of a network that has just ended is unlikely to reach the next.
    for first in random.SystemRandom().sample(_BLOCK_STARTS, len(_BLOCK_STARTS)):
        ports = Ports(first)
        claim = _listen(first)
        if claim is not None:
            with closing(claim):
                if all(map(_is_free, _used(ports, range(nodes)))):
                    yield ports
                    return
    raise NetworkError(
        f"no block of ports is free from {_BLOCK_STARTS.start} to {_BLOCK_STARTS.stop}; take a testnet down"
    )


def _used(ports: Ports, nodes: range) -> list[int]:
    links = [ports.link(dialler, target) for dialler in nodes for target in nodes if dialler != target]
    return [ports.control, *map(ports.api, nodes), *map(ports.p2p, nodes), *links]


def _listen(port: int) -> socket.socket | None:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError:
        return None


def _is_free(port: int) -> bool:
    listener = _listen(port)
    if listener is not None:
        listener.close()
    return listener is not None
