"""The ways in which one client or one peer can be greedy. Each runs until it is cancelled."""

import base64
import json
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import NamedTuple

import trio

from refundnet import Key
from refundnet.server.transport.frames import Hello, Kind, encode_frame
from refundnet.server.transport.stack import Identity, open_stream
from refundnet.server.transport.wire import Wire
from refundnet.views.pages import MAX_PAGE_ITEMS
from refundnet.views.receipts import MAX_BODY_BYTES, MAX_BULK_ACTIONS
from refundnet_protocol.gossip.messages import MAX_FRAME_BYTES, FetchCommits, Operations, encode_message
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.limits import MAX_ACTIONS
from refundnet_protocol.operation import Keyed, sign_operation
from refundnet_testnet.network.ports import LOOPBACK

_BULK = "/v1/operations/bulk"
_LAST_CHUNK = b"0\r\n\r\n"
_FULL_PAGES = tuple(f"/v1/{name}?limit={MAX_PAGE_ITEMS}" for name in ("entries", "commits", "graph"))
_PAUSE_S = 0.2


class Target(NamedTuple):
    api_port: int
    p2p_port: int
    network: bytes
    height: int
    epoch: int


Flood = Callable[[Target], Awaitable[None]]


async def _held_connections(target: Target) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_many, 40, partial(_send, target.p2p_port, lambda: b"\x13/multi"))
        await _many(1200, partial(_send, target.api_port, lambda: b"GET /v1/status HTTP/1.1\r\n"))


async def _unfinished_bodies(target: Target) -> None:
    request = _post(_BULK, b" " * MAX_BODY_BYTES)[:-1]
    await _many(100, partial(_send, target.api_port, lambda: request))


async def _unread_answers(target: Target) -> None:
    await _many(100, partial(_send, target.api_port, lambda: _get("/openapi.json") * 500, reads=False))


async def _requests(target: Target) -> None:
    await _many(500, partial(_ask, target.api_port, lambda: _get("/v1/status")))


async def _event_streams(target: Target) -> None:
    await _many(500, partial(_send, target.api_port, lambda: _get("/v1/events")))


