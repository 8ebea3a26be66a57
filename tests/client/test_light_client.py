"""Lies that are consistent, or replayed, and the light client on networks that change."""

import asyncio
from contextlib import ExitStack, closing
from itertools import islice

import httpx
import pytest

from refundnet import AsyncClient, Client, FalseAnswer, Key, NotFound, RailReport, Unreachable, Wallet
from refundnet.views.codec import to_json
from refundnet_protocol.ledger.claims import Claim
from refundnet_testnet.liar import Liar, at_random
from tests.fixtures import PATIENCE_S, Solo, make_trade


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def liar(stack, shared_solo):
    return stack.enter_context(Liar(shared_solo.url))


@pytest.fixture
def connect(stack):
    return lambda urls, key=None, **options: stack.enter_context(
        Client(urls, key or Key.generate(), **{"timeout": PATIENCE_S, **options})
    )


@pytest.fixture
def light(connect, liar, shared_solo):
    """A light client whose only node is the liar."""
    return connect(liar.url, genesis=shared_solo.genesis_file)


def on(route, change):
    """A lie: `change` alters the answers of routes that start so, in place."""

    def lie(exchange):
        if exchange.path.startswith(route):
            change(exchange.answer)
        return exchange.answer

    return lie


def never(attempt):
    pytest.fail("the wallet was not allowed to make this call")


def declare(client, reference="order"):
    return client.declare_purchase(reference=reference, amount="25", asset="credit", pay_to="acct-9")


def test_only_a_client_that_checked_a_receipt_calls_it_proved(light, liar, connect, bob):
    trade = make_trade(bob, light)
    receipt = light.refund(trade, "5", idempotency_key="r")
    again = [
        light.receipt(receipt.id),
        light.receipt_by_key("r"),
        light.refund(trade, "5", idempotency_key="r"),
    ]
    assert [(each, each.proved) for each in again] == [(receipt, True)] * 3
    assert not light.dry_run(trade, "5").proved
    (bulk,) = light.submit([light.sign([("c", Claim(bytes(32)))])])
    assert bulk.receipts[0].proved
    liar.lie = on("/v1/receipts", lambda answer: answer.update(proved=True))
    assert not connect(liar.url).receipt(receipt.id).proved


def test_each_answer_costs_one_proof(light, liar, bob):
    trade = make_trade(bob, light, max_refunds=9)
    light.refund(trade, "1", idempotency_key="first")
    asked = []
    liar.lie = lambda exchange: asked.append((exchange.path, exchange.request)) or exchange.answer
    for key in "abc":
        light.refund(trade, "1", idempotency_key=key)
    # On a slow machine the head may be proved again between two refunds.
    proofs = [body for path, body in asked if path == "/v1/proofs" and not body["clock"]]
    assert [len(body["sequences"]) for body in proofs] == [1, 1, 1]
    assert not {"/v1/genesis", "/v1/network"} & {path for path, _ in asked}


def test_a_false_answer_names_its_node_and_the_next_is_used(light, liar, connect, shared_solo, bob, caplog):
    trade = make_trade(bob, light)
    liar.lie = on("/v1/trades", lambda answer: answer.update(amount="7"))
    with pytest.raises(FalseAnswer, match=rf"{liar.url} \(.*TradeRecord.amount as '7'") as caught:
        light.trade(trade)
    assert list(caught.value.nodes) == [liar.url]
    client = connect([liar.url, shared_solo.url], genesis=shared_solo.genesis_file)
    assert [client.trade(trade).amount for _ in range(3)] == ["100"] * 3
    assert (list(client.dropped), liar.lies) == ([liar.url], 2)
    assert f"{liar.url} is dropped" in caplog.text


