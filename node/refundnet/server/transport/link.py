"""One connection, from its first byte to its end: the handshake, one reader, one writer and a watchdog."""

from collections import deque
from collections.abc import Awaitable, Callable

import trio

from refundnet.server.transport.frames import FrameReader, Hello, Kind, Outdated, encode_frame, encode_goodbye
from refundnet.server.transport.stack import Identity, Stream, open_stream
from refundnet.server.transport.wire import LinkError, Wire
from refundnet.web.addresses import Address
from refundnet.web.shares import Caller, Rate, client_of

TICK_S = 1.0
SILENT_TICKS = 4
SILENT_HANDSHAKE_TICKS = 3
HANDSHAKE_TICKS = 15
GOODBYE_S = 1.0
MAX_QUEUED_BYTES = 32 << 20
FRAMES_PER_TURN = 64
_TURN_BYTES = 256 << 10
FOLLOWER_BYTES_PER_S = 8 << 20
VALIDATOR_BYTES_PER_S = 64 << 20
# A frame counts against the rate as at least this, since a small one still costs time.
LEAST_FRAME_BYTES = 4 << 10
_WRITE_BYTES = 256 << 10

Frame = tuple[Kind, bytes]
Admit = Callable[["Link"], None]
Deliver = Callable[["Link", list[Frame]], Awaitable[None]]


class Link:
    def __init__(self, socket: trio.SocketStream, *, dialed: bool) -> None:
        """Raises `OSError` if the other end has gone already."""
        host, port = socket.socket.getpeername()[:2]
        self.host: str = host.removeprefix("::ffff:")
        self.address = Address(self.host, port).host_port
        self.local_host: str = socket.socket.getsockname()[0].removeprefix("::ffff:")
        self.caller = Caller(client_of(self.host))
        self.rate = Rate(FOLLOWER_BYTES_PER_S)
        self.dialed = dialed
        self.key = b""
        """The peer's public key, once the handshake has proved it."""
        self.newest_version = 0
        """The newest protocol version that the peer offered."""
        self.required_version: int | None = None
        """The oldest that it offered, if this release lacks even that."""
        self.admitted = False
        self.reason: str | None = None
        """Why the link is ending. The first cause stands."""
        self.ended = trio.Event()
        self._wire = Wire(socket)
        self._frames = FrameReader()
        self._queue: deque[bytes] = deque()
        self.queued_bytes = 0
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

    def send(self, message: bytes, kind: Kind = Kind.MESSAGE) -> None:
        if self.reason is not None:
            return
        if self.queued_bytes + len(message) > MAX_QUEUED_BYTES:
            self.abort(f"it fell more than {MAX_QUEUED_BYTES >> 20} MB behind in reading")
        else:
            self._enqueue(encode_frame(kind, message))

    def close(self, reason: str) -> None:
        """Tells the peer why, and gives it a moment to hear that. Nothing more is delivered."""
        if self.reason is None:
            self.reason = reason
            self._enqueue(encode_goodbye(reason))
            self._scope.deadline = trio.current_time() + GOODBYE_S

    def abort(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._queue.clear()
        self._scope.cancel()

    def _enqueue(self, frame: bytes) -> None:
        self._queue.append(frame)
        self.queued_bytes += len(frame)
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
                self.queued_bytes -= len(data)

    async def _read(self, stream: Stream, hello: Hello, admit: Admit, deliver: Deliver) -> None:
        try:
            while (first := self._frames.take()) is None:
                self._frames.feed(await stream.read())
            kind, body = first
            self.newest_version = hello.agree(kind, body)
            admit(self)
            self.admitted = True
            while True:
                frames = self._take_frames()
                if not frames:
                    self._frames.feed(await stream.read())
                    continue
                goodbye = next((body for kind, body in frames if kind is Kind.GOODBYE), None)
                if goodbye is not None:
                    frames = frames[: frames.index((Kind.GOODBYE, goodbye))]
                if frames and self.reason is None:
                    await deliver(self, frames)
                if goodbye is not None:
                    self.abort(f"it said goodbye: {goodbye.decode(errors='replace')}")
                    return
                await self._keep_to_rate(frames)
        except LinkError as error:
            if isinstance(error, Outdated):
                self.required_version = error.version
            self.close(str(error))
            # Closing now would lose the goodbye: yamux discards unread data when a socket closes.
            await trio.sleep_forever()

    def _take_frames(self) -> list[Frame]:
        """One turn's worth."""
        frames: list[Frame] = []
        size_bytes = 0
        while len(frames) < FRAMES_PER_TURN and size_bytes < _TURN_BYTES and (frame := self._frames.take()):
            if frame[0] is Kind.HELLO:
                raise LinkError("a second hello")
            frames.append(frame)
            size_bytes += len(frame[1])
        return frames

    async def _keep_to_rate(self, frames: list[Frame]) -> None:
        """A peer past its rate is not read from, and so loses nothing but time."""
        self.rate.spend(sum(max(len(body), LEAST_FRAME_BYTES) for _, body in frames))
        # With nothing left over, the next read lets other tasks run anyway.
        if (wait_s := self.rate.wait_s()) or not self._frames.is_empty:
            await trio.sleep(wait_s)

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
