"""Commits with their blocks, and evidence of equivocation."""

from typing import Annotated

import trio
from fastapi import APIRouter, Path, Query

from refundnet.api.answers import MAX_PAGE_BYTES, json_of
from refundnet.api.parameters import MAX_NUMBER, Node, Paging, Wait
from refundnet.api.problems import Refusal, pruned
from refundnet.api.rendering import base64_of
from refundnet.server.service import Service
from refundnet.views.commits import Block, BlockRef, Commit, Equivocation
from refundnet.views.deriving import derive
from refundnet.views.pages import Page
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Header
from refundnet_protocol.consensus.commit import CommitRecord
from refundnet_protocol.schema import codec

router = APIRouter(prefix="/v1", tags=["consensus"])


@router.get("/commits")
async def list_commits(service: Node, paging: Paging) -> Page[Commit]:
    """Commits after a height or, with none given, from the oldest that this node keeps."""
    after = paging.after
    if after is None:
        oldest = archive.read_commits(service.store, 1, 1)
        after = oldest[0].height - 1 if oldest else service.ledger.height
    commits: list[Commit] = []
    size_bytes = 0
    while after < service.ledger.height:
        if len(commits) == paging.limit or size_bytes >= MAX_PAGE_BYTES:
            return Page(tuple(commits), str(after))
        after += 1
        commits.append(commit_view(service, after))
        size_bytes += len(json_of(commits[-1]))
        await trio.lowlevel.checkpoint()
    return Page(tuple(commits))


@router.get("/commits/{height}")
async def get_commit(
    service: Node,
    height: Annotated[int, Path(ge=1, le=MAX_NUMBER)],
    wait: Wait = 0,
    encoded: Annotated[bool, Query(description="Add each block's signed bytes.")] = False,
) -> Commit:
    """One commit. 410 if this node has pruned it."""
    await service.wait_for_height(height, wait)
    return commit_view(service, height, encoded=encoded)


@router.get("/equivocations")
async def list_equivocations(service: Node, paging: Paging) -> Page[Equivocation]:
    """Evidence that this node holds of a validator signing two blocks for one round."""
    rows = archive.read_equivocations(service.store, paging.limit, paging.after_key)
    return paging.page(rows, lambda row: _equivocation_view(row[1]), lambda row: row[0])


def commit_view(service: Service, height: int, *, encoded: bool = False) -> Commit:
    if not 1 <= height <= service.ledger.height:
        raise Refusal(404, "not_found", f"this node has commits 1 to {service.ledger.height}, not {height}")
    record = archive.read_commit(service.store, height)
    if record is None:
        raise pruned(f"commit {height}")
    return Commit(
        height=height,
        digest=record.link.commit_digest.hex(),
        dag=record.commit.dag,
        timestamp_ms=record.commit.timestamp_ms,
        checkpoint=record.checkpoint.hex(),
        log_root=record.link.log_root.hex(),
        changes_digest=record.link.changes_digest.hex(),
        certified=archive.certified_height(service.store) >= height,
        frontier=record.frontier,
        blocks=tuple(_block_view(service, record, at, encoded) for at in range(len(record.vectors))),
    )


def _block_view(service: Service, record: CommitRecord, at: int, encoded: bool) -> Block:
    ref = record.commit.blocks[at]
    block = archive.read_block(service.store, service.genesis.network, ref, record.commit.dag)
    if block is None:
        raise pruned(f"the blocks of commit {record.height}")
    return Block(
        round=ref.round,
        author=ref.author,
        digest=ref.digest.hex(),
        timestamp_ms=block.timestamp_ms,
        parents=tuple(derive(BlockRef, each) for each in block.parents),
        vector=record.vectors[at],
        operations=tuple(operation.id.hex() for operation in block.operations),
        encoded=base64_of(block.raw) if encoded else None,
    )


def _equivocation_view(evidence: archive.Equivocation) -> Equivocation:
    first, second = evidence
    encode = codec(Header).encode
    return derive(Equivocation, first, first=base64_of(encode(first)), second=base64_of(encode(second)))
