"""Locks for py-libp2p's yamux that seldom pause.

Yamux takes seven of trio's locks to pass one message from a writer to a reader. Each is nearly always free,
but taking it still costs a pass of the event loop, and a round of consensus waits for all of those passes.
"""

from typing import Self

import trio

# A peer can pack thousands of frames into one read, and other tasks must run in between.
_PAUSE_EVERY = 32


class QuickLock:
    """As `async with trio.Lock()`, but most uses of a free one do not let other tasks run."""

    def __init__(self) -> None:
        self._lock = trio.Lock()
        self._uses = 0

    async def __aenter__(self) -> None:
        self._uses += 1
        if self._uses % _PAUSE_EVERY and not self._lock.locked():
            self._lock.acquire_nowait()
        else:
            await self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()

    def write_lock(self) -> Self:
        """A stream's read-write lock is only ever taken for writing."""
        return self
