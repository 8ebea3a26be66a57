"""Racing workers and dying wallets, on real nodes."""

import multiprocessing
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from threading import Barrier

import pytest

from refundnet import Client, Key
from tests.fixtures import PATIENCE_S, make_trade
from tests.payments.rail import Rail, pay_and_die, wallet_on

WORKERS = 20


@pytest.mark.parametrize(
    ("own_signing_keys", "own_idempotency_keys"), [(True, True), (False, True), (False, False)]
)
def test_of_twenty_workers_on_four_nodes_one_gets_allow(testnet, own_signing_keys, own_idempotency_keys):
    urls, shared, start = [node.api for node in testnet.nodes], Key.generate(), Barrier(WORKERS)
    keys = [Key.generate() if own_signing_keys else shared for _ in range(WORKERS)]
    with ExitStack() as stack:
        owner = stack.enter_context(Client(urls[0], shared, timeout=PATIENCE_S))
        spenders = sorted({key.id for key in keys})
        order = owner.declare_purchase(reference="order-7", amount="25", asset="credit", spenders=spenders)
        workers = [
            stack.enter_context(Client(urls[at % 4], key, timeout=PATIENCE_S)) for at, key in enumerate(keys)
        ]

        def ask(at):
            start.wait(PATIENCE_S)
            return workers[at].open_attempt(order, idempotency_key=f"pay-{at * own_idempotency_keys}")

        results = list(stack.enter_context(ThreadPoolExecutor(WORKERS)).map(ask, range(WORKERS)))
    assert Counter(result.decision for result in results) == {"ALLOW": 1, "RECONCILE": WORKERS - 1}
    assert [result.decision for result in results if result.attempt] == ["ALLOW"]


def test_a_wallet_killed_at_each_step_of_a_payout_pays_exactly_once(solo, tmp_path):
    shop, buyer = solo.client(), solo.client()
    shop.key.save(tmp_path / "shop.key")
    trade = make_trade(buyer, shop, "100", max_refunds=100)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.payments.rail", "refundnet.client", "httpcore"])
    with Rail(["delay the request", "lose the reply"]) as rail:
        restarted = wallet_on(shop, rail.url, max_attempts=5)
        for step in count():
            shop.refund(trade, "1", idempotency_key=f"refund-{step}")
            payout = buyer.claim(trade, idempotency_key=f"claim-{step}").detail["payout"]
            arguments = (solo.url, tmp_path / "shop.key", rail.url, payout, step)
            wallet = processes.Process(target=pay_and_die, args=arguments, daemon=True)
            wallet.start()
            wallet.join(PATIENCE_S)
            assert wallet.exitcode in (0, -signal.SIGKILL)

            result = restarted.pay(payout, idempotency_key=payout)
            assert (step, result.decision, result.paid, rail.times_paid(payout)) == (step, "STOP", True, 1)
            if wallet.exitcode == 0:
                break
    # Before and after: open, send, report, look up, report, grant; and the first five again.
    assert step >= 2 * 11
