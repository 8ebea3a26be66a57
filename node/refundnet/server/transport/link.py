"""One connection, from its first byte to its end: the handshake, one reader, one writer and a watchdog."""

from collections import deque
from collections.abc import Awaitable, Callable

import trio

from refundnet.server.transport.frames import FrameReader, Hello, Kind, encode_frame, encode_goodbye
from refundnet.server.transport.stack import Identity, Stream, open_stream
from refundnet.server.transport.wire import LinkError, Wire

TICK_S = 1.0
SILENT_TICKS = 4
SILENT_HANDSHAKE_TICKS = 3
HANDSHAKE_TICKS = 15
GOODBYE_S = 1.0
MAX_QUEUED_BYTES = 32 << 20
MESSAGES_PER_TURN = 64
_WRITE_BYTES = 256 << 10

Admit = Callable[["Link"], None]
Deliver = Callable[["Link", list[bytes]], Awaitable[None]]


class Link:
    def __init__(self, socket: trio.abc.Stream, address: str, *, dialed: bool) -> None:
        self.address = address
        self.dialed = dialed
        self.key = b""
        """The peer's public key, once the handshake has proved it."""
        self.version = 0
        self.admitted = False
        self.reason: str | None = None
        """Why the link is ending. The first cause stands."""
        self.ended = trio.Event()
        self._wire = Wire(socket)
        self._frames = FrameReader()
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._queued = trio.Event()
        self._spoke = False
        self._scope = trio.CancelScope()

    async def run(self, identity: Identity, hello: Hello, admit: Admit, deliver: Deliver) -> str:
        """Returns why the connection ended. `admit` turns a peer away by raising `LinkError`."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._watch)
                    async with open_stream(identity, self._wire, dialed=self.dialed) as stream:
                        self.key = stream.key
                        self._enqueue(hello.encode())
                        nursery.start_soon(self._write, stream)
                        await self._read(stream, hello, admit, deliver)
                    nursery.cancel_scope.cancel()
        except* Exception as error:
            # Bad bytes make libp2p raise all sorts, from protobuf's errors to failed assertions.
            self.reason = self.reason or self._wire.failure or _describe(error)
        finally:
            self.reason = self.reason or "this node is stopping"
            self.ended.set()
            await self._wire.close()
        return self.reason

    def send(self, message: bytes) -> None:
        if self.reason is not None:
            return
        if self._queued_bytes + len(message) > MAX_QUEUED_BYTES:
            self.abort(f"it fell more than {MAX_QUEUED_BYTES >> 20} MB behind in reading")
        else:
            self._enqueue(encode_frame(Kind.MESSAGE, message))

    def close(self, reason: str) -> None:
        """Tells the peer why, and gives it a moment to hear that. Nothing more is delivered."""
        if self.reason is None:
            self.reason = reason
            self._enqueue(encode_goodbye(reason))
            self._scope.deadline = trio.current_time() + GOODBYE_S

    def abort(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._scope.cancel()

    def _enqueue(self, frame: bytes) -> None:
        self._queue.append(frame)
        self._queued_bytes += len(frame)
        self._spoke = True
        self._queued.set()

    async def _write(self, stream: Stream) -> None:
        while True:
            await self._queued.wait()
            self._queued = trio.Event()
            while self._queue:
                # A write costs about the same for one small frame as for fifty.
                data = bytearray()
                while self._queue and len(data) < _WRITE_BYTES:
                    data += self._queue.popleft()
                await stream.write(bytes(data))
                self._queued_bytes -= len(data)

    async def _read(self, stream: Stream, hello: Hello, admit: Admit, deliver: Deliver) -> None:
        try:
            while (first := self._frames.take()) is None:
                self._frames.feed(await stream.read())
            self.version = hello.agree(*first)
            admit(self)
            self.admitted = True
            while True:
                messages, goodbye = self._take_messages()
                if messages and self.reason is None:
                    await deliver(self, messages)
                if goodbye is not None:
                    self.abort(f"it said goodbye: {goodbye}")
                    return
                if len(messages) < MESSAGES_PER_TURN:
                    self._frames.feed(await stream.read())
        except LinkError as error:
            self.close(str(error))
            # Closing now would lose the goodbye: yamux discards unread data when a socket closes.
            await trio.sleep_forever()

    def _take_messages(self) -> tuple[list[bytes], str | None]:
        messages: list[bytes] = []
        while len(messages) < MESSAGES_PER_TURN and (frame := self._frames.take()) is not None:
            kind, body = frame
            if kind is Kind.MESSAGE:
                messages.append(body)
            elif kind is Kind.GOODBYE:
                return messages, body.decode(errors="replace")
            elif kind is Kind.HELLO:
                raise LinkError("a second hello")
        return messages, None

    async def _watch(self) -> None:
        """Counts ticks, not seconds: a pause of our own is one tick, and no reason to drop a peer."""
        ticks = silent_ticks = received_bytes = 0
        while True:
            await trio.sleep(TICK_S)
            ticks += 1
            silent_ticks = silent_ticks + 1 if self._wire.received_bytes == received_bytes else 0
            received_bytes = self._wire.received_bytes
            if silent_ticks >= (SILENT_TICKS if self.admitted else SILENT_HANDSHAKE_TICKS):
                self.abort("it went silent")
            elif not self.admitted and ticks >= HANDSHAKE_TICKS:
                self.abort("its handshake took too long")
            elif self.admitted and not self._spoke:
                self._enqueue(encode_frame(Kind.KEEP_ALIVE))
            self._spoke = False


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, LinkError):
        return str(error)
    return f"libp2p: {type(error).__name__}: {error}"[:200]