async def _swelling_json(target: Target) -> None:
    request = _post(_BULK, b'{"operations":[' + b"[]," * (MAX_BODY_BYTES // 3 - 10) + b"[]]}")
    await _many(4, partial(_ask, target.api_port, lambda: request))


async def _heavy_reads(target: Target) -> None:
    paths = cycle(_FULL_PAGES)
    await _many(500, partial(_ask, target.api_port, lambda: _get(next(paths))))


async def _unread_pages(target: Target) -> None:
    paths = cycle((*_FULL_PAGES, "/v1/events?after=-1"))
    await _many(500, partial(_send, target.api_port, lambda: _get(next(paths)) * 10, reads=False))


async def _operations(target: Target) -> None:
    key = Key.generate()
    await _many(8, partial(_ask, target.api_port, lambda: _bulk(_signed(key, target), "?brief=true")))


async def _batches(target: Target) -> None:
    """The most work for the ledger that one agent can ask for."""
    key = Key.generate()
    await _many(4, partial(_ask, target.api_port, lambda: _full_batches(lambda: key, target)))


async def _many_keys(target: Target) -> None:
    await _many(4, partial(_ask, target.api_port, lambda: _full_batches(Key.generate, target)))


async def _repeated_batches(target: Target) -> None:
    """The most actions that one request may hold, with every receipt asked for, again and again."""
    key, batches = Key.generate(), MAX_BULK_ACTIONS // MAX_ACTIONS
    request = _bulk([_operation(key, target, MAX_ACTIONS, 0) for _ in range(batches)], "?wait=30")
    await _many(20, partial(_ask, target.api_port, lambda: request))


async def _peer_operations(target: Target) -> None:
    key = Key.generate()
    await _many(1, partial(_as_peer, target, lambda: _message(Operations(_signed(key, target)))))


async def _peer_tiny_frames(target: Target) -> None:
    await _many(1, partial(_as_peer, target, lambda: encode_frame(Kind.KEEP_ALIVE) * 10_000))


async def _peer_never_reads(target: Target) -> None:
    await _many(8, partial(_as_peer, target, lambda: _message(FetchCommits(1)) * 100, reads=False))


async def _peer_huge_frames(target: Target) -> None:
    frame = encode_frame(Kind.MESSAGE, bytes(MAX_FRAME_BYTES))
    await _many(8, partial(_as_peer, target, lambda: frame))


FLOODS: dict[str, Flood] = {
    "held-connections": _held_connections,
    "unfinished-bodies": _unfinished_bodies,
    "unread-answers": _unread_answers,
    "requests": _requests,
    "event-streams": _event_streams,
    "swelling-json": _swelling_json,
    "operations": _operations,
    "batches": _batches,
    "many-keys": _many_keys,
    "repeated-batches": _repeated_batches,
    "heavy-reads": _heavy_reads,
    "unread-pages": _unread_pages,
    "peer-operations": _peer_operations,
    "peer-tiny-frames": _peer_tiny_frames,
    "peer-never-reads": _peer_never_reads,
    "peer-huge-frames": _peer_huge_frames,
}


async def _many(connections: int, run: Callable[[], Awaitable[None]]) -> None:
    """Each connection that the node closes is opened again."""

    async def persist() -> None:
        while True:
            with suppress(OSError, trio.BrokenResourceError):
                await run()
            await trio.sleep(_PAUSE_S)

    async with trio.open_nursery() as nursery:
        for _ in range(connections):
            nursery.start_soon(persist)
            await trio.lowlevel.checkpoint()


async def _send(port: int, data: Callable[[], bytes], *, reads: bool = True) -> None:
    async with await trio.open_tcp_stream(LOOPBACK, port) as stream:
        await stream.send_all(data())
        while reads and await stream.receive_some():
            pass
        if not reads:
            await trio.sleep_forever()


async def _ask(port: int, request: Callable[[], bytes]) -> None:
    async with await trio.open_tcp_stream(LOOPBACK, port) as stream:
        while True:
            await stream.send_all(request())
            while not (data := await stream.receive_some()).endswith((b"}", _LAST_CHUNK)):
                if not data:
                    return


async def _as_peer(target: Target, frames: Callable[[], bytes], *, reads: bool = True) -> None:
    async with await trio.open_tcp_stream(LOOPBACK, target.p2p_port) as socket:
        # A connection that the node ends makes libp2p raise exceptions of many types.
        with suppress(Exception):
            async with (
                open_stream(Identity(Key.generate().seed), Wire(socket), dialed=True) as stream,
                trio.open_nursery() as nursery,
            ):
                if reads:
                    nursery.start_soon(_forever, stream.read)
                await stream.write(Hello(target.network).encode())
                await _forever(lambda: stream.write(frames()))


async def _forever(step: Callable[[], Awaitable[object]]) -> None:
    while True:
        await step()
        await trio.lowlevel.checkpoint()


def _signed(key: Key, target: Target) -> tuple[bytes, ...]:
    """Valid operations. Half of them claim a height that is still to come, and so stay in the pool."""
    return tuple(_operation(key, target, 1, number % 2 * 9000) for number in range(100))


def _full_batches(key: Callable[[], Key], target: Target) -> bytes:
    return _bulk([_operation(key(), target, MAX_ACTIONS, 0) for _ in range(4)], "?brief=true")


def _operation(key: Key, target: Target, actions: int, heights_ahead: int) -> bytes:
    refunds = [Keyed(secrets.token_hex(8), Refund(secrets.token_bytes(32), 1)) for _ in range(actions)]
    nonce, seen = secrets.token_bytes(16), target.height + heights_ahead
    return sign_operation(
        key, target.network, nonce=nonce, epoch=target.epoch, seen=seen, actions=refunds
    ).raw


def _bulk(operations: Sequence[bytes], query: str) -> bytes:
    encoded = [base64.b64encode(raw).decode() for raw in operations]
    return _post(_BULK + query, json.dumps({"operations": encoded}).encode())


def _message(message: Operations | FetchCommits) -> bytes:
    return encode_frame(Kind.MESSAGE, encode_message(message))


def _get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def _post(path: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
