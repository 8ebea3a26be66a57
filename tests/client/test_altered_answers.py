"""A proxy alters each field of each answer in turn. Nothing that a light client signs or pays may change."""

import re
from base64 import b64decode
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count

import pytest

from refundnet import Client, RailReport, Ruling, Wallet
from refundnet_protocol.operation import decode_operation
from refundnet_testnet.liar import Liar, altered, places
from tests.fixtures import PATIENCE_S, Solo, make_trade

_names = (f"n{number}" for number in count())
_ID = re.compile(r"[0-9a-f]{64}|did:key:\w+|(?<=/)[0-9]+")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """It has an asset that the genesis lacks, with other decimals."""
    with closing(Solo(tmp_path_factory.mktemp("solo"))) as solo:
        gold = {"assets": {"gold": {"decimals": 4, "issuer": solo.issuer.id}}}
        assert solo.client(solo.key).propose_change(policy=gold, idempotency_key="gold").accepted
        yield solo


class Trial:
    """A new light client for each run, whose first node lies once and whose second is honest."""

    def __init__(self, node, stack):
        self.node = node
        self.liar = stack.enter_context(Liar(node.url, self._lie))
        self.honest = stack.enter_context(Liar(node.url, self._overhear))
        self.watcher = node.client()

    def run(self, key, call, target=None):
        """Returns the actions that any node was sent, and the call's result."""
        self.target, self.answers, self.asked, self.operations = target, {}, Counter(), []
        urls, network = [self.liar.url, self.honest.url], self.node.genesis.network.hex()
        with Client(urls, key, network=network, timeout=PATIENCE_S) as client:
            result = call(client)
            assert self.honest.url not in client.dropped
            assert target or not client.dropped
        now = self.watcher.status()
        assert all(each.seen <= now.height and each.epoch <= now.epoch + 1 for each in self.operations)
        return list(dict.fromkeys(keyed for each in self.operations for keyed in each.actions)), result

    def _overhear(self, exchange):
        if exchange.path == "/v1/operations":
            raw = b64decode(exchange.request["operation"])
            self.operations.append(decode_operation(raw, self.node.genesis.network))
        return exchange.answer

    def _lie(self, exchange):
        route = _ID.sub("ID", exchange.path)
        self.asked[route] += 1
        which = (route, self.asked[route])
        self.answers[which] = self._overhear(exchange)
        if self.target and self.target[0] == which:
            return altered(exchange.answer, self.target[1])
        return exchange.answer


def as_signed(actions, result):
    return actions, result


# Each story yields, for one run, the key, the call, and what of its outcome must always be the same.


def refund_by_id(node):
    shop, buyer = node.client(), node.client()
    trade = make_trade(buyer, shop, "1000", asset="gold")
    while True:
        yield shop.key, lambda client: client.refund(trade.id, "5", idempotency_key="r"), as_signed


def offer(node):
    shop, buyer = node.client(), node.client()

    def call(client):
        before_ms = shop.status().clock_ms
        made = client.offer(payer=buyer.id, amount="5", asset="gold", reference="r", record_within="1h")
        assert before_ms - 60_000 < made.record_by_ms - 3_600_000 < shop.status().clock_ms + 60_000
        return buyer.accept(made, record=False).amount, made.network

    while True:
        yield shop.key, call, as_signed


def appeal_by_id(node):
    shop, buyer = node.client(), node.client()
    shop.refund(make_trade(buyer, shop), "5", idempotency_key="r")
    refusal = buyer.refund(make_trade(shop, buyer), "5", idempotency_key="r")
    while True:
        yield buyer.key, lambda client: client.appeal(refusal.id, idempotency_key="a"), as_signed


def vote_like_another(node):
    shop, buyer = node.client(), node.client()
    case = buyer.case(buyer.dispute(make_trade(buyer, shop, asset="gold"), idempotency_key="d"))
    first = node.client(next(key for key in node.arbiters if key.id == case.panel[0]))
    assert first.vote(case, Ruling("award", "7"), idempotency_key="v").accepted

    def call(client):
        # A node can leave a vote out, as it can any item of a list.
        votes = client.case(case.id).votes or first.case(case).votes
        return client.vote(case.id, votes[0].ruling, idempotency_key="v")

    while True:
        yield first.key, call, as_signed


