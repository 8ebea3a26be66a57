"""Nodes that are dead, busy, foreign or behind TLS. A local proxy plays the ones that misbehave."""

import asyncio
import json
import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme

from refundnet import ApiError, AsyncClient, Client, Key, Unreachable
from refundnet_protocol.ledger.claims import Claim
from tests.fixtures import PATIENCE_S, make_trade


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    return lambda urls, **options: stack.enter_context(
        Client(urls, Key.generate(), **{"timeout": PATIENCE_S, **options})
    )


@pytest.fixture
def dead(stack):
    """A port that is ours, and on which nothing listens."""
    held = stack.enter_context(socket.socket())
    held.bind(("127.0.0.1", 0))
    return f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def proxy(stack, shared_solo):
    """`behave(request, forward)` gives (status, body, headers), or None to hang up."""
    upstream = stack.enter_context(
        httpx.Client(base_url=shared_solo.url, timeout=PATIENCE_S, trust_env=False)
    )

    def start(behave, tls=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))

                def forward():
                    headers = {"content-type": "application/json"}
                    response = upstream.request(self.command, self.path, content=body, headers=headers)
                    return response.status_code, response.content, {}

                if answer := behave(self, forward):
                    self.send_response_only(answer[0])
                    for header in {"content-length": len(answer[1]), **answer[2]}.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(answer[1])

            do_POST = do_GET

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    return start


def problem(status, detail, **headers):
    return status, json.dumps({"status": status, "code": "test", "detail": detail}).encode(), headers


def test_a_client_moves_on_from_nodes_that_are_dead_silent_or_no_nodes(
    shared_solo, dead, proxy, stack, connect, monkeypatch
):
    monkeypatch.setattr("refundnet.client.nodes.PATIENCE_S", 1)
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    web_page = proxy(lambda *_: (200, b"<html>", {}))
    seller = connect([dead, f"http://127.0.0.1:{silent.getsockname()[1]}", web_page, shared_solo.url])
    assert seller.refund(make_trade(shared_solo.client(), seller), "1", idempotency_key="a").accepted


def test_with_no_node_the_error_names_each_cause(dead, proxy, connect):
    broken = proxy(lambda *_: (500, b"", {}))
    with pytest.raises(Unreachable, match=rf"{dead} \(.*refused\), {broken} \(HTTP status 500\)"):
        connect([dead, broken]).refund("ab" * 32, "1", idempotency_key="a")


def test_a_reply_past_the_limit_is_no_answer_to_either_client(shared_solo, proxy, connect, monkeypatch):
    monkeypatch.setattr("refundnet.client.runners.MAX_REPLY_BYTES", 100_000)
    bloated = proxy(lambda _, forward: (200, forward()[1] + b" " * 100_000, {}))
    with pytest.raises(Unreachable, match="larger than 100000 bytes"):
        connect(bloated).status()

    async def node_in_use():
        async with AsyncClient([bloated, shared_solo.url], timeout=PATIENCE_S) as client:
            await client.status()
            return client.url

    assert asyncio.run(node_in_use()) == shared_solo.url


def test_a_node_of_another_network_is_passed_over(shared_solo, solo, connect):
    client = connect([solo.url, shared_solo.url], network=shared_solo.genesis.network.hex())
    assert client.network().network == shared_solo.genesis.network.hex()
    with pytest.raises(Unreachable, match="is on network"):
        connect(solo.url, network=shared_solo.genesis.network.hex()).network()


def test_a_lost_reply_is_pending_and_never_refunds_twice(shared_solo, proxy, connect):
    losing = True

    def lose_replies(request, forward):
        answer = forward()
        return None if request.command == "POST" and losing else answer

    seller, buyer = connect(proxy(lose_replies)), shared_solo.client()
    trade = make_trade(buyer, seller, max_refunds=9)
    pending = seller.refund(trade, "10", idempotency_key="a", timeout=0.6)
    assert (pending.status, pending.verdict) == ("pending", None)
    final = buyer.receipt(pending, timeout=PATIENCE_S)
    losing = False
    assert seller.refund(trade, "10", idempotency_key="a") == final
    assert seller.trade(trade).returned == "10"


