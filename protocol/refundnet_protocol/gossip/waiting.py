"""Verified blocks that wait for their parents.

The room to wait is limited, and a liar can fill it with blocks whose parents never come. To tell which blocks
matter, we say that an author vouches for the whole past of its block. Blocks for which only known liars vouch
are pushed out first. Vouching passes down to a block's parents and stays there when the block is pushed out,
so a chain of equivocating blocks that is longer than the room is still fetched, lowest part first.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from refundnet_protocol.consensus.block import Block, BlockRef, Header

MAX_BLOCKS_PER_PEER = 1024
MAX_BYTES_PER_PEER = 8 * 1024 * 1024
MAX_BYTES = 64 * 1024 * 1024
# What a waiting block costs in memory beyond its own bytes.
_OVERHEAD_BYTES = 2048
# Once so much waits, further blocks wait undecoded.
MAX_DECODED_BYTES = 2 * 1024 * 1024


@dataclass(eq=False)
class Waiter:
    block: Block
    source: bytes
    lacking: int
    # A bit for its author, and for that of each block that has waited for it, directly or not.
    vouchers: int = 0


class Waiting:
    def __init__(self) -> None:
        self.blocks: dict[BlockRef, Waiter] = {}
        # Each absent parent, with the blocks that wait for it. The parent may itself be waiting.
        self.awaited: dict[BlockRef, dict[BlockRef, Waiter]] = {}
        # Each author that has equivocated above the floor, with the highest round in which it did.
        self.liars: dict[int, int] = {}
        self._liar_bits = 0
        # The first block that was pushed out of each slot. Without it we would not notice a second block for
        # that slot, and its author could vouch for one chain after another without being known as a liar.
        self._pushed_out: dict[tuple[int, int], tuple[BlockRef, Header]] = {}
        self._slots: dict[tuple[int, int], list[Block]] = {}
        self._by_source: dict[bytes, dict[BlockRef, Waiter]] = {}
        self._source_bytes: dict[bytes, int] = {}

    def slot(self, round: int, author: int) -> list[Block]:
        return self._slots.get((round, author), [])

    def pushed_out_rival(self, ref: BlockRef) -> Header | None:
        other, header = self._pushed_out.get(ref[:2], (ref, None))
        return None if other == ref else header

    def forget_pushed_out(self, floor: int) -> None:
        if self._pushed_out:
            self._pushed_out = {slot: first for slot, first in self._pushed_out.items() if slot[0] > floor}

    def note_equivocation(self, round: int, author: int) -> None:
        self.liars[author] = max(round, self.liars.get(author, 0))
        self._liar_bits |= 1 << author

    def is_vouched_for(self, ref: BlockRef) -> bool:
        """Whether an author that is no known liar needs this block."""
        return bool(self._vouchers_of(ref) & ~self._liar_bits)

    def in_turns(self, awaited: Iterable[BlockRef]) -> list[BlockRef]:
        """The lowest that each author needs, then the next of each, and last what only liars need.

        Requests and answers are cut short, and no author's wants may crowd out another's.
        """
        turns: Counter[int] = Counter()
        places = []
        for ref in sorted(awaited):
            vouchers = self._vouchers_of(ref)
            trusted = vouchers & ~self._liar_bits
            authors = [author for author in range(trusted.bit_length()) if trusted >> author & 1]
            turns.update(authors)
            places.append((not trusted, min((turns[author] for author in authors), default=0), ref))
        return [ref for _, _, ref in sorted(places)]

    def add(self, block: Block, missing: list[BlockRef], source: bytes) -> None:
        assert missing and block.ref not in self.blocks, "a block waits once, and only for absent parents"
        if block.operations and sum(self._source_bytes.values()) >= MAX_DECODED_BYTES:
            block = block.undecoded()
        waiter = self.blocks[block.ref] = Waiter(block, source, len(missing))
        self._vouch(waiter, 1 << block.author | self._vouchers_of(block.ref))
        for ref in missing:
            self.awaited.setdefault(ref, {})[block.ref] = waiter
        self._slots.setdefault(block.ref[:2], []).append(block)
        held = self._by_source.setdefault(source, {})
        held[block.ref] = waiter
        sizes = self._source_bytes
        sizes[source] = sizes.get(source, 0) + len(block.raw) + _OVERHEAD_BYTES
        while len(held) > MAX_BLOCKS_PER_PEER or sizes.get(source, 0) > MAX_BYTES_PER_PEER:
            self._push_out(held)
        while sum(sizes.values()) > MAX_BYTES:
            self._push_out(self._by_source[max(sizes, key=sizes.__getitem__)])

    def release(self, parent: BlockRef) -> list[Waiter]:
        """The parent is here, or no longer awaited. Returns the blocks that lacked nothing else."""
        freed = []
        for waiter in self.awaited.pop(parent, {}).values():
            waiter.lacking -= 1
            if not waiter.lacking:
                freed.append(waiter)
        for waiter in freed:
            self._remove(waiter)
        return freed

    def raise_floor(self, floor: int) -> list[Waiter]:
        if self.liars:
            self.liars = {author: round for author, round in self.liars.items() if round > floor}
            self._liar_bits = sum(1 << author for author in self.liars)
        for ref in [ref for ref in self.blocks if ref.round <= floor]:
            self._remove(self.blocks[ref])
        pruned = [ref for ref in self.awaited if ref.round <= floor]
        return [waiter for ref in pruned for waiter in self.release(ref)]

    def _vouchers_of(self, ref: BlockRef) -> int:
        vouchers = 0
        for child in self.awaited.get(ref, {}).values():
            vouchers |= child.vouchers
        return vouchers

    def _vouch(self, waiter: Waiter, vouchers: int) -> None:
        stack = [waiter]
        while stack:
            waiter = stack.pop()
            if vouchers & ~waiter.vouchers:
                waiter.vouchers |= vouchers
                stack += (self.blocks[ref] for ref in waiter.block.parents if ref in self.blocks)

    def _push_out(self, held: dict[BlockRef, Waiter]) -> None:
        """Drop one waiting block to make room.

        Blocks that only liars need go first, because they may wait for ever. Otherwise the highest goes,
        because the lower ones must be accepted before it can be.
        """
        suspects = (ref for ref, waiter in held.items() if not waiter.vouchers & ~self._liar_bits)
        ref = max(suspects, default=None) or max(held)
        self._pushed_out.setdefault(ref[:2], (ref, held[ref].block.header))
        self._remove(held[ref])

    def _remove(self, waiter: Waiter) -> None:
        block, source = waiter.block, waiter.source
        del self.blocks[block.ref]
        for ref in block.parents:
            children = self.awaited.get(ref)
            if children and children.pop(block.ref, None) and not children:
                del self.awaited[ref]
        slot = self._slots[block.ref[:2]]
        slot.remove(block)
        if not slot:
            del self._slots[block.ref[:2]]
        del self._by_source[source][block.ref]
        self._source_bytes[source] -= len(block.raw) + _OVERHEAD_BYTES
        if not self._by_source[source]:
            del self._by_source[source], self._source_bytes[source]
