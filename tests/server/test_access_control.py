"""Access control and the real API, on a real socket."""

import base64
from contextlib import asynccontextmanager, closing

import httpx
import pytest
import trio

from refundnet import Key, RefundnetError
from refundnet.api import access_control, create_app
from refundnet.server import submissions
from refundnet.server.access import load_access
from refundnet.server.runtime import Runtime
from refundnet.server.service import Service
from refundnet.server.settings import Settings
from refundnet.server.storage import SqliteStore
from refundnet.web.addresses import Address
from refundnet.web.http import HttpServer
from refundnet.web.listeners import listen
from refundnet.web.shares import Rate, Shares, client_of
from tests.server.signing import trade_and_refund
from tests.server.test_service import GENESIS, KEY, NETWORK

TOKEN = "0123456789abcdef"


@pytest.fixture
def serving(tmp_path):
    """Its consensus does not run, so what is submitted stays pending."""

    @asynccontextmanager
    async def serve(token=None, **settings):
        stop = trio.Event()
        with (
            closing(SqliteStore(tmp_path / "node.db", NETWORK, KEY.public)) as store,
            listen(Address("127.0.0.1", 0), "api_listen") as socket,
        ):
            runtime = Runtime(GENESIS, KEY, store, Settings(**settings))
            service = Service(runtime)
            app = access_control.AccessControl(
                create_app(service), runtime.settings, token, service.counters.count_response
            )
            url = Address(*socket.getsockname()).url
            async with trio.open_nursery() as nursery:
                nursery.start_soon(HttpServer(app).run, socket, stop)
                async with httpx.AsyncClient(
                    base_url=url, trust_env=False, verify=False, timeout=60
                ) as client:
                    client.runtime, client.service = runtime, service
                    yield client
                service.stop()
                stop.set()

    return serve


async def statuses(client, cases, path="/v1/status"):
    return [(await client.get(path, headers=headers)).status_code for headers, _ in cases]


async def test_a_page_of_another_origin_cannot_use_a_local_api(serving):
    async with serving(api_hosts=("ledger.internal",)) as client:
        own = str(client.base_url).rstrip("/")
        cases = [
            ({}, 200),
            ({"origin": own, "sec-fetch-site": "same-origin"}, 200),
            ({"host": "LOCALHOST:80"}, 200),
            ({"host": "[::1]:7401"}, 200),
            ({"host": "ledger.internal:7401"}, 200),
            ({"origin": "https://shop.example"}, 403),
            ({"origin": "http://127.0.0.1:1"}, 403),
            ({"origin": "null"}, 403),
            # An image or a script tag sends no Origin.
            ({"sec-fetch-site": "cross-site"}, 403),
            ({"sec-fetch-site": "same-site", "sec-fetch-dest": "document"}, 403),
            # DNS rebinding: the page's own name now leads here.
            ({"host": "shop.example:7401", "origin": "http://shop.example:7401"}, 421),
            ({"host": "127.0.0.1.shop.example"}, 421),
            ({"host": "localhost.shop.example"}, 421),
        ]
        assert await statuses(client, cases) == [status for _, status in cases]
        link = await client.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"})
        assert link.status_code != 403 and link.headers["x-frame-options"] == "DENY"


async def test_only_the_token_opens_a_protected_api_but_for_its_health(serving):
    async with serving(TOKEN) as client:
        password = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        cases = [
            ({"authorization": f"Bearer {TOKEN}", "host": "any.example"}, 200),
            ({"authorization": f"Basic {password}"}, 200),
            ({"authorization": f"Basic {password}", "origin": "https://shop.example"}, 403),
            ({}, 401),
            ({"authorization": f"Bearer {TOKEN[:-1]}"}, 401),
            ({"authorization": TOKEN}, 401),
            ({"authorization": b"Basic \xff="}, 401),
        ]
        assert await statuses(client, cases) == [status for _, status in cases]
        assert (await client.get("/healthz")).status_code == 200
        assert (await client.get("/healthz/../v1/status")).status_code == 401


async def test_a_client_past_its_rate_hears_when_to_come_back(serving):
    async with serving(client_rate=1) as client:
        while (answer := await client.get("/v1/status")).status_code == 200:
            pass
        assert (answer.status_code, answer.json()["code"], answer.headers["retry-after"]) == (
            429,
            "rate",
            "1",
        )


async def test_a_client_that_is_still_sending_hears_that_its_body_is_too_large(serving):
    async with serving() as client:
        assert (await client.post("/v1/operations", content=bytes(8 << 20))).status_code == 413
        assert (await client.request("GET", "/v1/status", content=bytes(1 << 20))).status_code == 200


