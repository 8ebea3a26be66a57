"""Answers to peers' requests, from the store. Each is one frame, within the asker's allowance."""

from collections.abc import Iterable, Iterator
from itertools import islice

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.commit import Commit
from refundnet_protocol.gossip.messages import (
    MAX_FRAME_BLOCKS,
    MAX_FRAME_COMMITS,
    MAX_FRAME_LINKS,
    Blocks,
    Commits,
    FetchBlocks,
    FetchCommits,
    FetchRounds,
)
from refundnet_protocol.gossip.peers import HORIZON_ROUNDS, Allowance
from refundnet_protocol.store import Store

# An answer ends with the block that passes this size, which keeps it within a frame.
ANSWER_BYTES = 2 * 1024 * 1024
_MAX_ANSWER_REFS = 50_000
_MAX_SCANNED_BLOCKS = 8192
_ROW_COST_BYTES = 256


def blocks_by_ref(store: Store, request: FetchBlocks, allowance: Allowance) -> Blocks | None:
    allowance.spend(len(request.refs) * _ROW_COST_BYTES)
    found = (archive.read_raw_block(store, ref, request.dag) for ref in request.refs)
    return _one_frame_of((raw for raw in found if raw), allowance)


def blocks_by_round(store: Store, request: FetchRounds, allowance: Allowance) -> Blocks | None:
    vector = request.vector

    def lacking() -> Iterator[bytes]:
        # A long-dead validator's entry must not send the scan back to its last round.
        first_round = max(min(vector), max(vector) - HORIZON_ROUNDS) + 1
        for ref, raw in islice(archive.raw_blocks_from(store, first_round, request.dag), _MAX_SCANNED_BLOCKS):
            allowance.spend(_ROW_COST_BYTES)
            if ref.round > vector[ref.author]:
                yield raw

    return _one_frame_of(lacking(), allowance)


def certified_commits(store: Store, request: FetchCommits, allowance: Allowance) -> Commits | None:
    first = request.first_height
    count = min(MAX_FRAME_COMMITS, archive.certified_height(store) - first + 1)
    if first == 0 or count <= 0:
        return None
    records = archive.read_commits(store, first, count)
    commits: list[Commit] = []
    refs = 0
    for record in records:
        refs += len(record.commit.blocks)
        if refs <= _MAX_ANSWER_REFS:
            commits.append(record.commit)
    allowance.spend(refs * _ROW_COST_BYTES)
    certificate = archive.certificate_covering(store, commits[-1].height) if commits else None
    # An asker that gets no answer fetches the blocks by round, and decides the commits itself.
    if certificate is None or certificate.highest_vote - first >= MAX_FRAME_LINKS:
        return None
    span = certificate.highest_vote - first + 1
    if span > len(records):
        allowance.spend((span - len(records)) * _ROW_COST_BYTES)
        records += archive.read_commits(store, first + len(records), span - len(records))
    return Commits(tuple(commits), tuple(record.link for record in records[:span]), certificate)


def _one_frame_of(raws: Iterable[bytes], allowance: Allowance) -> Blocks | None:
    blocks = []
    size_bytes = 0
    for raw in islice(raws, MAX_FRAME_BLOCKS):
        blocks.append(raw)
        size_bytes += len(raw)
        if size_bytes >= ANSWER_BYTES:
            break
    allowance.spend(size_bytes)
    return Blocks(tuple(blocks)) if blocks else None
