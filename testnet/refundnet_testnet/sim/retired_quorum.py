"""Somebody has got the keys of the genesis's validators, who have retired, and signs another history."""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.handovers import Succession, read_handovers
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.gossip import serving
from refundnet_protocol.gossip.messages import (
    FetchRounds,
    Message,
    Request,
    Summary,
    decode_message,
    encode_message,
)
from refundnet_protocol.gossip.peers import Allowance
from refundnet_protocol.replica import Output
from refundnet_protocol.snapshots.manifest import read_snapshot
from refundnet_protocol.store import MemoryStore, Store
from refundnet_testnet.sim.clock import Clock
from refundnet_testnet.sim.cluster import Cluster, node_key
from refundnet_testnet.sim.machine import Machine

FORGER = node_key(999).public
_FORGING_MS = 600_000


def forge_history(genesis: Genesis, height: int) -> MemoryStore:
    """The store of a network with the same keys, which has gone its own way up to about this height."""
    cluster = Cluster(genesis)
    for machine in cluster.machines:
        machine.skew_ms = 777
    cluster.start()
    store = cluster.machines[0].disk.store
    cluster.clock.run_until(lambda: archive.certified_height(store) >= height, _FORGING_MS)
    return store


def only_handovers(genesis: Genesis, store: Store) -> MemoryStore:
    """What a node that repairs itself starts from."""
    succession, kept = Succession(genesis), MemoryStore()
    for handover in read_handovers(store):
        succession.extend(handover)
    kept.apply(succession.take_writes())
    return kept


class Forger:
    """A peer of one machine that offers the false history in every form, and answers before anybody else."""

    def __init__(self, clock: Clock, genesis: Genesis, false: MemoryStore, victim: Machine) -> None:
        self._clock = clock
        self._false = false
        self._victim = victim
        self._zeros = (0,) * len(genesis.validators)
        victim.observers.append(self._answer)

    def visit(self, *, pruned: bool) -> None:
        """If it claims to have `pruned`, it is asked for its snapshot and not for its commits."""
        snapshot, height = read_snapshot(self._false), archive.certified_height(self._false)
        self._victim.peer_connected(FORGER)
        self._say(Summary(0, 0, snapshot.height if snapshot and pruned else 0, height, self._zeros, ()))
        self._serve(FetchRounds(0, self._zeros))

    def leave(self) -> None:
        self._victim.observers.remove(self._answer)
        self._victim.peer_gone(FORGER)

    def _answer(self, machine: Machine, output: Output) -> None:
        for peer, frame in output.sends:
            if peer == FORGER and isinstance(request := decode_message(frame), Request):
                self._clock.after(0, self._serve, request)

    def _serve(self, request: Request) -> None:
        if answer := serving.answer(self._false, request, Allowance()):
            self._say(answer)

    def _say(self, message: Message) -> None:
        self._victim.receive(FORGER, encode_message(message))
