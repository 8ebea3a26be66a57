"""One Merkle tree over the ledger's whole log, as in Certificate Transparency (RFC 6962).

Each checkpoint holds the root so far, so any certified checkpoint proves any earlier entry. That is what
lets a node drop old commits and certificates, and still prove every receipt.
"""

from collections.abc import Iterable, Iterator, Sequence

from refundnet_protocol import merkle
from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.log import LOG, entry_digest
from refundnet_protocol.store import Store

NODES = "log_tree"
# Smaller subtrees are hashed again from the log when a proof needs them.
_LOWEST_STORED_LEVEL = 4


class LogTree:
    """The right edge of the tree, which is all that appending needs."""

    def __init__(self, store: Store, length: int) -> None:
        self.length = length
        self._peaks = StoredTree(store).peaks(0, length)
        self.root = _fold(self._peaks)

    def extend(self, encoded_entries: Iterable[bytes]) -> list[tuple[bytes, bytes | None]]:
        """Returns the new rows of `NODES`."""
        rows: list[tuple[bytes, bytes | None]] = []
        for encoded in encoded_entries:
            node, level, index = entry_digest(encoded), 0, self.length
            while index & 1:
                node, level, index = merkle.parent(self._peaks.pop(), node), level + 1, index >> 1
                if level >= _LOWEST_STORED_LEVEL:
                    rows.append((_node_key(level, index), node))
            self._peaks.append(node)
            self.length += 1
        self.root = _fold(self._peaks)
        return rows


class StoredTree:
    """Reads the tree as it stood at any length. It remembers what it read, so make one for each proof."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._nodes: dict[tuple[int, int], bytes] = {}

    def path(self, sequence: int, length: int) -> tuple[bytes, ...]:
        siblings = []
        for level in range((length - 1).bit_length()):
            start = ((sequence >> level) ^ 1) << level
            if start < length:
                siblings.append(_fold(self.peaks(start, min(start + (1 << level), length))))
        return tuple(siblings)

    def peaks(self, start: int, stop: int) -> list[bytes]:
        return [self._node(level, index) for level, index in _full_subtrees(start, stop)]

    def _node(self, level: int, index: int) -> bytes:
        if (level, index) not in self._nodes:
            if level >= _LOWEST_STORED_LEVEL:
                node = self._store.get(NODES, _node_key(level, index))
            else:
                entries = read_entries(self._store, index << level, 1 << level)
                node = merkle.root([entry_digest(encoded) for encoded in entries])
            if node is None:
                raise LookupError(f"{NODES} lacks node {index} of level {level}")
            self._nodes[level, index] = node
        return self._nodes[level, index]


def read_entries(store: Store, first: int, count: int) -> list[bytes]:
    """Encoded entries, or as many of them as the log has."""
    rows = store.scan(LOG.name, ordered(first), ordered(first + count), count)
    return [LOG.codec.load(row) for _, row in rows]


def _full_subtrees(start: int, stop: int) -> Iterator[tuple[int, int]]:
    while start < stop:
        level = (stop - start).bit_length() - 1
        yield level, start >> level
        start += 1 << level


def _fold(peaks: Sequence[bytes]) -> bytes:
    root = peaks[-1] if peaks else merkle.EMPTY_ROOT
    for peak in reversed(peaks[:-1]):
        root = merkle.parent(peak, root)
    return root


def _node_key(level: int, index: int) -> bytes:
    """By the subtree's end, so that rows are written in key order."""
    return ordered((index + 1) << level) + bytes([level])
