"""What consensus produced: commits, their blocks, and evidence against validators."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BlockRef:
    """Names a block. `author` is its validator's index."""

    round: int
    author: int
    digest: str


@dataclass(frozen=True)
class Block:
    """`vector` follows from `parents`, and counts the block itself. `encoded` is base64, if asked for."""

    round: int
    author: int
    digest: str
    timestamp_ms: int
    parents: tuple[BlockRef, ...]
    vector: tuple[int, ...]
    operations: tuple[str, ...]
    encoded: str | None = None


@dataclass(frozen=True)
class Commit:
    """All but `certified` is the same on every node. Blocks are in the order run, the leader last."""

    height: int
    digest: str
    dag: int
    timestamp_ms: int
    checkpoint: str
    log_root: str
    changes_digest: str
    certified: bool
    frontier: tuple[int, ...]
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Equivocation:
    """Two block headers that one validator signed for one round, each encoded and in base64."""

    dag: int
    round: int
    author: int
    first: str
    second: str
