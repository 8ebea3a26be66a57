"""`refundnet mcp` as a host starts it, against four real validators."""

import sys
from contextlib import asynccontextmanager

import mcp
import pytest
import trio

from refundnet import Client, Key
from tests.fixtures import PATIENCE_S, make_trade
from tests.mcp.hosts import Model


@asynccontextmanager
async def started(url, key_file):
    words = ["-m", "refundnet", "mcp", "--as", str(key_file), "--node", url, "--budget", "credit=50"]
    environment = {"REFUNDNET_KEYS": str(key_file.parent)}
    parameters = mcp.StdioServerParameters(
        command=sys.executable, args=[*words, "--timeout", str(PATIENCE_S)], env=environment
    )
    async with mcp.Client(parameters) as client:
        yield Model(client)


async def test_no_retry_restart_or_second_server_refunds_twice_or_passes_the_budget(testnet, tmp_path):
    key, key_file, urls = Key.generate(), tmp_path / "alice.key", [node.api for node in testnet.nodes]
    key.save(key_file)
    with (
        Client(urls[0], key, timeout=PATIENCE_S) as alice,
        Client(urls[1], Key.generate(), timeout=PATIENCE_S) as bob,
    ):
        others = [make_trade(bob, alice) for _ in range(4)]
        offer = bob.offer(payee=alice.id, amount="100", asset="credit", reference="order", max_refunds=5)

        async with started(urls[0], key_file) as model:
            trade = (await model("accept_trade", offer=offer.to_json()))["trade"]["id"]
            first = await model("refund", trade=trade, amount="10", idempotency_key="one")
            again = await model("refund", trade=trade, amount="10", idempotency_key="two")
            assert (first["outcome"], again["outcome"]) == ("done", "already_done")
            assert first["receipt"]["id"] == again["receipt"]["id"]
            assert key.seed.hex() not in str([await model("status"), await model.client.list_tools()])

        async with started(urls[2], key_file) as model, started(urls[3], key_file) as twin:
            assert (await model("refund", trade=trade, amount="10"))["outcome"] == "already_done"
            assert (await twin("refund", trade=trade, amount="9"))["outcome"] == "not_sent"
            results = []

            async def refund(server, **arguments):
                results.append(await server("refund", **arguments))

            async with trio.open_nursery() as nursery:
                for server in (model, twin, model, twin):
                    nursery.start_soon(
                        lambda s=server: refund(s, trade=trade, amount="10", already_refunded="10")
                    )
            assert {each["outcome"] for each in results} <= {"done", "already_done"}
            assert (
                alice.trade(alice.receipt(results[0]["receipt"]["id"], timeout=PATIENCE_S).subject).returned
                == "20"
            )

            results.clear()
            async with trio.open_nursery() as nursery:
                for server, other in zip((model, twin, model, twin), others, strict=True):
                    nursery.start_soon(lambda s=server, t=other: refund(s, trade=t.id, amount="15"))
            assert [each.get("outcome") for each in results].count("done") == 2
            assert sum("and 0 is left" in each.get("error", "") for each in results) == 2


def test_without_the_extra_one_line_says_how_to_get_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert cli("mcp") == (
        2,
        "",
        "error: the MCP server is an extra; get it with: pip install 'refundnet[mcp]'\n",
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--budget", "50"], "--budget: write ASSET=AMOUNT"),
        (["--budget", "credit=-5"], "--budget: '-5' is not an amount"),
        (["--budget", "credit=5", "--budget", "credit=6"], "once for each asset"),
        (["--budget", "credit=5", "--max-amount", "credits=1"], "credits has a limit but no budget"),
        (["--budget-window", "0"], "--budget-window: must be above zero"),
        (["--spending-file", "keys/alice.key"], "file is not a database"),
    ],
)
def test_a_limit_in_doubt_stops_the_server_from_starting(cli, words, message):
    cli("key", "new", "alice")
    ran = cli("mcp", "--as", "alice", *words)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err
