"""EvmRail against py-evm and x402's own facilitator."""

import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from eth_account import Account
from x402 import x402ClientSync
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import ExactEvmClientScheme
from x402.schemas import PaymentRequired, PaymentRequirements

from refundnet import RailReport, Wallet
from refundnet.rails import RailError, RailUnreachable, opened_at
from refundnet.rails.evm import EvmRail
from refundnet.rails.evm.rail import LIFETIME_S
from refundnet.x402 import read_sale
from tests.rails.worlds import ASSET, REFUND, OnChain, open_on, payout_to, rail_from


@pytest.fixture
def direct(chain):
    return OnChain(chain, gasless=False)


@pytest.fixture
def gasless(chain):
    return OnChain(chain, gasless=True)


def said(client, payment):
    return [(each.status, each.note) for each in client.payment(payment).reports]


def test_paid_means_finalized_and_a_transfer_that_is_reorganised_away_is_paid_again_once(direct, chain, shop):
    payout, wallet = direct.payout(shop), Wallet(shop, rail=direct.rail, max_attempts=2)
    chain.node.mine(2)
    chain.node.finality_lag = 2
    assert (wallet.pay(payout).paid, said(shop, payout), direct.received(payout)) == (
        False,
        [("pending", "")],
        REFUND,
    )
    chain.node.reorganise(1)
    direct.let_time_pass()
    # The latest block is past the expiry, and the finalized one is not.
    assert (len(wallet.pay(payout).gate.attempts), direct.received(payout)) == (1, "0")
    chain.node.mine(2)
    assert not wallet.pay(payout).paid
    chain.node.mine(2)
    assert (wallet.pay(payout).paid, direct.received(payout)) == (True, REFUND)
    assert said(shop, payout) == [("failed", "expired unused"), ("paid", "")]
    transaction = shop.payment(payout).reports[-1].rail_reference
    (used, _) = chain.node.call("eth_getTransactionReceipt", [transaction])["logs"]
    assert used["topics"][2] == "0x" + shop.attempt(payout, 2).rail_key


def test_a_cancelled_nonce_is_spent_too_and_fails_only_once_that_is_final(direct, chain, shop):
    attempt = open_on(direct.rail, shop, direct.payout(shop))
    chain.node.finality_lag = 1
    assert direct.rail.cancel(attempt).status == "pending"
    chain.node.mine()
    assert direct.rail.lookup(attempt) == RailReport.failed("cancelled")


def test_a_cancellation_that_loses_the_race_leaves_the_attempt_paid(direct, chain, shop):
    payout, wallet = direct.payout(shop), Wallet(shop, rail=direct.rail, max_attempts=2)
    chain.node.hold()
    chain.server.lose_reply("eth_sendRawTransaction")
    assert (wallet.pay(payout).paid, said(shop, payout)) == (False, [("pending", "being cancelled")])
    chain.node.release()
    result = wallet.pay(payout)
    assert (result.paid, len(result.gate.attempts), direct.received(payout)) == (True, 1, REFUND)


def test_a_transfer_that_waits_to_be_mined_is_not_cancelled_and_one_that_reverts_is(chain, shop):
    rail = chain.rail(chain.account("5"), ASSET)
    wallet, payouts = Wallet(shop, rail=rail), [payout_to(shop, Account.create().address) for _ in range(2)]
    chain.node.hold()
    assert [wallet.pay(each).decision for each in payouts * 2] == ["RECONCILE"] * 4
    height = chain.node.height
    chain.node.release()
    assert chain.node.height == height + 2
    assert [wallet.pay(each).paid for each in payouts] == [True, False]
    assert (said(shop, payouts[1]), rail.balance()) == ([("failed", "cancelled")], "0.98")


def test_a_facilitator_that_settles_twice_reports_a_failure_which_is_not_believed(gasless, chain, shop):
    payout = gasless.payout(shop)
    attempt = open_on(gasless.rail, shop, payout)
    chain.server.delay_request("settle")
    with pytest.raises(RailUnreachable):
        gasless.rail.send(attempt)
    assert gasless.rail.send(attempt).status == "pending"
    (repeat,) = chain.server.deliver_delayed()
    assert (repeat.body["success"], repeat.body["errorReason"]) == (False, "transaction_failed")
    assert (gasless.rail.lookup(attempt).status, gasless.received(payout)) == ("paid", REFUND)


