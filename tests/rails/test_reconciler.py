"""The reconciler, with a real node, on both kinds of rail."""

import sqlite3
import threading
from contextlib import closing

import pytest

from refundnet import Key, Wallet
from refundnet.client.errors import require_accepted
from refundnet.files.documents import FileError
from refundnet.rails import Reconciler, reconciler
from refundnet_testnet.rails.stripe_account import DAY_S
from tests.fixtures import PATIENCE_S, make_trade, wait_until
from tests.rails.worlds import ASSET, PRICE, REFUND, OnChain, OnStripe, open_on, payout_to


@pytest.fixture
def on_chain(chain):
    return OnChain(chain, gasless=False)


@pytest.fixture
def on_stripe(stripe):
    return OnStripe(stripe)


def reported(progress):
    assert progress.problems == []
    return [report.status for _, report in progress.reported]


def test_it_settles_what_a_dead_wallet_left_and_cancels_only_after_its_patience(world, shop, follow):
    following, sent, unsent = follow(world.rail, patience="5m"), world.payout(shop), world.payout(shop)
    world.rail.send(open_on(world.rail, shop, sent))
    open_on(world.rail, shop, unsent)
    assert (reported(following.run_once()), shop.payment(sent).state) == (["paid"], "PAID")
    assert (shop.gate(unsent).findings.finality, world.received(unsent)) == ("unreconciled", "0")
    world.let_time_pass()
    (status,) = reported(following.run_once())
    assert (status, world.received(unsent)) == (
        ("paid", REFUND) if isinstance(world, OnStripe) else ("failed", "0")
    )
    quiet = following.run_once()
    assert (reported(quiet), quiet.waiting) == ([], 0)


def test_it_withdraws_a_paid_that_came_too_early_only_if_the_transfer_is_undone(
    on_chain, chain, shop, follow
):
    following, payout = follow(on_chain.rail), on_chain.payout(shop)
    chain.node.mine(2)
    chain.node.finality_lag = 2
    attempt = open_on(on_chain.rail, shop, payout)
    shop.observe(payout, 1, "paid", rail_reference=on_chain.rail.send(attempt).rail_reference)
    assert (reported(following.run_once()), shop.payment(payout).state) == ([], "PAID")
    chain.node.reorganise(1)
    assert (reported(following.run_once()), shop.payment(payout).state) == (["unknown"], "PAYABLE")
    chain.node.finality_lag = 0
    assert reported(following.run_once()) == ["failed"]
    assert Wallet(shop, rail=on_chain.rail, max_attempts=2).pay(payout).paid
    assert on_chain.received(payout) == REFUND


def test_a_finalized_block_that_is_replaced_is_an_alarm_and_all_is_read_again(on_chain, chain, shop, follow):
    following, payout = follow(on_chain.rail), on_chain.payout(shop)
    on_chain.customer_pays()
    assert Wallet(shop, rail=on_chain.rail).pay(payout).paid
    assert (len(following.run_once().handled), following.run_once().waiting) == (1, 0)
    chain.node.reorganise(1)
    later = on_chain.customer_pays()
    progress = following.run_once()
    assert "has been replaced" in progress.problems[0]
    assert ([each.payer for each in progress.handled], shop.payment(payout).state) == ([later], "PAYABLE")


@pytest.mark.parametrize("heard_by", ["webhook", "events", "nothing for 40 days"])
def test_a_refund_that_fails_weeks_later_is_owed_again_and_then_paid_once(stripe, shop, follow, heard_by):
    rail = stripe.rail({"usd": ASSET})
    payout = payout_to(shop, stripe.account.pay(1000))
    stripe.account.advance(1)
    following, wallet = follow(rail), Wallet(shop, rail=rail, max_attempts=2)
    assert wallet.pay(payout).paid
    stripe.account.advance(20 * DAY_S)
    assert following.run_once().waiting == 0
    stripe.account.move_refund(
        shop.payment(payout).reports[0].rail_reference, "failed", "lost_or_stolen_card"
    )
    customer = stripe.account.pay(700)
    if heard_by == "webhook":
        for webhook in reversed(stripe.webhooks()[-3:] * 2):
            following.note(rail.read_webhook(*webhook))
        follow(rail)
    else:
        stripe.account.advance(600 if heard_by == "events" else 40 * DAY_S)
        assert len(following.run_once().problems) == (heard_by != "events")
    now = shop.payment(payout)
    assert (now.state, [(each.status, each.note) for each in now.reports]) == (
        "PAYABLE",
        [("failed", "lost_or_stolen_card")],
    )
    assert [each.amount for each in shop.trades() if each.terms["paying_address"] == customer] == ["7"]
    assert (wallet.pay(payout).paid, stripe.account.refunded(payout.pay_to)) == (True, 402)


