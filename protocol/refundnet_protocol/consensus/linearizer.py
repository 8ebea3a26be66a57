"""Turns each committed leader into a commit: its uncommitted past, in order, with vectors.

All of it follows from committed blocks alone, so every node gets the same whatever else it holds.
"""

from collections.abc import Iterable, Sequence

from refundnet_protocol.consensus.block import Block, BlockRef
from refundnet_protocol.consensus.commit import Commit, CommitRecord, Vector
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.ledger.clock import next_time_ms

# Blocks more than this many rounds below the previous commit's leader are given up. Every node of a
# network must use the same number.
DEPTH = 20


def floor_after(leader_round: int) -> int:
    return max(0, leader_round - DEPTH - 1)


class Linearizer:
    def __init__(
        self, dag: Dag, recent: Sequence[CommitRecord] = (), earlier: Iterable[tuple[BlockRef, Vector]] = ()
    ) -> None:
        """`recent` holds the last commits, oldest first, back to the floor or to a snapshot.

        `earlier` holds that snapshot's committed blocks. Only height and time carry over from another DAG.
        """
        self._dag = dag
        self.height = recent[-1].height if recent else 0
        self.timestamp_ms = recent[-1].commit.timestamp_ms if recent else 0
        recent = [record for record in recent if record.commit.dag == dag.committee.dag]
        last = recent[-1] if recent else None
        self.leader_round = last.commit.leader.round if last else 0
        self.frontier: Vector = last.frontier if last else (0,) * dag.committee.size
        dag.raise_floor(floor_after(self.leader_round))
        # The committed blocks above the floor.
        committed = dict(earlier)
        for record in recent:
            committed.update(zip(record.commit.blocks, record.vectors, strict=True))
        self.vectors = {ref: vector for ref, vector in committed.items() if ref.round > dag.floor}
        self._inherited = list(self.vectors)

    def commit(self, leader: Block) -> tuple[Commit, list[Block]]:
        blocks = self._uncommitted_past(leader)
        frontier = list(self.frontier)
        for block in blocks:
            self.vectors[block.ref] = self._vector_of(block)
            frontier[block.author] = max(frontier[block.author], block.round)
        self.frontier = tuple(frontier)
        self.height += 1
        self.leader_round = leader.round
        self.timestamp_ms = next_time_ms(
            self._dag.committee.rules, self.timestamp_ms, self._median_time_ms(leader)
        )
        refs = tuple(block.ref for block in blocks)
        return Commit(self._dag.committee.dag, self.height, self.timestamp_ms, refs), blocks

    def collect_garbage(self) -> list[Block]:
        """Raise the floor after a commit. Returns the blocks that now will never be committed."""
        forgotten = self._dag.raise_floor(floor_after(self.leader_round))
        given_up = [block for block in forgotten if self.vectors.pop(block.ref, None) is None]
        # Those that a snapshot listed may never have been fetched, and must not be in the next manifest.
        if self._inherited:
            for ref in self._inherited:
                if ref.round <= self._dag.floor:
                    self.vectors.pop(ref, None)
            self._inherited = [ref for ref in self._inherited if ref in self.vectors]
        return given_up

    def _uncommitted_past(self, leader: Block) -> list[Block]:
        dag = self._dag
        found = {leader.ref: leader}
        stack = [leader]
        while stack:
            for ref in stack.pop().parents:
                if ref not in self.vectors and ref not in found and ref.round > dag.floor:
                    found[ref] = dag.blocks[ref]
                    stack.append(found[ref])
        return [found[ref].decoded(dag.committee.network) for ref in sorted(found)]

    def _vector_of(self, block: Block) -> Vector:
        direct = [0] * len(self.frontier)
        direct[block.author] = block.round
        vectors: list[Sequence[int]] = [direct]
        for ref in block.parents:
            if ref.round > self._dag.floor:
                vectors.append(self.vectors[ref])
            elif ref.author != block.author:
                # This parent is below the floor, so it may have been waived and may not exist. Its round
                # counts only as far as its author's committed blocks have reached.
                direct[ref.author] = min(ref.round, self.frontier[ref.author])
        return tuple(map(max, zip(*vectors, strict=True)))

    def _median_time_ms(self, leader: Block) -> int:
        """A quorum's lower median lies between two honest clocks. Round 1 has no parents, and no time."""
        parents = (self._dag.blocks[ref] for ref in leader.parents if ref.round == leader.round - 1)
        times = sorted(parent.timestamp_ms for parent in parents)
        return times[(len(times) - 1) // 2] if times else 0