def test_a_facilitator_that_says_it_failed_may_have_paid(gasless, chain, shop):
    payout = gasless.payout(shop)
    attempt = open_on(gasless.rail, shop, payout)
    chain.node.hold()
    chain.server.lose_reply("eth_sendRawTransaction")
    assert gasless.rail.send(attempt).status in ("unknown", "pending")
    assert gasless.rail.cancel(attempt).status == "pending"
    chain.node.release()
    assert (gasless.rail.cancel(attempt).status, gasless.received(payout)) == ("paid", REFUND)


def test_the_rail_and_the_token_agree_on_the_second_at_which_an_authorization_expires(
    direct, chain, shop, monkeypatch
):
    payouts = [direct.payout(shop) for _ in range(2)]
    attempts = [open_on(direct.rail, shop, each) for each in payouts]
    for attempt, payout, left_s, status, received in zip(
        attempts, payouts, (1, 0), ("unknown", "failed"), (REFUND, "0"), strict=True
    ):
        chain.server.delay_request("eth_sendRawTransaction")
        with pytest.raises(RailUnreachable):
            direct.rail.send(attempt)
        moment = opened_at(direct.rail, attempt) + LIFETIME_S - left_s
        monkeypatch.setattr(chain.node, "_now", lambda moment=moment: moment)
        chain.node.mine()
        assert direct.rail.lookup(attempt).status == status
        chain.server.deliver_delayed()
        assert direct.received(payout) == received


def test_logs_are_found_within_a_providers_cap_however_long_ago(direct, chain, shop):
    chain.node.max_log_blocks = 3
    chain.node.mine(10)
    direct.let_time_pass()
    attempt = open_on(direct.rail, shop, direct.payout(shop))
    chain.node.mine(5)
    transaction = direct.rail.send(attempt).rail_reference
    direct.let_a_month_pass()
    chain.node.mine(10)
    for cap in (2000, 2):
        rail = chain.rail(direct.account, ASSET, max_log_blocks=cap)
        assert rail.lookup(attempt) == RailReport.paid(transaction)


def test_a_node_that_has_dropped_its_logs_never_turns_a_payment_into_a_failure(direct, chain, shop):
    attempt = open_on(direct.rail, shop, direct.payout(shop))
    direct.rail.send(attempt)
    direct.let_a_month_pass()
    chain.node.first_block_with_logs = chain.node.height
    with pytest.raises(RailError, match="keeps its logs"):
        direct.rail.cancel(attempt)


def test_changes_list_each_finalized_transfer_once_in_pages(chain):
    me, customer = chain.account(), chain.account("10")
    rail = chain.rail(me, "usdc", start_block=chain.node.height + 1, max_log_blocks=2)
    for sender, amount in (
        (customer, "1"),
        (customer, "0"),
        (me, "1"),
        (customer, "0.000002"),
        (customer, "3"),
    ):
        chain.transfer(sender, me.address, amount)
    chain.node.finality_lag = 1
    pages = [rail.changes(None)]
    while pages[-1].has_more:
        pages.append(rail.changes(pages[-1].cursor))
    assert [[each.amount for each in page.incoming] for page in pages] == [["1"], ["0.000002"]]
    chain.node.finality_lag = 3
    assert (rail.changes(pages[-1].cursor).cursor, rail.changes(pages[-1].cursor).gap) == (
        pages[-1].cursor,
        "",
    )
    chain.node.finality_lag = 0
    (last,) = rail.changes(pages[-1].cursor).incoming
    assert (last.amount, last.payer, last.asset, last.key) == ("3", customer.address, "usdc", "")


def test_an_x402_payment_comes_in_under_the_sellers_reference_and_its_own_nonce(chain):
    seller, buyer = chain.account(), chain.account("5", gas=False)
    rail = chain.rail(seller, "usdc")
    cursor, signed_at = rail.changes(None).cursor, rail.now()
    asked = PaymentRequirements(
        scheme="exact",
        network=chain.network,
        asset=chain.token,
        amount="10000",
        pay_to=seller.address,
        max_timeout_seconds=300,
        extra={"name": "USDC", "version": "2"},
    )
    payer = x402ClientSync().register(chain.network, ExactEvmClientScheme(EthAccountSigner(buyer)))
    payload = payer.set_spend_controls({"allowed_assets": True}).create_payment_payload(
        PaymentRequired(accepts=[asked])
    )
    signed = payload.payload["authorization"]

    def outcome():
        return rail.outcome(
            signed["from"], signed["nonce"], signed_at=signed_at, valid_before=int(signed["validBefore"])
        )

    with HTTPFacilitatorClientSync(FacilitatorConfig(url=chain.facilitator_url)) as facilitator:
        assert [kind.network for kind in facilitator.get_supported().kinds] == [chain.network]
        assert (facilitator.verify(payload, asked).is_valid, outcome()) == (True, RailReport.unknown())
        settled = facilitator.settle(payload, asked)
    (came,) = rail.changes(cursor).incoming
    assert (came.reference, "0x" + came.key) == (
        read_sale(asked, settled, payload).reference,
        signed["nonce"],
    )
    assert outcome() == RailReport.paid(settled.transaction)


