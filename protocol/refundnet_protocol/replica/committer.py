"""Stores the blocks that have come, and runs every commit that they, or a certificate, decide."""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Block
from refundnet_protocol.consensus.commit_rule import decide
from refundnet_protocol.replica.output import Event, Executed, Output
from refundnet_protocol.replica.parts import Parts
from refundnet_protocol.seams import Probe

# Between clocks that are far apart, the median can go back at every other commit.
_QUIET_MS = 60_000


class Committer:
    def __init__(self, parts: Parts, committed_ms: int | None) -> None:
        self._parts = parts
        self._dag_changed = True
        self._quiet_until_ms = 0
        self.first_undecided = parts.linearizer.leader_round + 1
        # When the commit rule itself last committed, as against a certificate.
        self.committed_ms = committed_ms
        # The last height whose receipts somebody may want a proof of. After a restart, assume the last.
        self.last_busy_height = parts.linearizer.height
        self.last_busy_ms = 0

    def advance(self, output: Output, now_ms: int) -> None:
        """Raises `Diverged`."""
        parts = self._parts
        height, was_catching_up = parts.linearizer.height, parts.catch_up.active
        # A commit or a certificate raises a floor, which can free waiting blocks, which can decide more.
        while self._store_arrivals(output) or self._dag_changed or parts.catch_up.next_leader():
            self._dag_changed = False
            self._commit(output, now_ms)
            if certificate := parts.certifier.certify(retired=parts.is_superseded):
                output.writes.append(archive.write_certificate(certificate))
            parts.intake.follow_floors(now_ms)
        output.writes += parts.waiver.take_writes()
        if parts.linearizer.height > height:
            parts.pool.review()
            parts.restorer.note_commit(now_ms)
        if was_catching_up and not parts.catch_up.active:
            self.committed_ms = None
            output.events.append(Event("took_certified_commits", {"height": parts.linearizer.height}))
            parts.fetcher.compare_all(now_ms)

    def _store_arrivals(self, output: Output) -> bool:
        parts = self._parts
        arrivals = parts.intake.take_arrivals()
        for block in arrivals.accepted:
            output.writes.append(archive.write_block(block))
            parts.note_block(block)
        for evidence in arrivals.equivocations:
            if archive.has_room_for(parts.store, evidence):
                output.writes.append(archive.write_equivocation(evidence))
                slot: dict[str, int | str] = {"author": evidence.first.author, "round": evidence.first.round}
                output.events.append(Event("equivocation", slot, warning=True))
        return bool(arrivals.accepted)

    def _commit(self, output: Output, now_ms: int) -> None:
        parts = self._parts
        while leader := parts.catch_up.next_leader():
            self._execute(leader, output, now_ms)
            self.first_undecided = leader.round + 1
        if parts.catch_up.is_only_way:
            return
        for decision in decide(parts.dag, self.first_undecided):
            self.first_undecided = decision.round + 1
            if not decision.direct:
                parts.seams.probe(Probe.INDIRECT_COMMIT if decision.leader else Probe.INDIRECT_SKIP)
            elif not decision.leader:
                parts.seams.probe(Probe.DIRECT_SKIP)
            if decision.leader and not parts.has_ended:
                self._execute(decision.leader, output, now_ms)
                self.committed_ms = now_ms

    def _execute(self, leader: Block, output: Output, now_ms: int) -> None:
        parts = self._parts
        time_ms = parts.linearizer.timestamp_ms
        record, execution, blocks = parts.executor.execute(leader, parts.certifier.latest)
        back_ms = time_ms - record.commit.timestamp_ms
        if back_ms > 0 and execution.clock_ms >= self._quiet_until_ms:
            self._quiet_until_ms = execution.clock_ms + _QUIET_MS
            output.events.append(Event("clocks_went_back", {"by_ms": back_ms}, warning=True))
        parts.certifier.extend(record)
        parts.catch_up.passed(parts.certifier.latest)
        output.executed.append(Executed(record, execution))
        if execution.entries:
            self.last_busy_height, self.last_busy_ms = record.height, now_ms
        if record.link.snapshot:
            parts.uncertified_snapshots.append(record.height)
        parts.pool.note_commit(blocks, execution.judged)
        for block in blocks:
            parts.dag.drop_operations(block.ref)
        for block in parts.linearizer.collect_garbage():
            parts.pool.note_given_up(block)
            if block.operations:
                details = {"author": block.author, "round": block.round, "operations": len(block.operations)}
                output.events.append(Event("block_given_up", dict(details)))