@pytest.mark.parametrize("is_light", [False, True])
def test_a_true_receipt_of_another_action_is_not_taken(liar, connect, shared_solo, bob, is_light):
    options = {"genesis": shared_solo.genesis_file} if is_light else {}
    shop = connect(liar.url, **options)
    trade = make_trade(bob, shop)
    true = to_json(shop.refund(trade, "60", idempotency_key="k"))
    liar.lie = on("/v1/operations", lambda answer: answer.update(receipts=[true], verdicts=[true["verdict"]]))
    for client, amount, key in [
        (connect(liar.url, **options), "60", "k"),
        (shop, "60", "j"),
        (shop, "6", "k"),
    ]:
        receipt = client.refund(trade, amount, idempotency_key=key, timeout=0.5)
        assert (receipt.status, receipt.accepted, liar.url in receipt.waits_for) == ("pending", False, True)
    liar.lie = lambda exchange: true if exchange.path.startswith("/v1/receipts") else exchange.answer
    with pytest.raises(FalseAnswer):
        shop.receipt(receipt.id)


def test_a_client_with_no_genesis_is_not_handed_another_offer_under_an_id(liar, connect, bob):
    client = connect(liar.url)
    small, large = (bob.offer(payer=client.id, amount=n, asset="credit", reference=n) for n in ("5", "500"))
    assert bob.propose(small).accepted
    assert client.proposed(small.id).offer == small
    liar.lie = on("/v1/offers", lambda answer: answer.update(offer=to_json(large)))
    with pytest.raises(FalseAnswer, match=r"Offer\.id"):
        client.accept(client.proposed(small.id).offer)


def test_a_client_with_no_genesis_pays_what_it_signed(liar, connect):
    agent, sent = connect(liar.url), []
    wallet = Wallet(agent, lambda attempt: sent.append(attempt) or RailReport.paid())
    order = declare(agent)
    for field in ({"pay_to": "thief"}, {"amount": "24"}):
        liar.lie = on("/v1/payments", lambda answer, field=field: answer.update(field))
        with pytest.raises(FalseAnswer):
            wallet.pay(order.id)
    liar.lie = on("/v1/operations", lambda a: [r["action"].update(amount="9999") for r in a["receipts"]])
    assert (wallet.pay(order, timeout=0.5).decision, sent) == ("HOLD", [])


def test_a_wallet_does_not_pay_while_its_allow_has_no_proof(light, liar):
    order = declare(light)

    def withhold(exchange):
        is_for_receipt = exchange.path == "/v1/proofs" and exchange.request["sequences"]
        return {"handovers": []} if is_for_receipt else exchange.answer

    liar.lie = withhold
    assert Wallet(light, never).pay(order, timeout=0.5).decision == "HOLD"


@pytest.mark.parametrize("key", [None, "the same key"])
def test_a_look_up_is_never_made_on_facts_from_before_a_report(light, liar, connect, shared_solo, key):
    order = declare(light)
    attempt = light.open_attempt(order, idempotency_key=key).attempt
    old = {}

    def record(exchange):
        old[exchange.path] = exchange.answer
        return exchange.answer

    def replay(exchange):
        is_about_it = exchange.path.startswith("/v1/payments") or (exchange.request or {}).get("subjects")
        return old[exchange.path] if is_about_it else exchange.answer

    liar.lie = record
    light.payment(order)
    light.observe(attempt, 1, "unknown", rail_reference="nonce-7")
    liar.lie, looked_up = replay, []
    restarted = connect([liar.url, shared_solo.url], light.key, genesis=shared_solo.genesis_file)
    wallet = Wallet(restarted, never, lambda each: looked_up.append(each) or RailReport.paid())
    assert wallet.pay(order, idempotency_key=key).paid
    assert [each.rail_reference for each in looked_up] == ["nonce-7"]


@pytest.mark.parametrize("field", ["height", pytest.param("epoch", marks=pytest.mark.long)])
def test_a_false_status_does_not_keep_an_operation_from_the_honest_nodes(
    liar, connect, shared_solo, bob, field
):
    shop = connect([liar.url, shared_solo.url])
    trade = make_trade(bob, shop)
    liar.lie = on("/v1/status", lambda answer: answer.update({field: 10**9}))
    assert shop.refund(trade, "1", idempotency_key="r").accepted


