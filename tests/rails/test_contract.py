"""What every rail must do: whatever dies or is lost, the money moves exactly once."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import anyio
import httpx
import pytest
import requests

from refundnet import AsyncClient, AsyncWallet, RailReport, Unreachable, Wallet
from refundnet.rails import RailUnreachable
from tests.fixtures import PATIENCE_S
from tests.rails import worlds
from tests.rails.worlds import PRICE, REFUND, open_on, payout_to


def run_to_its_death(target, *arguments):
    """Returns whether it was killed."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.rails.worlds", "refundnet.client", "httpcore"])
    process = processes.Process(target=target, args=arguments, daemon=True)
    process.start()
    process.join(PATIENCE_S)
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def pay_to_the_end(world, shop, payout):
    """Restart the wallet until it is done, let late requests arrive, and give what the customer then has."""
    wallet = Wallet(shop, rail=world.rail, max_attempts=5)
    for _ in range(5):
        if (result := wallet.pay(payout, idempotency_key=payout.id)).paid:
            break
        world.let_time_pass()
    assert (result.paid, result.decision) == (True, "STOP")
    world.server.deliver_delayed()
    return world.received(payout)


@pytest.mark.parametrize(
    "fault",
    [
        None,
        pytest.param("delay_request", marks=pytest.mark.long),
        pytest.param("lose_reply", marks=pytest.mark.long),
    ],
)
def test_a_wallet_killed_at_each_step_pays_exactly_once(world, node, shop, tmp_path, fault):
    shop.key.save(key_file := tmp_path / "shop.key")
    for step in count():
        payout = world.payout(shop)
        if fault:
            getattr(world.server, fault)(world.sending)
        was_killed = run_to_its_death(worlds.pay_and_die, node.url, key_file, world.recipe, payout.id, step)
        assert (step, pay_to_the_end(world, shop, payout)) == (step, REFUND)
        if not was_killed:
            break
    # Before and after: open, send, report.
    assert step >= 6


