"""Invariants that need a look inside the nodes, which only the simulator has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip.pool import LOCAL
from refundnet_protocol.ledger.log import encode_entry
from refundnet_protocol.ledger.machine import Standing
from refundnet_protocol.proofs import build_proof, verify_proof
from refundnet_protocol.replica import Output, Replica
from refundnet_protocol.replica.audit import is_state
from refundnet_protocol.replica.parts import Parts
from refundnet_testnet.checks import History, Violation
from refundnet_testnet.sim.machine import Machine
from refundnet_testnet.sim.retired_quorum import FORGER

# Two nodes learn of each other within a few rounds, but one that is behind signs many rounds at once.
MAX_DOUBLED_ROUNDS = 16


def inspect_output(machine: Machine, output: Output, history: History) -> Iterator[Violation]:
    """What one step of an honest machine must never do."""
    has_switched = machine.replica and machine.replica.required_version > history.genesis.protocol_version
    for peer, reason in output.drops:
        is_outdated = has_switched and reason.startswith("no common protocol version")
        if peer not in history.liars and peer != FORGER and not is_outdated:
            yield Violation("honest_peers_stay", f"{machine} dropped an honest peer: {reason}")
    for event in output.events:
        if event.name == "own_block_not_in_log" and machine.key.public not in history.lost_logs:
            round = event.details["round"]
            yield Violation(
                "stored_before_sent", f"{machine} sent its block of round {round}, and did not keep it"
            )
    if machine.replica is None:
        return
    parts = machine.replica.parts
    for record, _ in output.executed:
        if parts.succession.committee(record.commit.dag).version > machine.newest_version:
            yield Violation("stops_at_the_switch", f"{machine} ran height {record.height} on an old release")
    if parts.committee.version > machine.newest_version and "upgrade" not in _not_ready(machine):
        yield Violation("stops_at_the_switch", f"{machine} does not say that it needs an upgrade")


def _not_ready(machine: Machine) -> str:
    status = machine.status
    return (status.not_ready if status else None) or ""


class PendingWatch:
    """Checks that a new DAG, a new version or a snapshot loses no operation that an agent gave a node.

    Agents send an operation again when a node has lost it, so the history alone would not show that.
    """

    def __init__(self) -> None:
        self._last: dict[int, tuple[Replica, Parts]] = {}

    def inspect(self, machine: Machine) -> Iterator[Violation]:
        """Call it after each step of an honest machine."""
        if (replica := machine.replica) is None:
            return
        parts = replica.parts
        old_replica, old = self._last.get(machine.index, (replica, parts))
        self._last[machine.index] = replica, parts
        # A restart does lose them, and a ledger that is being restored cannot be read.
        if old is parts or old_replica is not replica or replica.restoring:
            return
        for id, entry in old.pool.entries.items():
            is_gone = entry.source == LOCAL and id not in parts.pool.entries
            if is_gone and replica.ledger.standing(entry.operation) in (Standing.READY, Standing.EARLY):
                yield Violation(
                    "pending_survives", f"{machine} lost {id.hex()[:12]} in DAG {parts.committee.dag}"
                )


def inspect_stores(machines: Sequence[Machine], history: History, random: Random) -> Iterator[Violation]:
    """Honest machines at one height hold the same rows, however each got there, and can prove them."""
    first = _state_of(machines[0])
    entries = list(history.entries())
    for machine in machines:
        state = _state_of(machine)
        if unlike := sorted(table for table in first | state if first.get(table) != state.get(table)):
            yield Violation("same_state", f"{machine} and {machines[0]} differ in {', '.join(unlike)}")
        assert machine.replica is not None
        certified_height = machine.replica.parts.certifier.certified_height
        if certified := [entry for entry in entries if entry.height <= certified_height]:
            entry = random.choice(certified)
            proof = build_proof(history.genesis, machine.disk.store, [entry.sequence])
            try:
                if proof is None:
                    raise Malformed("there is none, though its height is certified")
                verify_proof(history.genesis, [encode_entry(entry)], proof)
            except Malformed as error:
                yield Violation("provable", f"{machine}'s proof of entry {entry.sequence}: {error}")


def inspect_doubled_keys(doubled: set[bytes], history: History) -> Iterator[Violation]:
    """Two honest machines with one key soon stop equivocating."""
    keys = history.validator_keys()
    slots = Counter((keys[dag][ref.author], dag, ref.round) for dag, ref in history.signed)
    for key in sorted(doubled):
        rounds = sum(count > 1 for (signer, _, _), count in slots.items() if signer == key)
        if rounds > MAX_DOUBLED_ROUNDS:
            yield Violation("doubled_key_stops", f"two machines with one key both signed {rounds} rounds")


def _state_of(machine: Machine) -> dict[str, dict[bytes, bytes]]:
    tables = machine.disk.store.tables.items()
    return {name: rows for name, rows in tables if rows and is_state(name)}