def test_a_refund_that_the_bank_sends_back_is_pending_again_and_a_stale_paid_is_put_right(
    on_stripe, stripe, shop, follow
):
    payout = on_stripe.payout(shop)
    following = follow(on_stripe.rail, on_incoming=lambda incoming: None)
    refund = on_stripe.rail.send(open_on(on_stripe.rail, shop, payout)).rail_reference
    assert reported(following.run_once()) == ["paid"]
    stripe.account.move_refund(refund, "requires_action")
    on_stripe.let_time_pass()
    assert reported(following.run_once()) == ["pending"]
    stripe.account.move_refund(refund, "failed")
    assert (reported(following.run_once()), reported(following.run_once())) == (["failed"], [])
    shop.observe(payout, 1, "paid", rail_reference=refund)
    assert (reported(following.run_once()), shop.payment(payout).state) == (["failed"], "PAYABLE")


def test_an_attempt_that_stands_failed_or_has_a_successor_is_never_sent_again(on_stripe, shop, follow):
    payout = on_stripe.payout(shop)
    open_on(on_stripe.rail, shop, payout)
    shop.observe(payout, 1, "failed")
    following, wallet = follow(on_stripe.rail), Wallet(shop, rail=on_stripe.rail, max_attempts=2)
    assert on_stripe.received(payout) == "0"
    assert wallet.pay(payout).paid
    shop.observe(payout, 1, "unknown")
    following.run_once()
    wallet.pay(payout)
    assert on_stripe.received(payout) == REFUND


def test_a_strangers_attempt_with_our_stamp_never_spends_our_money(on_stripe, node, shop, follow):
    stranger, paid = node.client(), on_stripe.customer_pays()
    trade = make_trade(shop, stranger, "9", paying_address=paid)
    stranger.refund(trade, "9", idempotency_key="back")
    payout = shop.payment(shop.claim(trade, idempotency_key="mine"))
    purchase = stranger.declare_purchase(
        reference="r", amount="1", asset=ASSET, pay_to=paid, sources=[shop.id]
    )
    for payment in payout, purchase:
        open_on(on_stripe.rail, stranger, payment)
        Wallet(shop, rail=on_stripe.rail).pay(payment)
    assert (follow(on_stripe.rail).run_once().waiting, on_stripe.received(payout)) == (0, "0")


def test_an_owner_settles_the_purchase_of_a_spender_that_died(on_chain, chain, node, shop, follow):
    worker, seller = node.client(), chain.account().address
    order = shop.declare_purchase(reference="r", amount="3", asset=ASSET, pay_to=seller, spenders=[worker.id])
    on_chain.rail.send(open_on(on_chain.rail, worker, order))
    follow(on_chain.rail)
    assert (shop.gate(order).rule, chain.balance(seller)) == ("delivery_unknown", "3")


def test_a_light_client_pays_and_reconciles(on_stripe, stripe, node, tmp_path):
    shop = node.client(genesis=node.genesis_file)
    payout, wallet = on_stripe.payout(shop), Wallet(shop, rail=on_stripe.rail)
    stripe.server.lose_reply(on_stripe.sending)
    assert (shop.is_light, wallet.pay(payout).paid) == (True, True)
    stripe.account.move_refund(shop.payment(payout).reports[0].rail_reference, "failed")
    with Reconciler(shop, on_stripe.rail, tmp_path / "journal.db") as following:
        assert reported(following.run_once()) == ["failed"]


