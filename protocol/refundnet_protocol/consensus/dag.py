"""The blocks in memory: those above the floor whose whole past above the floor is here too."""

from collections.abc import Iterator, Sequence

from refundnet_protocol.consensus.block import Block, BlockRef
from refundnet_protocol.consensus.committee import Committee

# A round's blocks by author, in order of arrival. Only an equivocator has more than one.
Slots = dict[int, list[Block]]
_NO_SLOTS: Slots = {}


class Dag:
    def __init__(self, committee: Committee) -> None:
        self.committee = committee
        # Blocks of this round and below are never committed.
        self.floor = 0
        self.highest_round = 0
        self.blocks: dict[BlockRef, Block] = {}
        # The highest round of each author that was ever here.
        self.vector = [0] * committee.size
        # Each author's last block at or below the floor, for those who have been silent since.
        self.last_pruned: dict[int, BlockRef] = {}
        self._rounds: dict[int, Slots] = {}

    def add(self, block: Block) -> None:
        round, author, _ = block.ref
        self.blocks[block.ref] = block
        self._rounds.setdefault(round, {}).setdefault(author, []).append(block)
        if round > self.vector[author]:
            self.vector[author] = round
            self.highest_round = max(self.highest_round, round)

    def add_received(self, block: Block) -> Block:
        """Add a peer's block, and return it in the form in which it is held.

        A liar can sign many blocks for one slot, so only the first in each slot is held decoded.
        """
        is_equivocation = self.slot(block.round, block.author)
        held = block.undecoded() if is_equivocation else block.decoded(self.committee.network)
        self.add(held)
        return held

    def drop_operations(self, committed: BlockRef) -> None:
        """Only a committed block's place in the DAG still matters."""
        block = self.blocks[committed]
        if block.operations:
            slot = self._rounds[block.round][block.author]
            slot[slot.index(block)] = self.blocks[committed] = block.undecoded()

    def round(self, round: int) -> Slots:
        return self._rounds.get(round, _NO_SLOTS)

    def slot(self, round: int, author: int) -> Sequence[Block]:
        return self._rounds.get(round, _NO_SLOTS).get(author, ())

    def has_quorum(self, round: int) -> bool:
        return len(self._rounds.get(round, _NO_SLOTS)) >= self.committee.quorum

    def missing_parents(self, block: Block) -> list[BlockRef]:
        return [ref for ref in block.parents if ref not in self.blocks and ref.round > self.floor]

    def latest_below(self, round: int, author: int) -> BlockRef | None:
        for earlier in range(min(round - 1, self.vector[author]), self.floor, -1):
            if slot := self.slot(earlier, author):
                return slot[0].ref
        return self.last_pruned.get(author)

    def past(self, block: Block, lowest_round: int) -> Iterator[Block]:
        """The block and its causal past, down to a round above the floor."""
        seen = {block.ref}
        stack = [block]
        while stack:
            block = stack.pop()
            yield block
            for ref in block.parents:
                if ref.round >= lowest_round and ref not in seen:
                    seen.add(ref)
                    stack.append(self.blocks[ref])

    def raise_floor(self, floor: int) -> list[Block]:
        """Forget the blocks at or below a new floor, and return them."""
        forgotten = []
        for round in range(self.floor + 1, floor + 1):
            for author, slot in self._rounds.pop(round, _NO_SLOTS).items():
                self.last_pruned[author] = slot[0].ref
                forgotten += slot
        for block in forgotten:
            del self.blocks[block.ref]
        self.floor = max(self.floor, floor)
        return forgotten
