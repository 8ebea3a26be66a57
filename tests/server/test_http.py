"""One client's connection must never cost the node, or the other clients, anything."""

from contextlib import asynccontextmanager

import trio

from refundnet.web import http
from refundnet.web.addresses import Address
from refundnet.web.listeners import listen


async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    while scope["path"] == "/endless":
        await send({"type": "http.response.body", "body": bytes(1 << 16), "more_body": True})
    await send({"type": "http.response.body", "body": b"ok"})


@asynccontextmanager
async def serving(**options):
    stop = trio.Event()
    with listen(Address("127.0.0.1", 0), "api_listen") as socket, trio.fail_after(30):
        address = socket.getsockname()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(http.HttpServer(app, **options).run, socket, stop)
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


async def has_ended(stream):
    try:
        while await stream.receive_some():
            pass
    except trio.BrokenResourceError:
        pass
    await stream.aclose()
    return True


async def test_held_connections_lock_nobody_out_and_the_least_used_goes(monkeypatch):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(http, "IDLE_S", 1000)
    async with serving() as address:
        first, _ = await ask(address)
        second, _ = await ask(address)
        assert await ask_again(first)
        third, answer = await ask(address)
        assert answer.startswith(b"HTTP/1.1 200")
        assert await has_ended(second)
        assert await ask_again(first)
        await first.aclose()
        await third.aclose()


async def ask_again(stream):
    await stream.send_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    heard = b""
    while b"HTTP/1.1 200" not in heard and (data := await stream.receive_some()):
        heard += data
    return b"HTTP/1.1 200" in heard


async def test_answers_that_nobody_reads_are_bounded(monkeypatch):
    monkeypatch.setattr(http, "MAX_UNSENT_BYTES", 3 << 15)
    cut = trio.Event()
    async with serving(on_cut=lambda cause: cut.set()) as address:
        streams = [(await ask(address, "/endless"))[0] for _ in range(2)]
        await cut.wait()
        for stream in streams:
            await stream.aclose()


async def test_an_offer_of_http_2_is_answered_in_http_1():
    async with serving() as address, await trio.open_tcp_stream(*address) as stream:
        upgrade = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n"
        await stream.send_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n" + upgrade + b"\r\n")
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 200")


async def test_a_client_that_never_reads_does_not_keep_the_node_from_stopping(monkeypatch):
    monkeypatch.setattr(http, "GRACE_S", 0.3)
    async with serving() as address:
        stream, answer = await ask(address, "/endless")
    await stream.aclose()
    assert answer.startswith(b"HTTP/1.1 200")
