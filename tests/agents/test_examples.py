"""The four example agents, each a process of its own, on a real node and the local chain."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

from refundnet import Key, Wallet
from refundnet_testnet.rails.chain import LocalChain
from tests.fixtures import make_trade, wait_until
from tests.manual import ROOT


@pytest.fixture(scope="module")
def chain():
    with LocalChain() as local:
        yield local


def test_an_order_is_refunded_past_a_bound_and_then_by_a_ruling(start_solo, chain, tmp_path):
    sponsor, arbiter = Key.generate(), Key.generate()
    policy = {
        "named_subgraphs": {"acme": {"sponsor": sponsor.id, "bounds": {"credit": "500"}}},
        "arbiters": [arbiter.id],
        "panel_size": 1,
    }
    node = start_solo(policy=policy, bound="10")
    shop, ann, till, purse = node.client(), node.client(), chain.account("100"), chain.account()
    (tmp_path / "orders.json").write_text(json.dumps({"order-7": [ann.id, "100"]}))
    variables = {"REFUNDNET_NODE": node.url, "REFUNDNET_GENESIS": str(node.genesis_file)}
    variables |= {"CHAIN_URL": chain.url, "CHAIN": chain.network, "TOKEN": chain.token}

    with ExitStack() as stack:
        processes = []

        def start(name, key, *arguments, account=till):
            key.save(tmp_path / name)
            command = [sys.executable, ROOT / "examples/agents" / f"{name}.py", tmp_path / name, *arguments]
            env = os.environ | variables | {"CHAIN_KEY": account.key.hex()}
            processes.append(stack.enter_context(subprocess.Popen(command, env=env)))
            stack.callback(processes[-1].kill)

        def until(condition):
            wait_until(lambda: any(each.poll() is not None for each in processes) or condition())
            assert condition()

        start("sponsor", sponsor, shop.id)
        until(lambda: shop.admission().sponsor)
        start("arbiter", arbiter)
        start("seller", shop.key, tmp_path / "orders.json")
        start("buyer", ann.key, shop.id, "order-7", "100", account=purse)
        unpaid = ann.offer(payee=shop.id, amount="100", asset="credit", reference="never paid")
        ann.propose(unpaid)
        until(lambda: list(ann.trades()))
        (trade,) = ann.trades()
        for number, amount in enumerate(("20", "40"), 1):
            ann.request_refund(trade, amount, note="It came broken.", idempotency_key=amount)
            until(lambda n=number: [each.state for each in ann.payments()] == ["ACKNOWLEDGED"] * n)
        until(lambda: not [task for key in (shop, ann, sponsor, arbiter) for task in ann.tasks(key.id)])

    assert (chain.balance(purse.address), chain.balance(till.address)) == ("70", "30")
    assert (shop.bounds().assets[0].bound, ann.proposed(unpaid).state) == ("20", "DECLINED")


def test_a_chain_vouches_only_for_a_whole_payment_under_its_own_key(chain, shop, ann):
    till, purse = chain.account("10"), chain.account()
    trade = make_trade(ann, shop, paying_address=purse.address)
    shop.refund(trade, "4", idempotency_key="refund")
    payout = ann.payment(ann.claim(trade, idempotency_key="claim"))
    assert Wallet(shop, rail=chain.rail(till, "credit")).pay(payout).paid
    rail, attempt = chain.rail(purse, "credit"), ann.attempt(payout, 1)
    assert rail.has_received(attempt)
    plain_transfer = chain.transfer(till, purse.address, "4")
    lies = (
        {"amount": "4.01"},
        {"rail_key": "0" * 64},
        {"rail_reference": plain_transfer},
        {"rail_reference": ""},
    )
    assert not any(rail.has_received(replace(attempt, **lie)) for lie in lies)
    with pytest.raises(ValueError, match="goes to"):
        chain.rail(till, "credit").has_received(attempt)
    chain.node.finality_lag = 100
    assert not rail.has_received(attempt)
