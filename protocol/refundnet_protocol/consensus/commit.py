"""Commits, and the hash chain of checkpoints over them."""

from typing import Annotated, NamedTuple

from refundnet_protocol.consensus.block import BlockRef, Checkpoint
from refundnet_protocol.encoding import pack
from refundnet_protocol.hashing import digest
from refundnet_protocol.schema import MAX_INT, Digest, Size

# The highest round of each validator.
Vector = tuple[int, ...]


class Commit(NamedTuple):
    dag: int
    height: int
    timestamp_ms: int
    # In the order in which they run, which puts the leader last.
    blocks: Annotated[tuple[BlockRef, ...], Size(1, MAX_INT)]

    @property
    def leader(self) -> BlockRef:
        return self.blocks[-1]

    @property
    def digest(self) -> bytes:
        return digest(b"commit/1", pack(self))


class Link(NamedTuple):
    """What one height adds to the chain of checkpoints."""

    commit_digest: Digest
    # How many receipts and notices the log now holds, and the Merkle root of them all.
    log_length: int
    log_root: Digest
    changes_digest: Digest
    # The digest of this height's snapshot, if it has one.
    snapshot: Digest | None


class CommitRecord(NamedTuple):
    """A commit as it is stored, with what running it gave."""

    commit: Commit
    link: Link
    checkpoint: Digest
    # One for each of the commit's blocks.
    vectors: tuple[Vector, ...]
    frontier: Vector

    @property
    def height(self) -> int:
        return self.commit.height


def first_checkpoint(network: bytes) -> Checkpoint:
    return Checkpoint(0, network)


def next_checkpoint(previous: Checkpoint, link: Link) -> Checkpoint:
    height = previous.height + 1
    return Checkpoint(height, digest(b"checkpoint/1", pack((height, previous.digest, *link))))