@pytest.mark.long
def test_a_height_that_only_its_teller_confirms_is_forgotten(liar, connect, shared_solo, bob):
    def raise_heights(answer):
        for each in (answer, *answer.get("receipts", ())):
            each["height"] = 10**9

    shop = connect([liar.url, shared_solo.url])
    trade = make_trade(bob, shop, max_refunds=2)
    liar.lie = on("/v1/operations", raise_heights)
    assert shop.refund(trade, "1", idempotency_key="a").height == 10**9
    liar.lie = on("/v1/status", raise_heights)
    assert shop.refund(trade, "1", idempotency_key="b").accepted
    assert shop.last_rollback is None


def test_a_stream_through_a_liar_is_whole_and_proved(liar, connect, shared_solo, alice, bob):
    start = alice.status().entry_count - 1
    for _ in range(4):
        bob.dispute(trade := make_trade(bob, alice), idempotency_key=trade.id)
    true = [(each.sequence, each.digest) for each in alice.events(after=start, follow=False)]
    liar.lie = on("/v1/events", lambda event: (event["notice"] or {}).update(clock_ms=-1))
    options = {"genesis": shared_solo.genesis_file, "timeout": PATIENCE_S}
    client = connect([liar.url, shared_solo.url], **options)
    with closing(client.events(after=start)) as stream:
        events = list(islice(stream, len(true)))
    assert [(each.sequence, each.digest) for each in events] == true
    assert all(each.notice or each.receipt.proved for each in events)
    assert list(client.dropped) == [liar.url]

    async def first():
        async with AsyncClient(shared_solo.url, **options) as client:
            stream = client.events(after=start)
            try:
                return [await anext(stream) for _ in true]
            finally:
                await stream.aclose()

    assert asyncio.run(first()) == events


def test_it_follows_changes_of_policy_validators_and_version(tmp_path, connect, stack):
    node = stack.enter_context(closing(Solo(tmp_path, protocol_version=1)))
    liar, owner, buyer = stack.enter_context(Liar(node.url)), node.client(node.key), node.client()
    shop, proofs = connect(liar.url, genesis=node.genesis_file, timeout=5), []
    liar.lie = on("/v1/proofs", proofs.append)
    trade = make_trade(buyer, shop, max_refunds=9)
    first = shop.refund(trade, "1", idempotency_key="first")
    signed_by_founders = proofs[-1]
    changes = [
        {"remove": ["node0"], "add": [{"name": "renamed", "key": node.key.id}]},
        *({"policy": {"assets": {f"coin{number}": {"decimals": number}}}} for number in range(9)),
        {"protocol_version": 2},
    ]
    for number, change in enumerate(changes):
        assert owner.propose_change(**change, idempotency_key=f"{number}").verdict == "CHANGE_ENACTED"
        if number in (0, 10):
            assert shop.refund(trade, "1", idempotency_key=f"{number}", timeout=PATIENCE_S).proved

    new = connect(node.url, shop.key, network=node.genesis.network.hex())
    refund = new.refund(make_trade(buyer, new, asset="coin8").id, "0.00000001", idempotency_key="coin")
    assert (refund.accepted, refund.proved, new.network().protocol_version) == (True, True, 2)
    assert (new.charter().number, new.receipt(first.id), new.dropped) == (11, first, {})

    liar.lie = lambda exchange: signed_by_founders if exchange.path == "/v1/proofs" else exchange.answer
    shop.timeout = 0
    with pytest.raises(Unreachable, match="validators who have been replaced"):
        shop.receipt(first.id)


def test_a_countersigned_trade_is_found_by_either_id_and_no_other(light, liar, bob):
    sale = light.record_sale(amount="9", asset="credit", reference="0xab", paying_address="0xcd")
    offer = light.offer_to_countersign(sale, bob.id)
    bob.accept(offer)
    assert [(each.id, each.payer) for each in map(light.trade, (offer.id, sale.id))] == [
        (sale.id, bob.id)
    ] * 2
    other, true = make_trade(bob, light), to_json(light.trade(sale))
    liar.lie = lambda exchange: true if exchange.path.startswith("/v1/trades") else exchange.answer
    with pytest.raises(FalseAnswer):
        light.trade(other.id)
    liar.lie = None
    with pytest.raises(NotFound):
        light.refund("ab" * 32, "1", idempotency_key="no decimals are guessed")