def offer_in_a_thread(node):
    shop, buyer = node.client(), node.client()
    thread = buyer.request_refund(make_trade(buyer, shop, asset="gold"), "9", idempotency_key="r").subject
    while True:
        yield shop.key, lambda c: c.take_turn(thread, "offer", amount="3", idempotency_key="t"), as_signed


def countersigning(node):
    shop, buyer = node.client(), node.client()
    sale = shop.record_sale(amount="9", asset="gold", reference="0xab", paying_address="0xcd", note="n")

    def call(client):
        made = client.offer_to_countersign(sale.id, buyer.id)
        return made.amount, made.asset, made.reference, made.terms

    while True:
        yield shop.key, call, as_signed


def proposal(node):
    # Its vote is refused, so the charter stays as it is.
    stranger = node.client()
    while True:
        key = next(_names)
        yield (
            stranger.key,
            lambda client, key=key: client.propose_change(policy={"panel_size": 1}, idempotency_key=key),
            lambda actions, receipt: ([each.action for each in actions], receipt.verdict),
        )


def _paying(payment, status=RailReport.paid, *, looks_up=False):
    asked = []

    def rail(attempt):
        asked.append(attempt)
        return status("tr-2")

    def outcome(actions, result):
        assert all(each.action.payment.hex() == payment.id for each in actions)
        assert all(each.rail_key == result.gate.attempts[-1].rail_key for each in asked)
        sent = [(a.number, a.amount, a.asset, a.pay_to, a.receiver, a.rail_reference) for a in asked]
        said = [{**each.action._asdict(), "payment": None, "token": None} for each in actions]
        return sent, said, result.decision, result.paid

    return lambda client: Wallet(client, rail, rail if looks_up else None).pay(payment.id), outcome


def _declare(agent):
    return agent.declare_purchase(reference=next(_names), amount="25", asset="gold", pay_to="acct-9")


def purchase(node):
    agent = node.client()
    while True:
        yield agent.key, *_paying(_declare(agent))


def purchase_that_is_paid_already(node):
    agent = node.client()
    order = _declare(agent)
    Wallet(agent, lambda _: RailReport.paid()).pay(order)
    while True:
        yield agent.key, *_paying(order, looks_up=True)


def purchase_in_doubt(node):
    agent = node.client()
    while True:
        order = _declare(agent)
        Wallet(agent, lambda _: RailReport.pending("tr-1")).pay(order)
        yield agent.key, *_paying(order, looks_up=True)


def payout(node):
    shop = node.client()
    while True:
        sale = shop.record_sale(amount="9", asset="gold", reference=next(_names), paying_address="acct-3")
        yield shop.key, *_paying(shop.payment(shop.refund(sale, "4", idempotency_key=next(_names))))


STORIES = [
    refund_by_id,
    offer,
    appeal_by_id,
    vote_like_another,
    offer_in_a_thread,
    countersigning,
    proposal,
    purchase,
    purchase_that_is_paid_already,
    purchase_in_doubt,
    payout,
]
_TELLING = {"decimals", "asset", "amount", "pay_to", "rail_key", "panel_number", "sequence", "verdict"}


def sweep(node, story, is_tried):
    with ExitStack() as stack:
        trial, runs = Trial(node, stack), story(node)
        key, call, outcome = next(runs)
        true = outcome(*trial.run(key, call))
        targets = [(which, place) for which, answer in trial.answers.items() for place in places(answer)]
        tried = [target for target in targets if is_tried(*target)]
        for target in tried:
            key, call, outcome = next(runs)
            assert outcome(*trial.run(key, call, target)) == true, target
        assert trial.liar.lies >= len(tried) * 0.9 > 0
        print(f"{story.__name__}: {trial.liar.lies} alterations")


@pytest.mark.parametrize("story", [refund_by_id, purchase])
def test_no_alteration_of_a_telling_field_changes_what_is_signed_or_paid(node, story):
    def is_tried(which, place):
        is_nested = {"policy", "facts", "detail"} & set(place) and place[-1] != "rail_key"
        return which[1] == 1 and place[-1] in _TELLING | {"number", "clock_ms"} and not is_nested

    sweep(node, story, is_tried)


@pytest.mark.long
@pytest.mark.parametrize("story", STORIES)
def test_no_alteration_of_any_field_changes_what_is_signed_or_paid(node, story):
    # Every story reads these two alike.
    common = () if story in (refund_by_id, offer) else ("/v1/genesis", "/v1/status")
    sweep(node, story, lambda which, _: which[0] not in common)