async def test_a_body_that_would_swell_is_refused_before_it_is_parsed(serving):
    async with serving() as client:
        answer = await client.post("/v1/operations/bulk", json={"operations": [[]] * 20_000})
        assert (answer.status_code, answer.json()["code"]) == (413, "too_large")


async def test_large_bodies_past_a_share_are_refused_and_small_ones_are_not(serving, monkeypatch):
    monkeypatch.setattr(access_control, "BODIES_BYTES", 300_000)
    async with serving() as client:
        for size, status in (200_000, 429), (90_000, 400), (90_000, 400), (100, 400):
            assert (await client.post("/v1/operations", json={"operation": "!" * size})).status_code == status


async def submit(client, operation):
    return await client.post("/v1/operations", json={"operation": base64.b64encode(operation.raw).decode()})


async def test_an_agent_past_its_rate_is_refused_and_a_forger_cannot_spend_it(serving):
    async with serving(agent_rate=1) as client:
        agent = Key.generate()
        for _ in range(5):
            forged = trade_and_refund(NETWORK, payee=agent)
            assert (
                await submit(client, forged._replace(raw=forged.raw[:-64] + bytes(64)))
            ).status_code == 400
        first = trade_and_refund(NETWORK, payee=agent)
        assert (await submit(client, first)).status_code == 202
        while (answer := await submit(client, trade_and_refund(NETWORK, payee=agent))).status_code == 202:
            pass
        assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
        assert (await submit(client, first)).status_code == 202
        assert (await submit(client, trade_and_refund(NETWORK))).status_code == 202


async def test_a_connection_that_fills_its_share_leaves_room_and_gets_it_back(serving, monkeypatch, nursery):
    monkeypatch.setattr(submissions, "PENDING_BYTES", 30_000)
    async with serving() as client:
        taken = []
        while (await submit(client, operation := trade_and_refund(NETWORK))).status_code == 202:
            taken.append(operation.id)
        assert len(taken) == 10_000 // (len(operation.raw) + 1024 + 2 * 256)
        async with httpx.AsyncClient(base_url=client.base_url, trust_env=False, verify=False) as other:
            assert (await submit(other, trade_and_refund(NETWORK))).status_code == 202
        async with trio.open_nursery() as consensus:
            consensus.start_soon(client.runtime.run, None)
            assert await client.service.wait_for_operations(taken, 60)
            consensus.cancel_scope.cancel()
        assert (await submit(client, operation)).status_code == 202


def test_however_many_are_greedy_a_newcomer_finds_room():
    shares = Shares(1000)
    held = {client: sum(shares.take(1, client) for _ in range(1000)) for client in "abcde"}
    assert list(held.values()) == [500, 250, 125, 62, 31]
    for client, amount in held.items():
        shares.give_back(amount, client)
    assert (shares.used, shares._held) == (0, {})


async def test_a_rate_allows_a_burst_and_then_its_pace(autojump_clock):
    rate = Rate(10)
    for _ in range(121):
        await trio.sleep(rate.wait_s("a"))
        rate.spend(1, "a")
    assert trio.current_time() == pytest.approx(10)
    assert rate.wait_s("b") == 0


def test_one_subscribers_ipv6_addresses_are_one_client():
    assert client_of("2001:db8::1") == client_of("2001:db8::ffff:2") != client_of("2001:db8:0:1::1")
    assert client_of("::ffff:192.0.2.1") == client_of("192.0.2.1") != client_of("192.0.2.2")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"api_token_file": "short"}, "a token is 16 to 512"),
        ({"api_token_file": f"{TOKEN}\n{TOKEN}"}, "must hold one line"),
        ({"api_token_file": TOKEN}, "is beyond loopback"),
        ({"api_certificate_file": "x"}, "needs both"),
        ({"api_certificate_file": "x", "api_key_file": "x"}, "are not a PEM certificate"),
    ],
)
def test_half_a_protection_is_refused_with_the_cause(tmp_path, files, cause):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(RefundnetError, match=cause):
        load_access(Settings(api_listen=Address("0.0.0.0", 1), **{name: tmp_path / name for name in files}))


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
async def test_a_probe_may_use_head(serving, path):
    async with serving() as client:
        head, get = await client.head(path), await client.get(path)
    assert (head.status_code, head.content) == (get.status_code, b"")
    assert head.status_code in (200, 503)


async def test_a_head_that_comes_whole_is_held_to_the_limit(serving):
    async with serving() as client:
        cases = [({"x-padding": "x" * 15_000}, 200), ({"x-padding": "x" * 20_000}, 431)]
        assert await statuses(client, cases) == [200, 431]
        assert (await client.get("/v1/status?" + "x" * 20_000)).status_code == 431
