"""Fills a node with refunds. `python -m tests.dashboard.large 100000` also times the dashboard on them."""

import random
import shutil
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import trio

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.envelope import Keyed
from refundnet_protocol.ledger.graph import edges as graph
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import SignedTrade, Terms, Trade, TradeKind
from refundnet_protocol.operation import sign_operation
from tests.fixtures import PATIENCE_S, Solo, make_trade
from tests.ledger.world import agent, key_of

EACH = 20
SELLERS_AT_ONCE = 50


def fill(solo, edges):
    """Each seller refunds 0.01 to 20 buyers, through consensus and every gate, but not through HTTP."""
    network, dice, sellers = solo.genesis.network, random.Random(1), edges // EACH

    def refunds_of(number, epoch):
        seller, actions = key_of(f"seller{number}"), []
        for at in dice.sample(range(max(edges // 4, EACH)), EACH):
            buyer = key_of(f"buyer{at}")
            parties = (buyer.public, seller.public)
            trade = Trade(network, TradeKind.EXTERNAL, *parties, "credit", 1, Terms(), FOREVER_MS, "order")
            signed = SignedTrade(trade, buyer.sign(trade.signed_bytes), seller.sign(trade.signed_bytes))
            actions += [Keyed(f"trade{at}", RecordTrade(signed)), Keyed(f"refund{at}", Refund(trade.id, 1))]
        return sign_operation(seller, network, nonce=bytes(16), epoch=epoch, seen=0, actions=actions)

    async def submit(service, operations):
        await service.submit(operations)
        assert await service.wait_for_operations([each.id for each in operations], PATIENCE_S)

    for first in range(0, sellers, SELLERS_AT_ONCE):
        service, epoch, token = solo.call(lambda s: (s, s.ledger.epoch, trio.lowlevel.current_trio_token()))
        batch = [refunds_of(at, epoch) for at in range(first, min(first + SELLERS_AT_ONCE, sellers))]
        trio.from_thread.run(submit, service, batch, trio_token=token)


def plant(solo, count):
    """The same shape with no signatures: copies of one receipt, with edges that passed no gate."""
    seller, buyer, dice = solo.client(), solo.client(), random.Random(1)
    model = seller.refund(make_trade(buyer, seller), "0.01", idempotency_key="model").sequence
    expire, planted = graph.expire, threading.Event()

    def add_edges(state):
        graph.expire = expire
        receipt = log.entry_at(state, model)
        for at in range(count):
            sender, receiver = agent(f"seller{at // EACH}"), dice.randrange(count // 4).to_bytes(32, "little")
            sequence, state.log_length = state.log_length, state.log_length + 1
            state.put(log.LOG, ordered(sequence), log.encode_entry(receipt._replace(sequence=sequence)))
            edge = Edge(sequence, state.height, state.clock_ms, sender, receiver, "credit", 1)
            graph.add(state, edge, excused=False)
        planted.set()

    # The next commit calls it, and stores what it writes.
    graph.expire = add_edges
    assert planted.wait(10 * PATIENCE_S)


def measure(edges):
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as directory, closing(Solo(Path(directory), bound="100")) as solo:
        plant(solo, edges)
        print(solo.call(lambda service: sum(1 for _ in service.ledger.state.walk(graph.EDGES))), "live edges")
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            for name, place, sign in (
                ("overview's graph", "", ".graph"),
                ("fullest subgraphs", "bounds", "[aria-label='Fullest first'] .meter"),
                (
                    "an agent's neighbourhood",
                    f"id/{key_of('seller1').id}",
                    "[aria-label=Neighbourhood] .graph",
                ),
                ("overview again", "", "[aria-label='Refund graph'] .graph"),
            ):
                began, cpu = time.monotonic(), solo.call(lambda _: time.thread_time())
                page.goto(f"{solo.url}/#/{place}")
                page.wait_for_selector(sign)
                took, cpu = time.monotonic() - began, solo.call(lambda _: time.thread_time()) - cpu
                print(f"{name}: shown in {took:.2f} s, with {cpu:.3f} s of the node's CPU", flush=True)
            if len(sys.argv) > 2:
                page.screenshot(path=sys.argv[2], full_page=True)


if __name__ == "__main__":
    measure(int(sys.argv[1]))
