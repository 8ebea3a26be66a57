"""Invariants that need a look inside the nodes, which only the simulator has."""

from collections.abc import Iterator, Sequence
from random import Random

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.log import encode_entry
from refundnet_protocol.proofs import build_proof, verify_proof
from refundnet_protocol.replica import Output
from refundnet_protocol.replica.audit import is_state
from refundnet_testnet.checks import History, Violation
from refundnet_testnet.sim.machine import Machine


def inspect_output(machine: Machine, output: Output, history: History) -> Iterator[Violation]:
    """For an honest machine."""
    for peer, reason in output.drops:
        if peer not in history.liars:
            yield Violation("honest_peers_stay", f"{machine} dropped an honest peer: {reason}")
    for event in output.events:
        if event.name == "own_block_not_in_log" and machine.key.public not in history.lost_logs:
            round = event.details["round"]
            yield Violation(
                "stored_before_sent", f"{machine} sent its block of round {round}, and did not keep it"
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


def _state_of(machine: Machine) -> dict[str, dict[bytes, bytes]]:
    tables = machine.disk.store.tables.items()
    return {name: rows for name, rows in tables if rows and is_state(name)}
