"""A network of simulated machines. Validators come first, in the order of the genesis."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from random import Random

from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.policy import Policy
from refundnet_protocol.versions import NEWEST_VERSION
from refundnet_testnet.sim.clock import Clock
from refundnet_testnet.sim.machine import Machine
from refundnet_testnet.sim.network import Network, Pair


def node_key(index: int) -> SigningKey:
    return SigningKey(digest(b"simulated-node/1", index.to_bytes(2)))


def validator_at(index: int) -> Validator:
    return Validator(f"validator-{index}", node_key(index).public)


def make_genesis(validators: int, policy: Policy, version: int = NEWEST_VERSION) -> Genesis:
    return Genesis(
        "simulation", tuple(map(validator_at, range(validators))), policy, protocol_version=version
    )


class Cluster:
    def __init__(
        self,
        genesis: Genesis,
        followers: int = 0,
        edges: Iterable[Pair] | None = None,
        latency_ms: tuple[int, int] = (2, 10),
        seed: int = 0,
    ) -> None:
        """Without `edges`, every node dials every other."""
        self.genesis = genesis
        self.clock = Clock()
        self._random = Random(f"cluster {seed}")
        self.network = Network(self.clock, self._random, latency_ms)
        self.machines = self.network.machines
        size = len(genesis.validators) + followers
        for index in range(size):
            self.add_machine(node_key(index))
        for first, second in combinations(range(size), 2) if edges is None else edges:
            self.network.join(first, second)

    def add_machine(self, key: SigningKey) -> Machine:
        return Machine(self.genesis, key, self.clock, self.network, self._random)

    def start(self) -> None:
        for machine in self.machines:
            machine.start()

    def furthest_ledger(self) -> Ledger | None:
        replicas = (each.replica for each in self.machines if each.answers and each.conduct.honest)
        return max((each.ledger for each in replicas if each), key=lambda ledger: ledger.height, default=None)

    def change_sides(self, node: int, key: bytes) -> None:
        """Make a node dial this key afresh. If two machines have it, either may answer."""
        peer = self.machines[node]
        if channel := peer.channels.get(key):
            self.network.hang_up(peer, channel.receiver)
            self.network.redial(peer)

    def partition(self, first: Sequence[int], second: Sequence[int]) -> None:
        for pair in product(first, second):
            self.network.cut(*pair)

    def heal(self, first: Sequence[int], second: Sequence[int]) -> None:
        for pair in product(first, second):
            self.network.repair(*pair)
