"""How far each validator's clock is from ours, by the timestamps of its blocks as they arrive.

A block's travel only makes its author's clock look slow, so the highest of its last few readings is taken.
It only advises operators: no verdict depends on it.
"""

from collections import deque

from refundnet_protocol.consensus.block import Block

# A difference of this much is worth an operator's notice.
NOTABLE_SKEW_MS = 2000
_READINGS = 3


class Skews:
    def __init__(self) -> None:
        # By author: a block's timestamp, less the replica's own timer as it came.
        self._readings: dict[int, deque[int]] = {}

    def note(self, block: Block, now_ms: int) -> None:
        self._readings.setdefault(block.author, deque(maxlen=_READINGS)).append(block.timestamp_ms - now_ms)

    def skew_ms(self, author: int, now_ms: int, wall_ms: int) -> int | None:
        """Above zero if that validator's clock is ahead of ours."""
        readings = self._readings.get(author)
        return max(readings) + now_ms - wall_ms if readings else None
