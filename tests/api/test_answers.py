"""What a request may make a node hold. The routes here know nothing of the limit, as a new one would not."""

import gc
import weakref
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import httpx
import pytest
import trio
from fastapi import APIRouter, Response
from trio.testing import wait_all_tasks_blocked

from refundnet.api import commits, create_app, events, parameters, tasks
from refundnet.api.access_control import AccessControl
from refundnet.api.parameters import Node
from refundnet.server.places import PLACES
from refundnet.server.runtime import Runtime
from refundnet.server.service import Service
from refundnet.server.settings import Settings
from refundnet.server.storage import SqliteStore
from refundnet.web.addresses import Address
from refundnet.web.http import HttpServer
from refundnet.web.listeners import listen
from refundnet.web.shares import CALLER, Caller
from tests.server.test_service import GENESIS, KEY, NETWORK


@asynccontextmanager
async def crowd(tmp_path):
    router, seen = APIRouter(), SimpleNamespace(building=0, statuses=[], go=trio.Event())

    @router.get("/v1/slow")
    async def slow(service: Node, wait: float = 0) -> int:
        if wait:
            await service.wait_for_height(1000, wait)
        seen.building += 1
        await seen.go.wait()
        seen.building -= 1
        return 0

    async def ask(client, path):
        CALLER.set(Caller(client))
        seen.statuses.append((await http.get(path)).status_code)

    with closing(SqliteStore(tmp_path / "node.db", NETWORK, KEY.public)) as store:
        seen.service = Service(Runtime(GENESIS, KEY, store))
        transport = httpx.ASGITransport(create_app(seen.service, [router]))
        async with (
            httpx.AsyncClient(transport=transport, base_url="http://localhost") as http,
            trio.open_nursery() as nursery,
        ):

            async def ask_all(clients, path):
                for client in clients:
                    nursery.start_soon(ask, client, path)
                await wait_all_tasks_blocked()

            seen.ask, seen.nursery = ask_all, nursery
            yield seen
            seen.go.set()


async def test_only_a_few_answers_are_under_construction_and_probes_pass_them(tmp_path):
    async with crowd(tmp_path) as seen:
        await seen.ask("abcdefghijkl", "/v1/slow")
        await seen.ask("a", "/healthz")
        assert (seen.building, seen.statuses) == (PLACES, [200])
    assert seen.statuses == [200] * 13


async def test_one_clients_flood_takes_one_place(tmp_path):
    async with crowd(tmp_path) as seen:
        await seen.ask("a" * 12, "/v1/slow")
        await seen.ask("ab", "/v1/graph")
        assert (seen.building, seen.statuses) == (1, [200, 200])


async def test_a_request_that_waits_for_news_has_no_place_and_needs_one_to_go_on(tmp_path):
    async with crowd(tmp_path) as seen:
        await seen.ask("abcdefghijkl", "/v1/slow?wait=600")
        await seen.ask("a", "/v1/graph")
        assert (seen.building, seen.statuses) == (0, [200])
        seen.service.stop()
        await wait_all_tasks_blocked()
        assert seen.building == PLACES


async def test_a_poll_for_an_agents_news_holds_up_no_other_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_PAUSE_S", 60)
    agent = f"/v1/agents/{KEY.id}"
    async with crowd(tmp_path) as seen:
        await seen.ask("a", f"{agent}/news?after=-1&wait=60")
        await seen.ask("a", f"{agent}/trades")
        assert seen.statuses == [200]
        seen.nursery.cancel_scope.cancel()


@pytest.mark.parametrize("reads_all", [True, False])
async def test_an_answer_is_freed_with_its_connection_and_not_by_a_later_collection(reads_all, request):
    answers, stop = weakref.WeakSet(), trio.Event()

    async def app(scope, receive, send):
        answers.add(answer := Response(bytes(2 << 20)))
        await answer(scope, receive, send)

    gc.disable()
    request.addfinalizer(gc.enable)
    server = HttpServer(AccessControl(app, Settings(), None, lambda status: None))
    with listen(Address("127.0.0.1", 0), "api_listen") as socket:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(server.run, socket, stop)
            for _ in range(5):
                async with await trio.open_tcp_stream(*socket.getsockname()) as stream:
                    await stream.send_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
                    assert (await stream.receive_some()).startswith(b"HTTP/1.1 200")
                    while reads_all and await stream.receive_some():
                        pass
            stop.set()
    assert not answers


@pytest.mark.parametrize("path", ["/v1/entries", "/v1/commits", "/v1/graph", "/v1/agents/{c}/trades"])
def test_large_items_end_a_page_early_and_none_is_lost(story, monkeypatch, path):
    path = path.format(c=story.c.id)
    whole = story.http.get(path, params={"limit": 3}).json()["items"]
    for module in commits, events, parameters:
        monkeypatch.setattr(module, "MAX_PAGE_BYTES", 1)
    items, query = [], {"limit": 3}
    for _ in range(3):
        page = story.http.get(path, params=query).json()
        items += page["items"]
        query["after"] = page["next"]
    assert len(items) == 3
    assert [{**each, "certified": 0} for each in items] == [{**each, "certified": 0} for each in whole]