@pytest.mark.parametrize("writes_only", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_wallet_that_loses_each_reply_in_turn_pays_exactly_once(world, shop, monkeypatch, writes_only):
    wallet, left = Wallet(shop, rail=world.rail, max_attempts=5), [-1]

    def lose(request):
        is_the_wallets = threading.current_thread() is threading.main_thread()
        if is_the_wallets and (worlds.is_write(request) or not writes_only):
            left[0] -= 1
            if left[0] == -1:
                raise (
                    httpx.ReadError("lost")
                    if isinstance(request, httpx.Request)
                    else requests.ConnectionError()
                )

    worlds.around_requests(monkeypatch.setattr, lambda request: None, lose)
    for step in count():
        payout = world.payout(shop)
        left[0] = step
        try:
            wallet.pay(payout)
        except (Unreachable, RailUnreachable):
            assert world.received(payout) == "0"
        was_lost, left[0] = left[0] < 0, -1
        assert (step, pay_to_the_end(world, shop, payout)) == (step, REFUND)
        if not was_lost:
            break
    assert step >= 3


def test_a_request_that_arrives_after_its_attempt_has_ended_moves_nothing(world, shop):
    payout = world.payout(shop)
    world.server.delay_request(world.sending)
    assert pay_to_the_end(world, shop, payout) == REFUND


def test_a_wallet_that_wakes_and_sends_after_another_has_paid_moves_nothing(world, shop):
    payout = world.payout(shop)
    asleep = open_on(world.rail, shop, payout)
    assert pay_to_the_end(world, shop, payout) == REFUND
    for wait in (world.let_time_pass, world.let_a_month_pass):
        wait()
        assert world.rail.send(asleep) == world.rail.lookup(asleep) == world.rail.cancel(asleep)
        assert world.received(payout) == REFUND


def test_an_attempt_that_nobody_sent_fails_in_time_and_can_then_never_pay(world, shop):
    payout = world.payout(shop)
    attempt = open_on(world.rail, shop, payout)
    assert (world.rail.lookup(attempt), world.received(payout)) == (RailReport.unknown(), "0")
    world.let_a_month_pass()
    assert [ask(attempt).status for ask in (world.rail.lookup, world.rail.send)] == ["failed", "failed"]
    assert world.received(payout) == "0"


@pytest.mark.long
def test_racing_workers_pay_once(world, node, shop):
    payout = world.payout(shop)
    wallets = [Wallet(node.client(shop.key), rail=world.rail, max_attempts=2) for _ in range(4)]
    with ThreadPoolExecutor(len(wallets)) as workers:
        list(workers.map(lambda wallet: wallet.pay(payout), wallets))
    assert pay_to_the_end(world, shop, payout) == REFUND


def test_an_attempt_that_was_sent_some_other_way_is_left_in_doubt(world, shop, follow):
    payout = world.payout(shop)
    elsewhere = Wallet(shop, lambda attempt: RailReport.pending("wire-1")).pay(payout).attempt
    world.let_a_month_pass()
    assert Wallet(shop, rail=world.rail, max_attempts=5).pay(payout).decision == "RECONCILE"
    follow(world.rail)
    assert ([each.status for each in shop.payment(payout).reports], world.received(payout)) == (
        ["pending"],
        "0",
    )
    with pytest.raises(ValueError, match="was not opened for"):
        world.rail.cancel(elsewhere)


def test_a_node_cannot_make_an_attempt_look_older(world, shop):
    attempt = open_on(world.rail, shop, world.payout(shop))
    assert shop.attempt(attempt, 1) == attempt
    with pytest.raises(ValueError, match="was not opened for"):
        world.rail.lookup(replace(attempt, token=attempt.token[:8] + "0" * 8 + attempt.token[16:]))


def test_a_payment_that_the_rail_cannot_make_costs_no_attempt(world, shop):
    address = world.payout(shop).pay_to
    for payout, cause in (
        (payout_to(shop, "iban-7"), "pay_to"),
        (payout_to(shop, address, "4", "yen"), "is in yen"),
    ):
        with pytest.raises(ValueError, match=cause):
            Wallet(shop, rail=world.rail).pay(payout)
        assert shop.gate(payout).attempts == ()


@pytest.mark.parametrize(("world", "backend"), [("evm", "asyncio"), ("stripe", "trio")], indirect=["world"])
def test_an_async_wallet_pays_once_through_a_lost_reply(world, node, shop, backend):
    async def pay():
        async with AsyncClient(node.url, shop.key, timeout=PATIENCE_S) as client:
            return await AsyncWallet(client, rail=world.rail).pay(payout)

    payout = world.payout(shop)
    world.server.lose_reply(world.sending)
    result = anyio.run(pay, backend=backend)
    assert (result.paid, type(result.error), world.received(payout)) == (True, RailUnreachable, REFUND)


def test_a_wallet_takes_a_rail_or_functions_and_not_both(shop, stripe):
    rail = stripe.rail({"usd": "credit"})
    for arguments in {}, {"rail": print}, {"rail": rail, "send": print}, {"rail": rail, "lookup": print}:
        with pytest.raises(TypeError, match="rail"):
            Wallet(shop, **arguments)


@pytest.mark.parametrize("world", [pytest.param("evm", marks=pytest.mark.long), "stripe"], indirect=True)
def test_a_reconciler_killed_at_each_step_records_each_sale_and_outcome_once(
    world, node, shop, follow, tmp_path
):
    shop.key.save(key_file := tmp_path / "shop.key")
    follow(world.rail)
    for step in count():
        payer, payout = world.customer_pays(), world.payout(shop)
        world.rail.send(open_on(world.rail, shop, payout))
        world.let_time_pass()
        arguments = (node.url, key_file, world.recipe, tmp_path / "journal.db", step)
        was_killed = run_to_its_death(worlds.reconcile_and_die, *arguments)
        follow(world.rail)
        sales = [each for each in shop.trades() if each.terms["paying_address"].lower() == payer.lower()]
        assert (step, [each.amount for each in sales]) == (step, [PRICE])
        assert (shop.payment(payout).state, world.received(payout)) == ("PAID", REFUND)
        if not was_killed:
            break
    # Before and after: the sale, the report.
    assert step >= 4
