"""Merkle trees over digests, shaped as in RFC 6962: an odd node moves up a level unchanged.

Leaves are digests under their own domain tag, so no leaf can pass for an inner node.
"""

from collections.abc import Sequence

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.hashing import digest

_NODE = b"merkle/1"
EMPTY_ROOT = digest(_NODE, b"")


def root(leaves: Sequence[bytes]) -> bytes:
    level = leaves
    while len(level) > 1:
        level = _parents(level)
    return level[0] if level else EMPTY_ROOT


def parent(left: bytes, right: bytes) -> bytes:
    return digest(_NODE, left + right)


def path(leaves: Sequence[bytes], index: int) -> tuple[bytes, ...]:
    """The siblings on the way from one leaf to the root."""
    siblings = []
    level = leaves
    while len(level) > 1:
        if index ^ 1 < len(level):
            siblings.append(level[index ^ 1])
        level = _parents(level)
        index //= 2
    return tuple(siblings)


def root_from_path(leaf: bytes, index: int, count: int, siblings: Sequence[bytes]) -> bytes:
    """The root that a path leads to, for the leaf at `index` of `count`."""
    if not 0 <= index < count:
        raise Malformed(f"leaf {index} is outside a tree of {count}")
    unused = list(reversed(siblings))
    node = leaf
    while count > 1:
        if index ^ 1 < count:
            if not unused:
                raise Malformed("the Merkle path is too short")
            node = parent(unused.pop(), node) if index & 1 else parent(node, unused.pop())
        index //= 2
        count = (count + 1) // 2
    if unused:
        raise Malformed("the Merkle path is too long")
    return node


def _parents(level: Sequence[bytes]) -> list[bytes]:
    parents = [parent(level[at], level[at + 1]) for at in range(0, len(level) - 1, 2)]
    if len(level) % 2:
        parents.append(level[-1])
    return parents