def test_money_is_not_sent_where_it_would_be_lost_or_in_an_amount_that_cannot_be(direct, chain, shop):
    good = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
    payout = direct.payout(shop)
    for pay_to, amount, cause in [
        (good.replace("aA", "Aa"), "1", "checksum"),
        ("0x" + "0" * 40, "1", "not all zero"),
        (good[:-1], "1", "40 hex digits"),
        ("", "1", "40 hex digits"),
        (chain.token, "1", "own contract"),
        (good, "0.0000001", "6 decimals"),
        (good, "1000.01", "holds 1000 credit"),
    ]:
        with pytest.raises(ValueError, match=cause):
            direct.rail.check(replace(payout, pay_to=pay_to), amount)


def test_another_account_on_the_same_token_does_not_speak_for_an_attempt(direct, chain, shop):
    payout = direct.payout(shop)
    direct.rail.send(open_on(direct.rail, shop, payout))
    direct.let_a_month_pass()
    other = Wallet(shop, rail=chain.rail(chain.account("10"), ASSET), max_attempts=2)
    assert (other.pay(payout).decision, direct.received(payout)) == ("RECONCILE", REFUND)


def test_bad_settings_are_named_and_a_nodes_address_is_never_shown(chain):
    good = {
        "url": chain.url,
        "account": Account.create(),
        "network": chain.network,
        "token": chain.token,
        "asset": "usdc",
    }
    bad = {
        "url": None,
        "account": "0x01",
        "network": "base",
        "token": "usdc",
        "facilitator": chain.facilitator_url,
    }
    for name, value in {**bad, "max_log_blocks": 0, "start_block": -1}.items():
        with pytest.raises((ValueError, TypeError), match=name):
            EvmRail(**{**good, name: value})
    with pytest.raises(RailError, match="serves eip155:31337"):
        EvmRail(**{**good, "network": "eip155:8453"}).now()
    with pytest.raises(RailError, match="the chain's node said"):
        EvmRail(**{**good, "token": Account.create().address}).balance()
    with socket.socket() as closed, pytest.raises(RailUnreachable) as raised:
        closed.bind(("127.0.0.1", 0))
        EvmRail(**{**good, "url": f"http://127.0.0.1:{closed.getsockname()[1]}/secret"}).now()
    assert "secret" not in str(raised.value)


def test_a_busy_local_chain_keeps_to_the_real_time(chain):
    chain.node.mine(30)
    assert chain.rail(Account.create(), "usdc").now() <= time.time()


def test_importing_the_rail_does_not_let_nested_json_kill_the_process():
    program = """
import json, eth_account, refundnet.rails.evm
try:
    json.loads("[" * 500_000)
except RecursionError:
    print("refused")
"""
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "refused\n"
    )


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_transaction_that_is_stuck_for_its_fee_is_replaced_by_the_next_send(shop, chain, has_expired):
    rail, payee = chain.rail(chain.account("10"), "usdc"), chain.account().address
    wallet = Wallet(shop, rail=rail, max_attempts=2)
    first, second = (
        shop.declare_purchase(reference=amount, amount=amount, asset="usdc", pay_to=payee) for amount in "12"
    )
    chain.node.hold()
    wallet.pay(first)
    chain.node.gas_price *= 3
    chain.node.release()
    assert chain.balance(payee) == "0"
    if has_expired:
        chain.node.advance(601)
    wallet.pay(second)
    chain.node.release()
    assert [wallet.pay(each).paid for each in (first, second)] == [True, True]
    assert (chain.balance(payee), len(shop.gate(first).attempts)) == ("3", 1 + has_expired)


@pytest.mark.parametrize(
    ("late", "first", "status"), [("cancel", "send", "paid"), ("send", "cancel", "failed")]
)
def test_a_nonce_that_is_spent_just_after_the_look_up_is_no_error(
    direct, shop, monkeypatch, late, first, status
):
    attempt, twin = open_on(direct.rail, shop, direct.payout(shop)), rail_from(direct.recipe)
    transact = direct.rail._chain.transact

    def after_the_twin(account, call):
        getattr(twin, first)(attempt)
        return transact(account, call)

    monkeypatch.setattr(direct.rail._chain, "transact", after_the_twin)
    assert getattr(direct.rail, late)(attempt).status == status