def lose_one_reply_then_refuse(status):
    posts = []

    def behave(request, forward):
        if request.command != "POST":
            return forward()
        posts.append(request.path)
        if len(posts) > 1:
            return problem(status, "not here")
        forward()
        return None

    return behave


def test_one_nodes_refusal_does_not_hide_that_another_took_the_operation(shared_solo, proxy, connect):
    behave = lose_one_reply_then_refuse(403)
    seller, buyer = connect([proxy(behave), proxy(behave)]), shared_solo.client()
    trade = buyer.accept(seller.offer(payer=buyer.id, amount="9", asset="credit", reference="lost"))
    pending = seller.refund(trade, "1", idempotency_key="a", timeout=0.6)
    assert pending.status == "pending"
    assert buyer.receipt(pending, timeout=PATIENCE_S).verdict == "REFUND_APPROVED"


@pytest.mark.parametrize("refuses", ["the request", "the operation"])
def test_a_bulk_operation_that_a_node_may_hold_is_never_reported_as_turned_away(
    shared_solo, proxy, connect, refuses
):
    lose = lose_one_reply_then_refuse(403)

    def behave(request, forward):
        answer = lose(request, forward)
        if answer and answer[0] == 403 and refuses == "the operation":
            result = {"id": None, "status": "unknown", "problem": json.loads(answer[1])}
            return 200, json.dumps({"results": [result]}).encode(), {}
        return answer

    client = connect(proxy(behave))
    (result,) = client.submit([client.sign([("a", Claim(bytes(32)))])], timeout=1.5)
    assert (result.status, result.problem) == ("pending", None)
    assert shared_solo.client().receipt(f"{result.id}-0", timeout=PATIENCE_S).status == "final"


def test_a_busy_node_is_left_alone_for_as_long_as_it_asks(shared_solo, proxy, connect):
    posts = []

    def busy_once(request, forward):
        if request.command == "POST":
            posts.append(time.monotonic())
            if len(posts) == 1:
                return problem(429, "too fast", **{"Retry-After": "1"})
        return forward()

    seller = connect(proxy(busy_once))
    assert seller.refund(make_trade(shared_solo.client(), seller), "1", idempotency_key="a").accepted
    assert posts[1] - posts[0] >= 1


def test_a_token_and_a_private_ca_come_from_arguments_or_the_environment(proxy, connect, cli, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")

    def check_token(request, forward):
        return (
            forward() if request.headers["authorization"] == "Bearer sesame" else problem(401, "give a token")
        )

    url = proxy(check_token, tls)
    with pytest.raises(Unreachable, match="certificate"):
        connect(url, token="sesame").status()
    with pytest.raises(ApiError, match="give a token"):
        connect(url, ca_file="ca.pem").status()
    with pytest.raises(ValueError, match=r"nowhere\.pem"):
        connect(url, ca_file="nowhere.pem")
    assert connect(url, token="sesame", ca_file="ca.pem").status().name == "solo"
    monkeypatch.setenv("REFUNDNET_TOKEN", "sesame\n")
    monkeypatch.setenv("REFUNDNET_CA_FILE", "ca.pem")
    assert cli("status", "--node", url, "--json").json["name"] == "solo"


def test_a_stream_loses_and_repeats_nothing_across_a_restart(solo):
    seller, buyer = solo.client(), solo.client()
    first = make_trade(buyer, seller)
    with closing(buyer.events(after=-1)) as events:
        assert next(events).subject == first.id
        second = make_trade(buyer, seller)
        assert next(events).subject == second.id
        solo.stop()
        solo.start()
        third = make_trade(buyer, seller)
        assert next(events).subject == third.id
    solo.stop()
    with pytest.raises(Unreachable):
        next(buyer.events())
