"""Answers to peers' requests, from the store. Each is one frame, within the asker's allowance."""

from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import MAX_BLOCK_BYTES
from refundnet_protocol.consensus.commit import Commit
from refundnet_protocol.consensus.handovers import read_handovers
from refundnet_protocol.encoding import pack
from refundnet_protocol.gossip.messages import (
    MAX_FRAME_BLOCKS,
    MAX_FRAME_COMMITS,
    MAX_FRAME_HANDOVERS,
    MAX_FRAME_LINKS,
    MAX_FRAME_PIECES,
    MAX_FRAME_SIGNED_BYTES,
    Answer,
    Blocks,
    Commits,
    FetchBlocks,
    FetchCommits,
    FetchHandovers,
    FetchPieces,
    FetchRounds,
    FetchSnapshot,
    Handovers,
    Pieces,
    Request,
)
from refundnet_protocol.gossip.peers import HORIZON_ROUNDS, Allowance
from refundnet_protocol.snapshots.manifest import read_snapshot
from refundnet_protocol.snapshots.pieces import read_piece
from refundnet_protocol.store import Store

# An answer ends with the piece or block that passes its size, which keeps it within a frame.
PIECE_ANSWER_BYTES = 2 * 1024 * 1024
BLOCK_ANSWER_BYTES = MAX_FRAME_SIGNED_BYTES - MAX_BLOCK_BYTES
_MAX_ANSWER_REFS = 50_000
_MAX_SCANNED_BLOCKS = 8192
_ROW_COST_BYTES = 256


def answer(
    store: Store, request: Request, allowance: Allowance, frame_pieces: int = MAX_FRAME_PIECES
) -> Answer | None:
    match request:
        case FetchBlocks():
            return blocks_by_ref(store, request, allowance)
        case FetchRounds():
            return blocks_by_round(store, request, allowance)
        case FetchCommits():
            return certified_commits(store, request, allowance)
        case FetchHandovers():
            handovers = tuple(read_handovers(store, request.first_dag, MAX_FRAME_HANDOVERS))
            allowance.spend(len(pack(handovers)))
            return Handovers(handovers) if handovers else None
        case FetchSnapshot():
            snapshot = read_snapshot(store)
            allowance.spend(len(pack(snapshot)))
            return snapshot
        case FetchPieces():
            found = (read_piece(store, number) for number in range(request.below - 1, request.lowest - 1, -1))
            held = filter(None, takewhile(bool, found))
            pieces = _one_frame_of(held, frame_pieces, PIECE_ANSWER_BYTES, allowance)
            return Pieces(request.below, pieces) if pieces else None


def blocks_by_ref(store: Store, request: FetchBlocks, allowance: Allowance) -> Blocks | None:
    allowance.spend(len(request.refs) * _ROW_COST_BYTES)
    found = (archive.read_raw_block(store, ref, request.dag) for ref in request.refs)
    return _blocks(filter(None, found), allowance)


def blocks_by_round(store: Store, request: FetchRounds, allowance: Allowance) -> Blocks | None:
    vector = request.vector

    def lacking() -> Iterator[bytes]:
        # A validator that has long been silent has a low round in the vector. The scan must not start from
        # there.
        first_round = max(min(vector), max(vector) - HORIZON_ROUNDS) + 1
        rows = islice(archive.raw_blocks_from(store, first_round, request.dag), _MAX_SCANNED_BLOCKS)
        for (round, author, _), raw in rows:
            allowance.spend(_ROW_COST_BYTES)
            if author < len(vector) and round > vector[author]:
                yield raw

    return _blocks(lacking(), allowance)


def certified_commits(store: Store, request: FetchCommits, allowance: Allowance) -> Commits | None:
    first = request.first_height
    if first <= archive.pruned_height(store):
        return _commit_of_snapshot(store, first, allowance)
    height, borrowed = archive.certified_height(store), None
    if first > height and (borrowed := archive.read_borrowed(store)):
        height = borrowed.certificate.height
        allowance.spend(len(borrowed.links) * _ROW_COST_BYTES)
    count = min(MAX_FRAME_COMMITS, height - first + 1)
    if count <= 0:
        return None
    records = archive.read_commits(store, first, count)
    commits: list[Commit] = []
    refs = 0
    for record in records:
        refs += len(record.commit.blocks)
        if refs <= _MAX_ANSWER_REFS and record.commit.dag == records[0].commit.dag:
            commits.append(record.commit)
    allowance.spend(refs * _ROW_COST_BYTES)
    if not commits:
        return None
    certificate = (
        borrowed.certificate if borrowed else archive.certificate_covering(store, commits[-1].height)
    )
    # An asker that gets no answer fetches the blocks by round, and decides the commits itself.
    if certificate is None or certificate.highest_vote - first >= MAX_FRAME_LINKS:
        return None
    lent = borrowed.links[max(0, first - borrowed.base.height - 1) :] if borrowed else ()
    span = certificate.highest_vote - first + 1 - len(lent)
    if span > len(records):
        allowance.spend((span - len(records)) * _ROW_COST_BYTES)
        records += archive.read_commits(store, first + len(records), span - len(records))
    return Commits(tuple(commits), (*(record.link for record in records[:span]), *lent), certificate)


def _commit_of_snapshot(store: Store, height: int, allowance: Allowance) -> Commits | None:
    """A node that has just taken a snapshot has no other certificate to show."""
    snapshot = read_snapshot(store)
    allowance.spend(len(pack(snapshot)))
    if snapshot is None or snapshot.height != height or len(snapshot.attestation.links) > MAX_FRAME_LINKS:
        return None
    return Commits((snapshot.manifest.commit,), snapshot.attestation.links, snapshot.attestation.certificate)


def _blocks(raws: Iterable[bytes], allowance: Allowance) -> Blocks | None:
    blocks = _one_frame_of(raws, MAX_FRAME_BLOCKS, BLOCK_ANSWER_BYTES, allowance)
    return Blocks(blocks) if blocks else None


def _one_frame_of(
    raws: Iterable[bytes], most: int, full_bytes: int, allowance: Allowance
) -> tuple[bytes, ...]:
    taken = []
    size_bytes = 0
    for raw in islice(raws, most):
        taken.append(raw)
        size_bytes += len(raw)
        if size_bytes >= full_bytes:
            break
    allowance.spend(size_bytes + len(taken) * _ROW_COST_BYTES)
    return tuple(taken)
