"""The TCP socket under a connection's libp2p layers, and the place where a peer's bytes are bounded.

py-libp2p takes a length from the peer and reads that much, and its yamux buffers past the window that
it granted. Counting bytes beneath all the layers bounds every such path at once.
"""

from typing import NoReturn

import trio

_RECEIVE_BYTES = 1 << 16


class LinkError(Exception):
    """A connection must end, for the reason given."""


class Wire:
    """Has the `read`, `write` and `close` that libp2p wants of a raw connection."""

    def __init__(self, socket: trio.abc.Stream) -> None:
        self.received_bytes = 0
        self.failure: str | None = None
        """Why reading or writing ended. The layers above swallow or reword our exceptions."""
        self._socket = socket
        self._buffer = bytearray()
        self._allowed_bytes = 0

    def allow(self, count_bytes: int) -> None:
        """Sets how much more may be read before this is called again."""
        self._allowed_bytes = count_bytes

    async def read(self, count_bytes: int) -> bytes:
        """Exactly that many bytes. libp2p gives up after 100 short reads, which a slow link can cause."""
        self._allowed_bytes -= count_bytes
        if self._allowed_bytes < 0:
            self._fail("it sent more than it was granted room for")
        while len(self._buffer) < count_bytes:
            try:
                data = await self._socket.receive_some(_RECEIVE_BYTES)
            except (trio.BrokenResourceError, trio.ClosedResourceError):
                data = b""
            if not data:
                self._fail("the connection closed")
            self.received_bytes += len(data)
            self._buffer += data
        data = bytes(self._buffer[:count_bytes])
        del self._buffer[:count_bytes]
        return data

    async def write(self, data: bytes) -> None:
        try:
            await self._socket.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            self._fail("the connection closed")

    async def close(self) -> None:
        await trio.aclose_forcefully(self._socket)

    def _fail(self, reason: str) -> NoReturn:
        self.failure = self.failure or reason
        raise LinkError(reason)
