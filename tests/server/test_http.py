"""One client's connection must never cost the node, or the other clients, anything."""

from contextlib import asynccontextmanager

import trio

from refundnet.server import http
from refundnet.server.addresses import Address
from refundnet.server.listeners import listen


async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    while scope["path"] == "/endless":
        await send({"type": "http.response.body", "body": bytes(1 << 16), "more_body": True})
    await send({"type": "http.response.body", "body": b"ok"})


@asynccontextmanager
async def serving():
    stop = trio.Event()
    with listen(Address("127.0.0.1", 0), "api_listen") as socket, trio.fail_after(60):
        address = socket.getsockname()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(http.HttpServer(app).run, socket, stop)
            yield address
            stop.set()


async def ask(address, path="/"):
    stream = await trio.open_tcp_stream(*address)
    await stream.send_all(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return stream, await stream.receive_some()


async def test_an_error_inside_hypercorn_ends_only_its_connection(monkeypatch):
    async def fail(_):
        raise KeyError("broken")

    async with serving() as address:
        with monkeypatch.context() as patch:
            patch.setattr(http.TCPServer, "_read_data", fail)
            async with await trio.open_tcp_stream(*address) as first:
                assert await first.receive_some() == b""
        second, answer = await ask(address)
        await second.aclose()
    assert answer.startswith(b"HTTP/1.1 200")


async def test_a_connection_past_the_limit_is_told_to_try_again(monkeypatch):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 1)
    async with serving() as address:
        first, _ = await ask(address)
        second, answer = await ask(address)
        await first.aclose()
        await second.aclose()
    assert answer.startswith(b"HTTP/1.1 503")
    assert b"Retry-After: 1" in answer


async def test_a_client_that_never_reads_does_not_keep_the_node_from_stopping(monkeypatch):
    monkeypatch.setattr(http, "GRACE_S", 0.3)
    async with serving() as address:
        stream, answer = await ask(address, "/endless")
    await stream.aclose()
    assert answer.startswith(b"HTTP/1.1 200")
