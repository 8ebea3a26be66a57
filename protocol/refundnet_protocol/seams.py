"""What a driver may pass to a replica in place of the real thing. A node passes only `verify_operation`."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from refundnet_protocol import operation
from refundnet_protocol.consensus import block
from refundnet_protocol.gossip.messages import MAX_FRAME_PIECES
from refundnet_protocol.snapshots.download import STEP_BYTES
from refundnet_protocol.snapshots.pieces import CUT_BYTES, PIECE_BYTES
from refundnet_protocol.versions import Rules


class Probe(Enum):
    """Rare paths that leave no mark on a replica's output."""

    INDIRECT_COMMIT = auto()
    INDIRECT_SKIP = auto()
    DIRECT_SKIP = auto()
    LATE_BLOCK = auto()
    REBROADCAST = auto()


class Seams(NamedTuple):
    """The defaults are the protocol's. Every node of one network must have the same sizes."""

    # A simulated state is small, and needs small sizes to make a snapshot of many pieces and answers.
    cut_bytes: int = CUT_BYTES
    piece_bytes: int = PIECE_BYTES
    download_step_bytes: int = STEP_BYTES
    frame_pieces: int = MAX_FRAME_PIECES
    # Simulated nodes share one cache, since each would reach the same result.
    verify_block: Callable[..., block.Block] = block.verify_block
    # A node may have had these very bytes checked on another core.
    verify_operation: Callable[[operation.Operation, Rules], None] = operation.verify_operation
    # It is called each time that the replica takes a rare path.
    probe: Callable[[Probe], None] = lambda _: None


REAL = Seams()