def test_money_with_no_sale_is_recorded_once_and_can_be_refunded(world, shop, follow, tmp_path):
    follow(world.rail)
    payer = world.customer_pays()
    world.let_time_pass()
    following = follow(world.rail)
    (sale,) = shop.trades()
    assert (sale.amount, sale.one_sided, following.run_once().handled) == (PRICE, True, [])
    result = Wallet(shop, rail=world.rail).pay(shop.refund(sale, REFUND, idempotency_key="sorry"))
    assert (result.paid, result.attempt.pay_to.lower()) == (True, payer.lower())


def test_money_that_has_its_trade_or_is_a_refund_to_us_is_no_sale(on_chain, chain, node, shop, follow):
    following, supplier, customer = follow(on_chain.rail), node.client(), chain.account("5")
    transaction = chain.transfer(customer, on_chain.account.address, "5")
    sold = make_trade(node.client(), shop, "5", reference=f"{chain.network}:{transaction}:{customer.address}")
    bought = make_trade(shop, supplier, "9", paying_address=on_chain.account.address)
    supplier.refund(bought, "9", idempotency_key="late")
    payout = shop.claim(bought, idempotency_key="mine")
    assert Wallet(supplier, rail=chain.rail(chain.account("9"), ASSET)).pay(payout).paid
    progress = following.run_once()
    assert (len(progress.handled), progress.waiting) == (2, 0)
    assert {each.id for each in shop.trades()} == {sold.id, bought.id}


def test_an_issuer_issues_once_for_each_deposit_and_one_that_must_wait_holds_up_no_other(
    on_chain, node, tmp_path
):
    issuer, agents = node.client(node.issuer), {}

    def issue(deposit):
        agent = agents[deposit.payer]
        require_accepted(
            issuer.issue(agent, deposit.amount, asset=deposit.asset, idempotency_key=deposit.idempotency_key)
        )

    start = on_chain.chain.node.height + 1
    first, second = on_chain.customer_pays(), on_chain.customer_pays()
    rail = on_chain.chain.rail(on_chain.account, ASSET, start_block=start)
    agents[second] = Key.generate().id
    with Reconciler(issuer, rail, tmp_path / "journal.db", on_incoming=issue) as following:
        progress = following.run_once()
        assert ([each.payer for each in progress.handled], progress.waiting, len(progress.problems)) == (
            [second],
            1,
            1,
        )
        agents[first] = Key.generate().id
        assert [each.payer for each in following.run_once().handled] == [first]
    with Reconciler(issuer, rail, tmp_path / "after-the-disk-was-lost.db", on_incoming=issue) as following:
        assert len(following.run_once().handled) == 2
    assert [issuer.balances(agent)[ASSET] for agent in agents.values()] == [PRICE, PRICE]


def test_news_that_comes_while_an_attempt_is_being_looked_up_is_not_lost(stripe, shop, follow, monkeypatch):
    rail = stripe.rail({"usd": ASSET})
    following, payout, real = follow(rail), payout_to(shop, stripe.account.pay(1000)), rail.lookup
    assert Wallet(shop, rail=rail).pay(payout).paid

    def slow_lookup(attempt):
        found = real(attempt)
        stripe.account.move_refund(found.rail_reference, "failed")
        following.note(rail.read_webhook(*stripe.webhooks()[-1]))
        return found

    with monkeypatch.context() as patch:
        patch.setattr(rail, "lookup", slow_lookup)
        assert reported(following.run_once()) == []
    assert reported(following.run_once()) == ["failed"]


