"""One process that forwards TCP between a local network's nodes, and can cut or delay each link.

    python -m refundnet_testnet.relay HOST CONTROL_PORT [PORT:TARGET_HOST:TARGET_PORT]...

Each link is a listening port. The control port takes one line of JSON that names every faulty link by its
port, such as `{"cut": [7001], "delay_ms": {"7002": 200}}`, and answers `ok` once that is in force.

Latency is measured through this process, so it uses asyncio's callbacks, which cost no task switch per read.
"""

import asyncio
import json
import signal
import socket
import sys
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from typing import cast

MAX_DELAY_MS = 60_000
_MAX_DELAYED_BYTES = 8 * 1024 * 1024
_TIMEOUT_S = 10


class _Host:
    """A stopped container's name takes seconds to fail, so each name has its own thread and look-up."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._thread = ThreadPoolExecutor(1)
        self._lookup: asyncio.Future[str] | None = None

    async def address(self) -> str:
        if self._lookup is None or self._lookup.done():
            loop = asyncio.get_running_loop()
            self._lookup = loop.run_in_executor(self._thread, socket.gethostbyname, self._name)
            # Its callers may all have given up by the time it fails.
            self._lookup.add_done_callback(lambda lookup: lookup.cancelled() or lookup.exception())
        return await asyncio.shield(self._lookup)


class _Link:
    """One listening port, where it leads, and its faults."""

    def __init__(self, host: _Host, port: int) -> None:
        self.host, self.port = host, port
        self.cut = False
        self.delay_s = 0.0
        self.ends: set[_End] = set()


class _End(asyncio.Protocol):
    """One of a relayed connection's two sockets. What it reads, its partner writes."""

    def __init__(self, link: _Link, partner: "_End | None" = None) -> None:
        self._link = link
        self._partner = partner
        self._loop = asyncio.get_running_loop()
        self._dial: asyncio.Task[None] | None = None
        # Bytes on their way, with when they are due. An empty entry stands for the end of the stream.
        self._delayed: deque[tuple[float, bytes]] = deque()
        self._delayed_bytes = 0
        self._partner_is_full = False
        self._early = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._link.ends.add(self)
        if self._link.cut:
            self.transport.abort()
        elif self._partner is None:
            self._dial = self._loop.create_task(self._connect())
        elif self._partner.transport.is_closing():
            self.transport.abort()
        else:
            self._partner._partner = self
            self._partner._pass_on_early()

    async def _connect(self) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                address = await self._link.host.address()
                await self._loop.create_connection(partial(_End, self._link, self), address, self._link.port)
        except OSError:
            self.transport.abort()

    def _pass_on_early(self) -> None:
        self.transport.resume_reading()
        if self._early:
            self.data_received(self._early)
            self._early = b""

    def data_received(self, data: bytes) -> None:
        if self._partner is None:
            # Early releases of Python 3.11 ignore a pause that is asked for in `connection_made`.
            self._early += data
            self.transport.pause_reading()
            return
        if not self._link.delay_s and not self._delayed:
            self._deliver(data)
            return
        if not self._delayed:
            self._loop.call_later(self._link.delay_s, self._release)
        self._delayed.append((self._loop.time() + self._link.delay_s, data))
        self._delayed_bytes += len(data)
        self._throttle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._link.ends.discard(self)
        self.data_received(b"")

    def _release(self) -> None:
        while self._delayed and self._delayed[0][0] <= self._loop.time():
            data = self._delayed.popleft()[1]
            self._delayed_bytes -= len(data)
            self._deliver(data)
        if self._delayed:
            self._loop.call_at(self._delayed[0][0], self._release)
        self._throttle()

    def _deliver(self, data: bytes) -> None:
        if self._partner is None or self._partner.transport.is_closing():
            return
        if data:
            self._partner.transport.write(data)
        else:
            self._partner.transport.close()

    def pause_writing(self) -> None:
        self._report_full(True)

    def resume_writing(self) -> None:
        self._report_full(False)

    def _report_full(self, full: bool) -> None:
        assert self._partner is not None
        self._partner._partner_is_full = full
        self._partner._throttle()

    def _throttle(self) -> None:
        # A sender must feel a slow or paused receiver, as it would without the relay.
        if self._partner_is_full or self._delayed_bytes > _MAX_DELAYED_BYTES:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()


def _apply(links: dict[int, _Link], line: bytes) -> None:
    request = json.loads(line)
    cut = {links[port] for port in request["cut"]}
    delays_ms = {links[int(port)]: delay_ms for port, delay_ms in dict(request["delay_ms"]).items()}
    if not all(0 <= delay_ms <= MAX_DELAY_MS for delay_ms in delays_ms.values()):
        raise ValueError(f"a delay is from 0 to {MAX_DELAY_MS} ms")
    for link in links.values():
        link.cut = link in cut
        link.delay_s = delays_ms.get(link, 0) / 1000
        if link.cut:
            for end in link.ends:
                end.transport.abort()


async def _control(
    links: dict[int, _Link], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer):
        try:
            _apply(links, await asyncio.wait_for(reader.readline(), _TIMEOUT_S))
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            writer.write(f"refused: {error!r}\n".encode())
        else:
            writer.write(b"ok\n")


async def _serve(host: str, control_port: str, *routes: str) -> None:
    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopped.set)
    links, host_named = {}, cache(_Host)
    for route in routes:
        port, target_host, target_port = route.split(":")
        links[int(port)] = link = _Link(host_named(target_host), int(target_port))
        await loop.create_server(partial(_End, link), host, int(port))
    # The control port opens last, so that an answer on it means that every link listens.
    await asyncio.start_server(partial(_control, links), host, int(control_port))
    await stopped.wait()


def set_faults(control_port: int, cut: Sequence[int], delay_ms: dict[int, int]) -> None:
    """Replace the faults of the relay on this machine's `control_port`, or raise OSError."""
    with socket.create_connection(("127.0.0.1", control_port), _TIMEOUT_S) as connection:
        connection.sendall(json.dumps({"cut": cut, "delay_ms": delay_ms}).encode() + b"\n")
        with connection.makefile("rb") as answers:
            answer = answers.readline(1024)
    if answer != b"ok\n":
        raise OSError(answer.decode(errors="replace").strip() or "it closed the connection")


if __name__ == "__main__":
    try:
        asyncio.run(_serve(*sys.argv[1:]))
    except OSError as error:
        sys.exit(f"error: {error}")
