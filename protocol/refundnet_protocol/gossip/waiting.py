"""Verified blocks that wait for their parents."""

from collections.abc import Callable
from dataclasses import dataclass

from refundnet_protocol.consensus.block import Block, BlockRef

MAX_BLOCKS_PER_PEER = 1024
MAX_BYTES_PER_PEER = 8 * 1024 * 1024
MAX_BYTES = 64 * 1024 * 1024
# What a waiting block costs in memory beyond its own bytes.
_OVERHEAD_BYTES = 2048


@dataclass(eq=False)
class Waiter:
    block: Block
    source: bytes
    lacking: int


class Waiting:
    def __init__(self) -> None:
        self.blocks: dict[BlockRef, Waiter] = {}
        # Each absent parent, with the blocks that wait for it. The parent may itself be waiting.
        self.awaited: dict[BlockRef, dict[BlockRef, Waiter]] = {}
        self._slots: dict[tuple[int, int], list[Block]] = {}
        self._by_source: dict[bytes, dict[BlockRef, Waiter]] = {}
        self._source_bytes: dict[bytes, int] = {}

    def slot(self, round: int, author: int) -> list[Block]:
        return self._slots.get((round, author), [])

    def add(self, block: Block, missing: list[BlockRef], source: bytes) -> None:
        """Over a limit, the highest rounds go first: the lowest are the ones that free the others."""
        waiter = self.blocks[block.ref] = Waiter(block, source, len(missing))
        for ref in missing:
            self.awaited.setdefault(ref, {})[block.ref] = waiter
        self._slots.setdefault(block.ref[:2], []).append(block)
        held = self._by_source.setdefault(source, {})
        held[block.ref] = waiter
        sizes = self._source_bytes
        sizes[source] = sizes.get(source, 0) + len(block.raw) + _OVERHEAD_BYTES
        while len(held) > MAX_BLOCKS_PER_PEER or sizes.get(source, 0) > MAX_BYTES_PER_PEER:
            self._remove(held[max(held)])
        while sum(sizes.values()) > MAX_BYTES:
            held = self._by_source[max(sizes, key=sizes.__getitem__)]
            self._remove(held[max(held)])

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
        for ref in [ref for ref in self.blocks if ref.round <= floor]:
            self._remove(self.blocks[ref])
        sunk = [ref for ref in self.awaited if ref.round <= floor]
        return [waiter for ref in sunk for waiter in self.release(ref)]

    def has_descendant(self, ref: BlockRef, matches: Callable[[Block], bool]) -> bool:
        seen = {ref}
        stack = [ref]
        while stack:
            for child, waiter in self.awaited.get(stack.pop(), {}).items():
                if matches(waiter.block):
                    return True
                if child not in seen:
                    seen.add(child)
                    stack.append(child)
        return False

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
