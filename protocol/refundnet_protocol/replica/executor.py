"""From a decided leader to a stored commit: order its past, run the ledger, extend the checkpoints."""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Block
from refundnet_protocol.consensus.certifier import Certifier
from refundnet_protocol.consensus.commit import CommitRecord, Link, next_checkpoint
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.gossip.pool import Pool
from refundnet_protocol.ledger.envelope import Carrier
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.replica.output import Event, Executed, Output


class Executor:
    def __init__(self, linearizer: Linearizer, ledger: Ledger, certifier: Certifier, pool: Pool) -> None:
        self._linearizer = linearizer
        self._ledger = ledger
        self._certifier = certifier
        self._pool = pool
        # The last height whose receipts somebody may want a proof of. After a restart, assume the last.
        self.last_busy_height = linearizer.height

    def execute(self, leader: Block, output: Output) -> None:
        linearizer = self._linearizer
        commit, blocks = linearizer.commit(leader)
        vectors = tuple(linearizer.vectors[ref] for ref in commit.blocks)
        carriers = [
            Carrier(block.author, block.round, vector, block.operations)
            for block, vector in zip(blocks, vectors, strict=True)
            if block.operations
        ]
        digest = commit.digest
        execution = self._ledger.execute(commit.height, commit.timestamp_ms, digest, commit.dag, carriers)
        link = Link(digest, execution.entries_root, execution.changes_digest)
        checkpoint = next_checkpoint(self._certifier.latest, link)
        self._certifier.extend(checkpoint)
        record = CommitRecord(commit, link, checkpoint.digest, vectors, linearizer.frontier)
        output.writes.append(archive.write_commit(record))
        output.executed.append(Executed(record, execution))
        if execution.entries:
            self.last_busy_height = commit.height
        self._pool.note_commit(blocks, execution.judged)
        for block in linearizer.collect_garbage():
            self._pool.note_given_up(block)
            if block.operations:
                details = {"author": block.author, "round": block.round, "operations": len(block.operations)}
                output.events.append(Event("block_given_up", dict(details)))
