"""Hypercorn's trio worker, behind an accept loop of our own.

`hypercorn.trio.serve` takes connections without limit, lets an error in one end the whole process, and
never finishes stopping while a client refuses to read. Consensus shares this process, so it cannot.
"""

import json
import logging
import socket
from contextlib import suppress
from typing import Any

import structlog
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

MAX_CONNECTIONS = 2048
# Longer than clients keep an idle connection, so that it is not closed just as a request sets out.
IDLE_S = 30
GRACE_S = 2.0

_PROBLEM = json.dumps(
    {"title": "Too many connections", "status": 503, "detail": "Try again, or use another node."}
).encode()
_BUSY = (
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"
    b"Content-Type: application/problem+json\r\nContent-Length: %d\r\n\r\n%b" % (len(_PROBLEM), _PROBLEM)
)

log = structlog.get_logger()


class HttpServer:
    def __init__(self, app: Any) -> None:
        self._app = ASGIWrapper(app)
        self._config = Config()
        self._config.errorlog = logging.getLogger("hypercorn")
        self._config.include_server_header = False
        self._config.keep_alive_timeout = IDLE_S
        self._context = WorkerContext(None)
        self._streams: set[trio.SocketStream] = set()

    async def run(self, listening: socket.socket, stop: trio.Event) -> None:
        """Once `stop` is set, requests under way get a moment to finish."""
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        async with trio.open_nursery() as connections:
            try:
                async with trio.open_nursery() as accepting:
                    accepting.start_soon(self._accept, listener, connections)
                    await stop.wait()
                    accepting.cancel_scope.cancel()
                await self._context.terminated.set()
                with trio.move_on_after(GRACE_S):
                    while self._streams:
                        await trio.sleep(0.01)
            finally:
                # Hypercorn shields its writes from cancellation. Only closing the socket ends one.
                for stream in self._streams:
                    stream.socket.close()
                connections.cancel_scope.cancel()

    async def _accept(self, listener: trio.SocketListener, connections: trio.Nursery) -> None:
        await trio.serve_listeners(self._serve, [listener], handler_nursery=connections)

    async def _serve(self, stream: Any) -> None:
        if len(self._streams) >= MAX_CONNECTIONS:
            with suppress(trio.BrokenResourceError):
                await stream.send_all(_BUSY)
            return
        self._streams.add(stream)
        try:
            await TCPServer(self._app, self._config, self._context, ConnectionState({}), stream).run()
        except* Exception as error:
            log.debug("API connection failed", exc_info=error)
        finally:
            self._streams.remove(stream)
