"""From a decided leader to a stored commit: order its past, run the ledger, extend the checkpoints."""

from typing import NamedTuple

from refundnet_protocol.consensus import archive, log_tree
from refundnet_protocol.consensus.block import Block, Checkpoint
from refundnet_protocol.consensus.commit import Commit, CommitRecord, Link, next_checkpoint
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.ledger.envelope import Carrier
from refundnet_protocol.ledger.log import LOG
from refundnet_protocol.ledger.machine import Execution, Ledger
from refundnet_protocol.seams import REAL, Seams
from refundnet_protocol.snapshots.manifest import CommittedBlock, Manifest, write_manifest
from refundnet_protocol.snapshots.pieces import Cutter
from refundnet_protocol.store import Store, Write


class Step(NamedTuple):
    record: CommitRecord
    execution: Execution
    blocks: list[Block]


class Executor:
    def __init__(self, store: Store, ledger: Ledger, linearizer: Linearizer, seams: Seams = REAL) -> None:
        self._linearizer = linearizer
        self._ledger = ledger
        self._tree = log_tree.LogTree(store, ledger.state.log_length)
        self._cutter = Cutter(store, seams.cut_bytes, seams.piece_bytes)
        self._writes: list[Write] = []

    def execute(self, leader: Block, previous: Checkpoint) -> Step:
        """The caller then lets the linearizer collect its garbage."""
        linearizer = self._linearizer
        commit, blocks = linearizer.commit(leader)
        vectors = tuple(linearizer.vectors[ref] for ref in commit.blocks)
        carriers = [
            Carrier(block.author, block.round, vector, block.operations)
            for block, vector in zip(blocks, vectors, strict=True)
            if block.operations
        ]
        digest = commit.digest
        # Blocks are in the order of their rounds, so each author's last stands.
        times_ms = {block.author: block.timestamp_ms for block in blocks}
        execution = self._ledger.execute(
            commit.height, commit.timestamp_ms, digest, commit.dag, carriers, times_ms
        )
        snapshot = self._record_changes(commit, execution)
        link = Link(digest, self._tree.length, self._tree.root, execution.changes_digest, snapshot)
        checkpoint = next_checkpoint(previous, link)
        record = CommitRecord(commit, link, checkpoint.digest, vectors, linearizer.frontier)
        self._writes.append(archive.write_commit(record))
        return Step(record, execution, blocks)

    def take_writes(self) -> list[Write]:
        writes, self._writes = self._writes, []
        return writes + self._ledger.take_writes() if writes else writes

    def _record_changes(self, commit: Commit, execution: Execution) -> bytes | None:
        """Grow the log's tree and the chain of pieces. Returns the manifest's digest, if one is due."""
        changes = list(execution.changes)
        if execution.entries:
            nodes = self._tree.extend(LOG.codec.load(row) for _, row in dict(changes)[LOG.name] if row)
            self._writes += [(log_tree.NODES, key, node) for key, node in nodes]
            changes.append((log_tree.NODES, nodes))
        due = commit.height % self._ledger.state.policy.snapshot_heights == 0
        self._writes += self._cutter.add(commit.height, changes, cut=due)
        if not due:
            return None
        committed = tuple(CommittedBlock(*each) for each in sorted(self._linearizer.vectors.items()))
        manifest = Manifest(commit, self._cutter.chain, self._linearizer.frontier, committed)
        self._writes.append(write_manifest(manifest))
        return manifest.digest