def test_a_backlog_is_worked_off_in_bounded_passes(on_stripe, shop, follow, monkeypatch):
    following, payouts = follow(on_stripe.rail), [on_stripe.payout(shop) for _ in range(3)]
    for payout in payouts:
        on_stripe.rail.send(open_on(on_stripe.rail, shop, payout))
    monkeypatch.setattr(reconciler, "MAX_EVENTS", 2)
    monkeypatch.setattr(reconciler, "MAX_ITEMS", 1)
    passes = [following.run_once() for _ in range(8)]
    assert (passes[0].is_behind, max(len(each.reported) for each in passes)) == (True, 1)
    assert [shop.payment(each).state for each in payouts] == ["PAID"] * 3


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_pass_that_leaves_money_for_the_next_says_that_it_is_behind(
    on_chain, follow, monkeypatch, is_stuck
):
    """`money reserve --once` goes on while it is behind, so work that cannot be done must not count."""

    def on_incoming(incoming):
        if is_stuck:
            raise ValueError("not now")

    following = follow(on_chain.rail, on_incoming=on_incoming)
    for _ in range(3):
        on_chain.customer_pays()
    monkeypatch.setattr(reconciler, "MAX_ITEMS", 2)
    passes = [following.run_once() for _ in range(2)]
    assert [(each.is_behind, each.waiting) for each in passes] == (
        [(False, 3), (False, 3)] if is_stuck else [(True, 1), (False, 0)]
    )


def test_run_outlives_an_outage_of_the_ledger_and_of_the_rail(solo, on_stripe, stripe, tmp_path, caplog):
    shop = solo.client()
    with Reconciler(shop, on_stripe.rail, tmp_path / "journal.db") as following:
        following.run_once()
        solo.stop()
        stripe.server.lose_reply("GET /v1/events")
        on_stripe.customer_pays()
        on_stripe.let_time_pass()
        running = threading.Thread(target=following.run, args=(0.05,))
        running.start()
        wait_until(lambda: "Stripe gave no answer" in caplog.text and "no answer from" in caplog.text)
        solo.start()
        wait_until(lambda: list(shop.trades()))
    running.join(PATIENCE_S)
    assert not running.is_alive()


def test_a_file_that_is_not_this_reconcilers_journal_is_refused_and_left_alone(
    on_stripe, stripe, node, shop, tmp_path
):
    Reconciler(node.client(), on_stripe.rail, tmp_path / "another-agent").close()
    Reconciler(shop, stripe.rail({"usd": ASSET}, account="test"), tmp_path / "another-rail").close()
    Reconciler(shop, on_stripe.rail, tmp_path / "newer").close()
    for name, statement in ("newer", "PRAGMA user_version = 2"), ("orders", "CREATE TABLE orders (id)"):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(statement)
    (tmp_path / "text").write_text("not a database, and long enough to show it" * 10)
    for name, cause in [
        ("another-agent", "its own file"),
        ("another-rail", "its own file"),
        ("newer", "upgrade refundnet"),
        ("orders", "not a reconciler's journal"),
        ("text", "not a database"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(FileError, match=cause):
            Reconciler(shop, on_stripe.rail, tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(FileError, match="unable to open"):
        Reconciler(shop, on_stripe.rail, tmp_path)


@pytest.mark.parametrize("settled_by", ["paid", "pending", "acknowledged"])
def test_an_attempt_with_no_trace_is_not_sent_once_the_debt_is_paid_another_way(
    on_stripe, stripe, node, shop, follow, settled_by
):
    customer = node.client()
    trade = make_trade(customer, shop, "9", paying_address=on_stripe.customer_pays())
    shop.refund(trade, "9", idempotency_key="back")
    payout = shop.payment(customer.claim(trade, idempotency_key="mine"))
    open_on(on_stripe.rail, shop, payout)
    require_accepted(
        customer.acknowledge(payout) if settled_by == "acknowledged" else shop.observe(payout, 0, settled_by)
    )
    Wallet(shop, rail=on_stripe.rail).pay(payout)
    following = follow(on_stripe.rail)
    assert on_stripe.received(payout) == "0"
    stripe.account.advance(8 * DAY_S)
    assert reported(following.run_once()) == ["failed"]


def test_a_payout_from_our_other_account_is_no_sale(on_chain, chain, shop, follow):
    following, payout = follow(on_chain.rail), payout_to(shop, on_chain.account.address)
    assert Wallet(shop, rail=chain.rail(chain.account("9"), ASSET)).pay(payout).paid
    assert (len(following.run_once().handled), len(list(shop.trades()))) == (1, 1)
