"""Decides which absent parents a block may do without.

The problem. A node forgets the blocks below its floor, so it cannot demand every parent of a new block. The
obvious rule is to waive any parent below the node's own floor, but floors differ between nodes. A liar can
show the block that decides a commit to one node only, whose floor then rises, and send that node a block with
an invented parent just below the new floor. The node accepts that block and builds on it. The other nodes are
one commit behind, so they wait for the invented parent, and they never accept the honest node's blocks again.
The liar can hide the deciding block among its equivocating blocks, so that they never catch up.

The idea. A parent is waived only below the floor of a commit that this node has run and can show a
certificate for. A peer that is behind fetches the certificate. Certified commits name their blocks, so
nothing can be hidden from it, and it then waives at least as much as we did. This floor can lag behind the
DAG's. A block between the two is called late: it is awaited, stored and served like any other, but it is
never held in memory or committed.

The invariant. Every block that an honest node accepts can be accepted by every other honest node, using only
blocks and certificates that the first one can serve.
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
        assert self.floor >= old_floor, "a parent that was waived stays waived"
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
