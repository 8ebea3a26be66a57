"""Runs an archive's history again from genesis, believing nothing in it.

Every committed block and operation has its signature checked, the ledger judges every operation afresh,
and each commit, receipt and checkpoint must come out as stored. The certificates stand in for the commit
rule, as they do for a node that catches up. At the end, the two states must be equal row for row.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from refundnet_protocol.consensus import archive, log_tree
from refundnet_protocol.consensus.block import Block, BlockRef, Checkpoint, open_envelope, verify_block
from refundnet_protocol.consensus.commit import CommitRecord, first_checkpoint
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.handovers import Succession, read_handovers
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.ledger.log import Entry, Receipt, encode_entry, load_entry
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.operation import Operation, read_operation, verify_operation
from refundnet_protocol.replica.executor import Executor
from refundnet_protocol.snapshots.pieces import PIECES
from refundnet_protocol.store import Store, Write
from refundnet_protocol.versions import NEWEST_VERSION, needs_upgrade

_PAGE_COMMITS = 64
_PAGE_ROWS = 64


class Discrepancy(Exception):
    """The archive is false or incomplete."""


@dataclass
class Findings:
    height: int = 0
    # Later heights follow from their blocks, but no quorum has signed their order yet.
    certified_height: int = 0
    checkpoint: str = ""
    blocks: int = 0
    operations: int = 0
    receipts_and_notices: int = 0
    certificates: int = 0
    changes_of_validators: int = 0
    rows: int = 0


def is_state(table: str) -> bool:
    """Whether every node at one height holds the same rows in this table."""
    return table.startswith("ledger_") or table in (log_tree.NODES, PIECES)


class Audit:
    def __init__(
        self, genesis: Genesis, source: Store, scratch: Store, store: Callable[[list[Write]], None]
    ) -> None:
        """`scratch` is empty, and `store` writes to it."""
        self.findings = Findings()
        self._source, self._scratch, self._store = source, scratch, store
        self._succession = Succession(genesis)
        self._ledger = Ledger(genesis, scratch)
        self._checkpoint = first_checkpoint(genesis.network)
        # The height under examination.
        self._height = 0
        self._tables: set[str] = set()
        self._start_dag([])

    def run(self, source_tables: Iterable[str]) -> Iterator[int]:
        """Yields the height reached, now and then. Raises `Discrepancy`."""
        try:
            while self._run_page():
                yield self._checkpoint.height
        # A row that was tampered with can fail to load in any of these ways.
        except (ValueError, TypeError, LookupError) as error:
            raise Discrepancy(f"at height {self._height}: {error}") from None
        for table in sorted(filter(is_state, self._tables.union(source_tables))):
            self._compare(table)

    def _run_page(self) -> bool:
        first = self._height = self._checkpoint.height + 1
        records = archive.read_commits(self._source, first, _PAGE_COMMITS)
        for record in records:
            self._run_commit(record)
        self._save()
        for height in archive.certified_heights(self._source, first, self._checkpoint.height + 1):
            self._check_certificate(height)
        return bool(records)

    def _start_dag(self, recent: list[CommitRecord]) -> None:
        self._dag = Dag(self._succession.committee(self._succession.latest_dag))
        self._linearizer = Linearizer(self._dag, recent)
        self._executor = Executor(self._scratch, self._ledger, self._linearizer)

    def _save(self) -> None:
        writes = self._executor.take_writes()
        self._tables.update(table for table, _, _ in writes)
        self._store([write for write in writes if write[0] != archive.COMMITS])

    def _run_commit(self, stored: CommitRecord) -> None:
        findings, committee, leader = self.findings, self._dag.committee, stored.commit.leader
        self._height = self._checkpoint.height + 1
        if stored.height != self._height:
            raise Malformed("the commit is missing")
        if self._ledger.state.dag != committee.dag:
            raise Malformed("the validators changed at the height before, and the handover is missing")
        if committee.version > NEWEST_VERSION:
            raise Malformed(needs_upgrade(committee.version, NEWEST_VERSION))
        if leader.author != committee.leader(leader.round) or leader.round <= self._linearizer.leader_round:
            raise Malformed("the commit's last block is not that of a later round's leader")
        blocks = [self._add_block(ref) for ref in stored.commit.blocks]
        record, execution, _ = self._executor.execute(blocks[-1], self._checkpoint)
        self._linearizer.collect_garbage()
        if record.commit != stored.commit:
            raise Malformed("the commit's blocks or time do not follow from its leader")
        self._compare_entries(execution.entries)
        if record != stored:
            raise Malformed(
                "running the commit gives another checkpoint or other vectors than the stored ones"
            )
        self._checkpoint = Checkpoint(record.height, record.checkpoint)
        findings.height, findings.checkpoint = record.height, record.checkpoint.hex()
        findings.blocks += len(blocks)
        findings.operations += len(execution.judged)
        findings.receipts_and_notices += len(execution.entries)
        if execution.next_validators:
            self._hand_over(record)

    def _add_block(self, ref: BlockRef) -> Block:
        committee, name = self._dag.committee, f"validator {ref.author}'s block of round {ref.round}"
        raw = archive.read_raw_block(self._source, ref, committee.dag)
        if raw is None:
            raise Malformed(f"{name} is missing")
        found, envelope = open_envelope(committee.network, raw)
        if found != ref:
            raise Malformed(f"{name} is not the one that was committed")
        block = verify_block(committee, ref, envelope, raw, self._verified)
        if self._dag.missing_parents(block):
            raise Malformed(f"{name} was committed before its parents")
        self._dag.add(block)
        return block

    def _verified(self, raw: bytes) -> Operation:
        operation = read_operation(raw, self._succession.network, self._dag.committee.rules)
        verify_operation(operation, self._dag.committee.rules)
        return operation

    def _compare_entries(self, entries: tuple[Entry, ...]) -> None:
        stored = log_tree.read_entries(self._source, entries[0].sequence, len(entries)) if entries else []
        if len(stored) < len(entries):
            raise Malformed("some of the commit's receipts are missing")
        for entry, encoded in zip(entries, stored, strict=True):
            if encode_entry(entry) != encoded:
                other = load_entry(encoded)
                if (
                    isinstance(entry, Receipt)
                    and isinstance(other, Receipt)
                    and entry.verdict != other.verdict
                ):
                    raise Malformed(
                        f"receipt {entry.id} says {other.verdict}; the rules give {entry.verdict}"
                    )
                raise Malformed(f"entry {entry.sequence} of the log is not the one that the rules give")

    def _hand_over(self, record: CommitRecord) -> None:
        """A node that stopped just after a change may not have its handover yet."""
        for handover in read_handovers(self._source, record.commit.dag, 1):
            self._succession.extend(handover)
            if self._succession.ends[-1] != self._checkpoint:
                raise Malformed("the handover is of another checkpoint")
            self.findings.changes_of_validators += 1
            self._save()
            self._start_dag([record])

    def _check_certificate(self, height: int) -> None:
        self._height = height
        attestation = archive.read_attestation(self._source, self._succession.network, height)
        assert attestation is not None
        self._succession.verify(attestation)
        self.findings.certificates += 1
        self.findings.certified_height = height

    def _compare(self, table: str) -> None:
        start = b""
        while True:
            ours, theirs = (
                each.scan(table, start, None, _PAGE_ROWS) for each in (self._scratch, self._source)
            )
            if ours != theirs:
                key = min(key for key, _ in set(ours) ^ set(theirs))
                raise Discrepancy(
                    f"the row {key.hex()!r} of the table {table} does not follow from the history"
                )
            if not ours:
                return
            self.findings.rows += len(ours)
            start = ours[-1][0] + b"\0"
