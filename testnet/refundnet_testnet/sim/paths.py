"""Counts the rare paths that honest nodes took. A soak fails if no run reaches one of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import pairwise

from refundnet_protocol.ledger.log import Entry, Notice, Receipt
from refundnet_protocol.ledger.machine import Execution
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.replica import Output
from refundnet_protocol.replica.parts import Parts
from refundnet_protocol.seams import Probe
from refundnet_testnet.sim.machine import Machine
from refundnet_testnet.sim.retired_quorum import FORGER
from refundnet_testnet.workload.rare import CRAFTED


class RarePath(StrEnum):
    INDIRECT_COMMIT = "indirect commit"
    INDIRECT_SKIP = "slot skipped indirectly"
    DIRECT_SKIP = "slot skipped directly"
    TWINS_IN_ONE_COMMIT = "twins in one commit"
    EQUIVOCATION = "evidence of equivocation"
    CATCHING_UP = "catching up from certified commits"
    BORROWED_CERTIFICATE = "parents waived on a peer's certificate"
    LATE_BLOCK = "late block stored"
    INCOMPLETE_LOG = "own block missing from the log"
    GIVEN_UP = "operations in a block below the floor"
    FALLBACK = "operation sent to every peer"
    TOO_EARLY = "operation ordered too early"
    PEER_DROPPED = "peer dropped for bad input"
    PRUNED = "history pruned"
    SNAPSHOT = "snapshot taken"
    SNAPSHOT_RESUMED = "snapshot resumed after a restart"
    SNAPSHOT_OF_LATER_DAG = "snapshot of a later DAG"
    FALSE_PIECE = "false piece of a snapshot"
    SIGNS_AFTER_SNAPSHOT = "lost log, snapshot, then signing again"
    JOINED = "follower became a validator"
    RETIRED = "validator became a follower"
    VALIDATOR_LEFT = "retired validator left"
    HANDOVER_FETCHED = "handover fetched before its commit"
    KEY_IN_USE = "node stopped on a doubled key"
    FALSE_HISTORY = "retired quorum's history refused"
    PROPOSED_AGAIN = "operation carried over to a new DAG"
    SWITCHED = "switch of versions"
    LEFT_BEHIND = "old release stopped at the switch"
    SNAPSHOT_ACROSS_SWITCH = "snapshot of a later version"
    NOT_IN_FORCE = "action not in force"
    TIME_WENT_BACK = "commit's time went back"
    DEADLINES_CARRIED_OVER = "deadlines carried over"
    OVERDUE_SUBJECT = "action on an overdue subject"
    CRAFTED_SIGNATURE = "crafted signature accepted"


_EVENTS = {
    "equivocation": RarePath.EQUIVOCATION,
    "took_certified_commits": RarePath.CATCHING_UP,
    "own_block_not_in_log": RarePath.INCOMPLETE_LOG,
    "block_given_up": RarePath.GIVEN_UP,
    "took_snapshot": RarePath.SNAPSHOT,
}
_PROBES = {
    Probe.INDIRECT_COMMIT: RarePath.INDIRECT_COMMIT,
    Probe.INDIRECT_SKIP: RarePath.INDIRECT_SKIP,
    Probe.DIRECT_SKIP: RarePath.DIRECT_SKIP,
    Probe.LATE_BLOCK: RarePath.LATE_BLOCK,
    Probe.REBROADCAST: RarePath.FALLBACK,
}


def _paths_in(execution: Execution) -> Iterator[RarePath]:
    receipts = [entry for entry in execution.entries if isinstance(entry, Receipt)]
    if any(receipt.verdict is Verdict.NOT_IN_FORCE for receipt in receipts):
        yield RarePath.NOT_IN_FORCE
    if any(receipt.key.startswith(CRAFTED) for receipt in receipts):
        yield RarePath.CRAFTED_SIGNATURE
    if has_overdue_subject(execution.entries):
        yield RarePath.OVERDUE_SUBJECT


def has_overdue_subject(entries: Sequence[Entry]) -> bool:
    """Whether an escrow ran out in the midst of a commit's actions, just before one that names it."""
    first = next((at for at, entry in enumerate(entries) if isinstance(entry, Receipt)), len(entries))
    return any(
        isinstance(notice, Notice)
        and notice.kind == "escrow_ended"
        and notice.detail.state == "VOIDED"
        and isinstance(receipt, Receipt)
        and receipt.subject == notice.subject
        for notice, receipt in pairwise(entries[first:])
    )


class Paths:
    def __init__(self) -> None:
        self.reached: Counter[str] = Counter()
        # Each machine's parts at its last output.
        self._parts: dict[int, Parts] = {}
        self._restored: set[int] = set()
        self._height = self._timestamp_ms = 0

    def observe(self, machine: Machine, output: Output) -> None:
        reached = self.reached
        for event in output.events:
            if event.name in _EVENTS:
                reached[_EVENTS[event.name]] += 1
        for peer, reason in output.drops:
            if peer == FORGER:
                reached[RarePath.FALSE_HISTORY] += 1
                continue
            reached[RarePath.FALSE_PIECE if reason.startswith("piece ") else RarePath.PEER_DROPPED] += 1
        if machine.replica:
            reached.update(self._paths_of(machine.index, machine.replica.parts, output))
        for record, execution in output.executed:
            if record.height > self._height:
                reached.update(_paths_in(execution))
                if record.commit.timestamp_ms < self._timestamp_ms:
                    reached[RarePath.TIME_WENT_BACK] += 1
                self._height, self._timestamp_ms = record.height, record.commit.timestamp_ms
            if execution.passed_over:
                reached[RarePath.TOO_EARLY] += 1
            if len({ref[:2] for ref in record.commit.blocks}) < len(record.commit.blocks):
                reached[RarePath.TWINS_IN_ONE_COMMIT] += 1

    def _paths_of(self, node: int, parts: Parts, output: Output) -> Iterator[RarePath]:
        old, self._parts[node] = self._parts.get(node, parts), parts
        if parts.pruner.sweeping and output.restored is None:
            yield RarePath.PRUNED
        if parts.waiver.height > parts.certifier.certified_height:
            yield RarePath.BORROWED_CERTIFICATE
        if parts.is_superseded and not parts.has_ended:
            yield RarePath.HANDOVER_FETCHED
        if parts.needs_upgrade:
            yield RarePath.LEFT_BEHIND
        if output.executed and parts.ledger.has_work_left:
            yield RarePath.DEADLINES_CARRIED_OVER
        if output.restored:
            self._restored.add(node)
        if node in self._restored and parts.signer and parts.signer.fence and parts.signer.has_signed:
            yield RarePath.SIGNS_AFTER_SNAPSHOT
        if parts is old:
            return
        if (download := parts.restorer.download) and download.wanted != download.snapshot.manifest.pieces:
            yield RarePath.SNAPSHOT_RESUMED
        if any(event.name == "dag_started" for event in output.events):
            if output.restored:
                yield RarePath.SNAPSHOT_OF_LATER_DAG
            elif parts.pool.entries:
                yield RarePath.PROPOSED_AGAIN
            if parts.committee.version > old.committee.version:
                yield RarePath.SNAPSHOT_ACROSS_SWITCH if output.restored else RarePath.SWITCHED
            if (old.author is None) != (parts.author is None):
                yield RarePath.JOINED if old.author is None else RarePath.RETIRED

    def probe(self, probe: Probe) -> None:
        """Count a path that leaves no mark on an output. Liars' replicas are counted here too."""
        self.reached[_PROBES[probe]] += 1
