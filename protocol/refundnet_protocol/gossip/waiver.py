"""Which absent parents a block may do without.

What one honest node takes it may name, so every other must be able to take it too. A node that waived all
below its own floor could take a block with an invented parent that the others, one commit behind, wait for.
A liar can hide what decides that commit among twins, and then they wait for ever. So a parent is waived
only below the floor of a commit whose certificate we can show. Blocks between that floor and the DAG's are
*late*: they are awaited, stored and served, but never held in memory or committed.
"""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Block, BlockRef
from refundnet_protocol.consensus.certificate import Attestation
from refundnet_protocol.consensus.certifier import Certifier
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import floor_after
from refundnet_protocol.store import Store, Write


class Waiver:
    def __init__(self, dag: Dag, store: Store, certifier: Certifier) -> None:
        self._dag = dag
        self._store = store
        self._certifier = certifier
        # The highest commit that we have run and can show a certificate for, and the floor after it.
        self.height = self.floor = 0
        borrowed = archive.read_borrowed(store)
        self._borrowed_height = borrowed.certificate.height if borrowed else 0
        self._unstored_borrowed: Attestation | None = None
        self._unstored_late: dict[BlockRef, Block] = {}
        self.advance()

    def advance(self) -> bool:
        """Call it after commits and certificates. Returns whether the floor rose."""
        certifier = self._certifier
        height = max(certifier.certified_height, min(self._borrowed_height, certifier.latest.height))
        if height <= self.height:
            return False
        commit, old_floor = certifier.record_at(height).commit, self.floor
        self.height = height
        if commit.dag == self._dag.committee.dag:
            self.floor = floor_after(commit.leader.round)
        return self.floor > old_floor

    def borrow(self, verified: Attestation) -> None:
        """Keep a peer's certificate, to show to others. We may never get the blocks that hold its votes."""
        if verified.certificate.height > max(self.height, self._borrowed_height):
            self._borrowed_height, self._unstored_borrowed = verified.certificate.height, verified

    def missing_parents(self, block: Block) -> list[BlockRef]:
        held = self._dag.blocks
        return [
            ref
            for ref in block.parents
            if ref not in held and ref.round > self.floor and not self._has_late(ref)
        ]

    def add_late(self, block: Block) -> None:
        self._unstored_late[block.ref] = block

    def has_late_in_slot(self, round: int, author: int) -> bool:
        unstored = any(ref[:2] == (round, author) for ref in self._unstored_late)
        return unstored or archive.has_block_in_slot(self._store, self._dag.committee.dag, round, author)

    def take_writes(self) -> list[Write]:
        writes = [archive.write_block(block) for block in self._unstored_late.values()]
        if self._unstored_borrowed:
            writes.append(archive.write_borrowed(self._unstored_borrowed))
        self._unstored_late, self._unstored_borrowed = {}, None
        return writes

    def _has_late(self, ref: BlockRef) -> bool:
        dag = self._dag
        return ref.round <= dag.floor and (
            ref in self._unstored_late
            or archive.read_raw_block(self._store, ref, dag.committee.dag) is not None
        )
