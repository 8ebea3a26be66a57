"""How blocks, commits, certificates and evidence lie in the store."""

from collections.abc import Iterator
from typing import NamedTuple

from refundnet_protocol.consensus.block import Block, BlockRef, Checkpoint, Header, load_block
from refundnet_protocol.consensus.certificate import Attestation, Certificate
from refundnet_protocol.consensus.commit import CommitRecord, first_checkpoint
from refundnet_protocol.consensus.linearizer import floor_after
from refundnet_protocol.encoding import ordered
from refundnet_protocol.schema import codec
from refundnet_protocol.store import Store, Write, prefix_end

BLOCKS = "dag_blocks"
COMMITS = "dag_commits"
CERTIFICATES = "dag_certificates"
EQUIVOCATIONS = "dag_equivocations"
_PRUNED = "dag_pruned"
_BORROWED = "dag_borrowed"

# Evidence outlives pruning, so a liar must not be able to make more and more of it.
MAX_EQUIVOCATIONS_PER_VALIDATOR = 100
_PAGE_ROWS = 32


class Equivocation(NamedTuple):
    """Two blocks that one validator signed for one round. Its DAG's validators are enough to check it."""

    first: Header
    second: Header


def write_block(block: Block) -> Write:
    return BLOCKS, _block_key(block.header.dag, block.ref), block.raw


def read_raw_block(store: Store, ref: BlockRef, dag: int = 0) -> bytes | None:
    return store.get(BLOCKS, _block_key(dag, ref))


def read_block(store: Store, network: bytes, ref: BlockRef, dag: int = 0) -> Block | None:
    raw = read_raw_block(store, ref, dag)
    return None if raw is None else load_block(network, ref, raw)


def raw_blocks_from(store: Store, round: int, dag: int = 0) -> Iterator[tuple[BlockRef, bytes]]:
    """Every stored block of this round and later, parents before children."""
    start = ordered(dag) + ordered(round)
    while rows := store.scan(BLOCKS, start, ordered(dag + 1), _PAGE_ROWS):
        for key, raw in rows:
            yield BlockRef(int.from_bytes(key[8:16]), key[16], key[17:]), raw
        start = rows[-1][0] + b"\0"


def has_block_in_slot(store: Store, dag: int, round: int, author: int) -> bool:
    slot = _block_key(dag, BlockRef(round, author, b""))
    return bool(store.scan(BLOCKS, slot, prefix_end(slot), 1))


def write_commit(record: CommitRecord) -> Write:
    return COMMITS, ordered(record.height), codec(CommitRecord).encode(record)


def read_commit(store: Store, height: int) -> CommitRecord | None:
    row = store.get(COMMITS, ordered(height))
    return None if row is None else codec(CommitRecord).load(row)


def read_commits(store: Store, first_height: int, limit: int) -> list[CommitRecord]:
    rows = store.scan(COMMITS, ordered(first_height), None, limit)
    return [codec(CommitRecord).load(row) for _, row in rows]


def last_commit(store: Store) -> CommitRecord | None:
    rows = store.scan(COMMITS, b"", None, 1, reverse=True)
    return codec(CommitRecord).load(rows[0][1]) if rows else None


def commits_above_floor(store: Store) -> list[CommitRecord]:
    """The last commits of one DAG, oldest first: all that we hold that can have a block above the floor."""
    record = last_commit(store)
    dag, floor = (record.commit.dag, floor_after(record.commit.leader.round)) if record else (0, 0)
    records = []
    while record and record.commit.dag == dag and record.commit.leader.round > floor:
        records.append(record)
        record = read_commit(store, record.height - 1)
    return records[::-1]


def write_certificate(certificate: Certificate) -> Write:
    return CERTIFICATES, ordered(certificate.height), codec(Certificate).encode(certificate)


def certificate_covering(store: Store, height: int) -> Certificate | None:
    """The first certificate of this height or a later one. Once there is one, it never changes."""
    rows = store.scan(CERTIFICATES, ordered(height), None, 1)
    return codec(Certificate).load(rows[0][1]) if rows else None


def certified_height(store: Store) -> int:
    rows = store.scan(CERTIFICATES, b"", None, 1, reverse=True)
    return max(int.from_bytes(rows[0][0]) if rows else 0, pruned_height(store))


def certified_heights(store: Store, first: int, stop: int) -> list[int]:
    """Those in this range that have a certificate of their own."""
    return [
        int.from_bytes(key)
        for key, _ in store.scan(CERTIFICATES, ordered(first), ordered(stop), stop - first)
    ]


def read_attestation(store: Store, network: bytes, height: int) -> Attestation | None:
    """For a height above the pruned one. None until it is certified."""
    certificate = certificate_covering(store, height)
    if certificate is None:
        return None
    previous = read_commit(store, height - 1)
    base = Checkpoint(previous.height, previous.checkpoint) if previous else first_checkpoint(network)
    records = read_commits(store, height, certificate.highest_vote - height + 1)
    return Attestation(base, tuple(record.link for record in records), certificate)


def write_borrowed(attestation: Attestation) -> Write:
    return _BORROWED, b"", codec(Attestation).encode(attestation)


def read_borrowed(store: Store) -> Attestation | None:
    """The highest certificate that came from a peer. It keeps its links, since we may not have run them."""
    row = store.get(_BORROWED, b"")
    return None if row is None else codec(Attestation).load(row)


def pruned_height(store: Store) -> int:
    """Every later commit is here, with its blocks. So is this one's record, which they chain from."""
    return int.from_bytes(store.get(_PRUNED, b"") or b"")


def write_pruned_height(height: int) -> Write:
    return _PRUNED, b"", ordered(height)


def sweep(store: Store, height: int) -> list[Write]:
    """Delete one page of what lies below a pruned height. No writes means that nothing is left."""
    record = read_commit(store, height)
    assert record is not None
    blocks_stop = ordered(record.commit.dag) + ordered(floor_after(record.commit.leader.round) + 1)
    stops = {BLOCKS: blocks_stop, COMMITS: ordered(height), CERTIFICATES: ordered(height + 1)}
    limit = max(_PAGE_ROWS, 2 * len(record.frontier))
    return [
        (table, key, None) for table, stop in stops.items() for key, _ in store.scan(table, b"", stop, limit)
    ]


def write_equivocation(evidence: Equivocation) -> Write:
    return EQUIVOCATIONS, _slot_key(evidence.first), codec(Equivocation).encode(evidence)


def has_room_for(store: Store, evidence: Equivocation) -> bool:
    """Whether this evidence is new, and its author has not yet reached the limit on stored evidence."""
    key = _slot_key(evidence.first)
    rows = store.scan(EQUIVOCATIONS, key[:-8], prefix_end(key[:-8]), MAX_EQUIVOCATIONS_PER_VALIDATOR)
    return len(rows) < MAX_EQUIVOCATIONS_PER_VALIDATOR and key not in dict(rows)


def read_equivocations(
    store: Store, limit: int, after: bytes | None = None
) -> list[tuple[bytes, Equivocation]]:
    """Each comes with its key, which as `after` gives the next page."""
    rows = store.scan(EQUIVOCATIONS, b"" if after is None else after + b"\0", None, limit)
    return [(key, codec(Equivocation).load(row)) for key, row in rows]


def _block_key(dag: int, ref: BlockRef) -> bytes:
    return ordered(dag) + ordered(ref.round) + bytes([ref.author]) + ref.digest


def _slot_key(header: Header) -> bytes:
    return ordered(header.dag) + bytes([header.author]) + ordered(header.round)