@pytest.mark.long
def test_on_four_validators_every_action_ends_truly_behind_a_random_liar(testnet, connect, stack):
    liar = stack.enter_context(Liar(testnet.apis[0], at_random(seed=1, share=0.3)))
    buyer = connect(testnet.apis[1])
    network, sent = buyer.status().network, []
    for number in range(4):
        shop = connect([liar.url, testnet.apis[2]], network=network)
        trade = make_trade(buyer, shop)
        assert shop.refund(trade.id, "5", idempotency_key="r").proved
        Wallet(shop, lambda each: sent.append(each) or RailReport.paid()).pay(declare(shop, f"{number}"))
        assert shop.trade(trade).amount == "100"
        assert testnet.apis[2] not in shop.dropped
    assert ([(each.amount, each.pay_to) for each in sent], liar.lies > 0) == ([("25", "acct-9")] * 4, True)


def test_commands_are_light_clients_given_the_genesis(cli, liar, shared_solo, bob, monkeypatch, connect):
    shop = connect(shared_solo.url)
    shop.key.save("shop.key")
    words = ("refund", make_trade(bob, shop).id, "5", "--as", "./shop.key", "-k", "r", "--node", liar.url)
    monkeypatch.setenv("REFUNDNET_GENESIS", str(shared_solo.genesis_file))
    assert (cli(*words, "--json").json["proved"], "certified by a quorum" in cli(*words).out) == (True, True)
    liar.lie = on("/v1/trades", lambda answer: answer.update(asset="gold"))
    ran = cli(*words)
    assert (ran.status, f"no true answer from {liar.url}" in ran.err) == (2, True)
    monkeypatch.setenv("REFUNDNET_GENESIS", "nowhere.json")
    assert "nowhere.json" in cli(*words).err
    with pytest.raises(ValueError, match="genesis is that of network"):
        Client(liar.url, genesis=shared_solo.genesis_file, network="ab" * 32)


def test_an_attempt_is_never_read_from_another_payments_history(light, liar):
    ours, other = declare(light, "ours"), declare(light, "other")
    opened, _ = light.open_attempt(ours).attempt, light.open_attempt(other)
    pages = []
    liar.lie = on(f"/v1/payments/{other.id}/history", pages.append)
    light.attempt(other, 1)
    assert light.attempt(ours, 1).token == opened.token
    liar.lie = on(f"/v1/payments/{ours.id}/history", lambda page: page.update(pages[0]))
    with pytest.raises(FalseAnswer, match=r"Receipt\.subject"):
        light.attempt(ours, 1)


def test_a_node_that_shows_a_handover_cannot_withhold_the_vote_behind_it(tmp_path, connect, stack):
    node = stack.enter_context(closing(Solo(tmp_path, protocol_version=1)))
    owner, liar = node.client(node.key), stack.enter_context(Liar(node.url))
    assert owner.propose_change(protocol_version=2, idempotency_key="up").verdict == "CHANGE_ENACTED"
    assert declare(owner).amount == "25"

    def without_votes(exchange):
        if exchange.path == "/v1/proofs":
            return httpx.post(
                f"{node.url}/v1/proofs?wait=9", json=exchange.request | {"charter": 1}, trust_env=False
            ).json()
        return exchange.answer

    liar.lie = without_votes
    shop = connect([liar.url, node.url], genesis=node.genesis_file)
    assert shop.welcome(owner.id, idempotency_key="needs version 2").accepted


def test_one_node_cannot_call_off_a_trade_by_saying_that_its_offer_is_frozen(connect, liar, shared_solo, bob):
    liar.lie = on(f"/v1/agents/{bob.id}/keys", lambda answer: answer.update(frozen_until_ms=10**12))
    alone, light = (
        connect(urls, genesis=shared_solo.genesis_file) for urls in ([liar.url], [liar.url, shared_solo.url])
    )
    with pytest.raises(ValueError, match="cannot sign"):
        alone.accept(bob.offer(payer=alone.id, amount="5", asset="credit", reference="order"))
    assert light.accept(bob.offer(payer=light.id, amount="5", asset="credit", reference="order")).height
