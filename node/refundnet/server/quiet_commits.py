"""Keeps what proves the ledger's clock at recent heights that logged nothing.

An entry of the log holds the clock, but an idle network writes none. Each checkpoint also hashes its commit's
changes to the state. For a commit that logged nothing these are little more than the ledger's head, which
holds the clock, so they are a small proof of it. They are not stored, and so are kept here for a while.
"""

from collections import deque

from refundnet_protocol.encoding import pack
from refundnet_protocol.replica import Output

_HEIGHTS = 256
_MAX_ROWS = 64
_MAX_BYTES = 16 * 1024


class QuietCommits:
    def __init__(self) -> None:
        self._changes: deque[tuple[int, bytes]] = deque(maxlen=_HEIGHTS)

    def observe(self, output: Output) -> None:
        for _, execution in output.executed:
            if not execution.entries and sum(len(rows) for _, rows in execution.changes) <= _MAX_ROWS:
                packed = pack(execution.changes)
                if len(packed) <= _MAX_BYTES:
                    self._changes.append((execution.height, packed))

    def latest(self, most_height: int) -> tuple[int, bytes | None]:
        """The last such height up to this one, with its encoded changes. The height is 0 if there is none."""
        return next((each for each in reversed(self._changes) if each[0] <= most_height), (0, None))
