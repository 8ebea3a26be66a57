"""Hypercorn's trio worker, behind an accept loop of our own.

`hypercorn.trio.serve` takes connections without limit, lets an error in one end the whole process, and
never finishes stopping while a client refuses to read. Consensus shares this process, so we cannot use it.

A newcomer is never turned away for lack of room, or whoever held sockets open could lock everyone out.
The client with the most connections loses the one that it has used least lately.

Hypercorn has no public way to turn HTTP/2 off, or to hear that a client has gone. `_Connection._read_data`
therefore uses two of its private methods, which is why pyproject.toml allows only one minor version of it.
"""

import logging
import socket
import ssl
from collections.abc import Callable
from typing import Any

import structlog
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Event, RawData, Updated
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

from refundnet.web.listeners import open_files_allowed
from refundnet.web.shares import CALLER, Caller, client_of

MAX_CONNECTIONS = 1024
MAX_UNSENT_BYTES = 32 << 20
MAX_HEAD_BYTES = 16 << 10
# Longer than clients keep an idle connection, so that it is not closed just as a request sets out.
IDLE_S = 30
HANDSHAKE_S = 10
GRACE_S = 2.0

log = structlog.get_logger()


class HttpServer:
    def __init__(
        self, app: Any, tls: ssl.SSLContext | None = None, on_cut: Callable[[str], None] = lambda cause: None
    ) -> None:
        self.app = app
        self.config = Config()
        self.config.errorlog = logging.getLogger("hypercorn")
        self.config.include_server_header = False
        self.config.keep_alive_timeout = IDLE_S
        self.config.ssl_handshake_timeout = HANDSHAKE_S
        self.config.h11_max_incomplete_size = MAX_HEAD_BYTES
        self.config.max_app_queue_size = 3
        self.context = WorkerContext(None)
        self.connections = _Connections(on_cut)
        self._tls = tls

    async def run(self, listening: socket.socket, stop: trio.Event) -> None:
        """Once `stop` is set, requests under way get a moment to finish."""
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        async with trio.open_nursery() as serving:
            try:
                async with trio.open_nursery() as accepting:
                    accepting.start_soon(self._accept, listener, serving)
                    await stop.wait()
                    accepting.cancel_scope.cancel()
                await self.context.terminated.set()
                with trio.move_on_after(GRACE_S):
                    while self.connections.count:
                        await trio.sleep(0.01)
            finally:
                self.connections.cut_all()
                serving.cancel_scope.cancel()

    async def _accept(self, listener: trio.SocketListener, serving: trio.Nursery) -> None:
        await trio.serve_listeners(self._serve, [listener], handler_nursery=serving)

    async def _serve(self, stream: trio.SocketStream) -> None:
        try:
            connection = _Connection(self, stream, self._tls)
        except OSError:
            return
        CALLER.set(Caller(connection.client, connection.cut))
        self.connections.add(connection)
        try:
            with connection.scope:
                await connection.run()
        except* Exception as error:
            log.debug("API connection failed", exc_info=error)
        finally:
            self.connections.remove(connection)


class _Connection(TCPServer):
    def __init__(self, server: HttpServer, plain: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        self.client = client_of(plain.socket.getpeername()[0])
        self.scope = trio.CancelScope()
        self._socket = plain.socket
        self._connections = server.connections
        stream: Any = trio.SSLStream(plain, tls, server_side=True, https_compatible=True) if tls else plain
        self._app = server.app
        super().__init__(
            ASGIWrapper(self._answer), server.config, server.context, ConnectionState({}), stream
        )

    def cut(self) -> None:
        # Hypercorn shields its writes from cancellation. Only closing the socket ends one.
        self._socket.close()
        self.scope.cancel()
        self._connections.remove(self)

    async def _answer(self, scope: Any, receive: Any, send: Any, /) -> None:
        async def counting(message: Any) -> None:
            # The body is in memory already, and stays there for as long as its head waits to be sent.
            if length := dict(message.get("headers", ())).get(b"content-length"):
                self._connections.sending(self, int(length))
            await send(message)

        await self._app(scope, receive, counting)

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, Updated) and not event.idle:
            self._connections.used(self)
        if not isinstance(event, RawData):
            return await super().protocol_send(event)
        self._connections.sending(self, len(event.data))
        try:
            await super().protocol_send(event)
        except trio.BusyResourceError:
            # Hypercorn is closing the socket in another task.
            self.cut()
        finally:
            self._connections.sent(self)

    async def _read_data(self) -> None:
        # One HTTP/2 connection would carry a hundred requests past the limits on connections.
        self.protocol.protocol._check_protocol = _stay_on_http_1  # type: ignore[union-attr, method-assign]
        await super()._read_data()
        # The client has gone. Hypercorn would keep its socket, and any wait of its, until they time out.
        self.cut()


async def _stay_on_http_1(event: object) -> None:
    pass


class _Connections:
    """Those that are open, by client. Every dictionary here has its oldest first."""

    def __init__(self, on_cut: Callable[[str], None]) -> None:
        self.count = 0
        # Where descriptors are scarce, half of them are left for peers and files.
        self._most = min(MAX_CONNECTIONS, open_files_allowed() // 2)
        self._on_cut = on_cut
        self._by_client: dict[str, dict[_Connection, None]] = {}
        self._unsent: dict[_Connection, int] = {}
        self._unsent_bytes = 0

    def add(self, connection: _Connection) -> None:
        self._by_client.setdefault(connection.client, {})[connection] = None
        self.count += 1
        if self.count > self._most:
            self._on_cut("connections")
            busiest = max(self._by_client.values(), key=len)
            next(iter(busiest)).cut()

    def remove(self, connection: _Connection) -> None:
        self.sent(connection)
        if connection in (theirs := self._by_client.get(connection.client, {})):
            del theirs[connection]
            self.count -= 1
            if not theirs:
                del self._by_client[connection.client]

    def used(self, connection: _Connection) -> None:
        if connection in (theirs := self._by_client.get(connection.client, {})):
            theirs[connection] = theirs.pop(connection)

    def sending(self, connection: _Connection, size_bytes: int) -> None:
        size_bytes = max(size_bytes, self._unsent.get(connection, 0))
        self.sent(connection)
        while self._unsent and self._unsent_bytes + size_bytes > MAX_UNSENT_BYTES:
            self._on_cut("unread")
            next(iter(self._unsent)).cut()
        self._unsent[connection] = size_bytes
        self._unsent_bytes += size_bytes

    def sent(self, connection: _Connection) -> None:
        self._unsent_bytes -= self._unsent.pop(connection, 0)

    def cut_all(self) -> None:
        for connection in [each for theirs in self._by_client.values() for each in theirs]:
            connection.cut()
