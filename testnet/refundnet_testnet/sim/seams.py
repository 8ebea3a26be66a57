"""What the simulator passes to its replicas in place of the real thing."""

from collections.abc import Callable
from typing import Any

from refundnet_protocol.consensus.block import Block, BlockRef, Envelope, verify_block
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.seams import Seams


def shared_verifier() -> Callable[..., Block]:
    """A `verify_block` that the nodes of one network share, so that each valid block is checked once.

    Failures are not remembered, so each node refuses a bad block by itself.
    """
    blocks: dict[bytes, Block] = {}

    def verify_once(committee: Committee, ref: BlockRef, envelope: Envelope, raw: bytes, *rest: Any) -> Block:
        if raw not in blocks:
            blocks[raw] = verify_block(committee, ref, envelope, raw, *rest)
        return blocks[raw]

    return verify_once


def with_small_pieces(seams: Seams) -> Seams:
    """At the real sizes, a run's whole state would fit one piece of a snapshot and one answer."""
    return seams._replace(cut_bytes=8192, piece_bytes=8192, download_step_bytes=32_768, frame_pieces=4)
