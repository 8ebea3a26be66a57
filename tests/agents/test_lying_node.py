"""A node lists false tasks, and alters or replays their subjects. The agent signs and pays nothing wrong."""

from contextlib import suppress

import httpx
import pytest

from refundnet import Agent, ApiError, Client, Key
from refundnet.client.signing import make_offer
from refundnet.views.codec import to_json
from refundnet.views.tasks import TaskKind
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger import machine
from refundnet_testnet.checks.table import check
from refundnet_testnet.liar import Liar, altered, places
from refundnet_testnet.workload.solo import run_solo
from refundnet_testnet.workload.threads import answer_races_withdrawal
from tests.agents.test_agent import ask, half, order, owe, signed, yes
from tests.fixtures import make_trade


@pytest.fixture
def liar(node):
    with Liar(node.url) as proxy:
        yield proxy


@pytest.fixture
def deceived(node, liar, shop):
    """The shop, with no node but the liar."""
    with Client(liar.url, shop.key, genesis=node.genesis, timeout=5) as client:
        yield client


def replaying(node, *paths):
    """A lie that goes on giving today's answers on these routes."""
    answers = {path: httpx.get(node.url + path).json() for path in paths}
    return lambda exchange: answers.get(exchange.path, exchange.answer)


def test_any_real_id_under_any_kind_of_task_moves_nothing(liar, deceived, light, shop, ann, bank):
    bea = light()
    purchase = shop.declare_purchase(reference="not yet", amount="5", asset="credit", pay_to="ann")
    trade, others_request = ask(ann, bea, "5")
    own_request, own_offer = ask(shop, ann, "5", kind="swap", paying_address="")[1], order(shop, ann)
    ids = (
        purchase.id,
        trade.id,
        owe(bea, ann).id,
        owe(bea, shop).id,
        others_request.subject,
        own_request.subject,
        own_offer.id,
        order(ann, bea).id,
        ann.dispute(trade, idempotency_key="theirs").case,
        others_request.id,
        "../status",
    )
    before, asked = signed(shop), []
    names = ("offer", "request", "reply", "escrow", "payout", "case", "vote", "appeal", "bound")
    handlers = {f"on_{name}": lambda subject: asked.append(subject) or True for name in names}
    tasks = [{"kind": kind, "id": id, "directive": "", "height": 2**40} for kind in TaskKind for id in ids]
    liar.lie = lambda exchange: {"items": tasks} if exchange.path.endswith("/tasks") else exchange.answer
    progress = Agent(deceived, rail=bank("shop"), **handlers).run_once()
    assert (progress.done, asked, bank("ann").received()) == ([], [], [])
    assert signed(shop) == before


def test_an_offer_that_the_node_signs_in_a_customers_name_reaches_no_handler(liar, deceived, shop, ann):
    real = order(ann, shop)
    trade = shop._runner.run(shop._proposal(real)).offered
    forged = to_json(make_offer(trade, Key.generate(), from_did(ann.id), 2))
    liar.lie = lambda e: {**e.answer, "offer": forged} if e.path.startswith("/v1/offers") else e.answer
    ((_, error),) = Agent(deceived, on_offer=pytest.fail).run_once().problems
    assert "another offer" in str(error)


def test_a_request_that_was_withdrawn_is_not_refunded(node, liar, deceived, shop, ann):
    trade, request = ask(ann, shop, "20")
    liar.lie = replaying(node, f"/v1/agents/{shop.id}/tasks", f"/v1/threads/{request.subject}/history")
    ann.take_turn(request, "withdraw", idempotency_key="never mind")
    ((_, why),) = Agent(deceived, on_request=yes).run_once().waiting
    assert "OUT_OF_TURN" in why
    assert shop.trade(trade).returned == "0"


def test_a_request_is_refunded_once_however_the_node_hides_that(node, liar, deceived, shop, ann):
    trade, request = ask(ann, shop, "20")
    stale = replaying(node, f"/v1/agents/{shop.id}/tasks", f"/v1/threads/{request.subject}/history")
    Agent(shop, on_request=half).run_once()
    liar.lie = stale
    # A node can deny a receipt, and no proof shows otherwise.
    deceived.receipt_by_key = lambda key: shop.receipt_by_key("no such key")
    for handler in (half, lambda request: "3"):
        Agent(deceived, on_request=handler).run_once()
    assert shop.trade(trade).returned == "10"


@pytest.mark.long
def test_no_altered_field_of_a_task_or_its_history_changes_a_refund(node, liar, light):
    def run(route, place):
        shop, ann = light(), light()
        trade, _ = ask(ann, shop, "20")
        seen = []

        def lie(exchange):
            if not exchange.path.endswith(route):
                return exchange.answer
            seen.append(exchange.answer)
            return altered(exchange.answer, place) if place else exchange.answer

        liar.lie = lie
        with Client([liar.url, node.url], shop.key, genesis=node.genesis) as client, suppress(ApiError):
            Agent(client, on_request=yes).run_once()
        assert shop.trade(trade).returned in ("0", "20")
        assert {each.kind for each in signed(shop)} <= {"refund"}
        return seen[0]

    for route in ("/tasks", "/history"):
        for place in places(run(route, None)):
            run(route, place)


def test_a_hearing_holds_only_what_was_claimed_and_offered(liar, deceived, shop, ann):
    case = ann.dispute(make_trade(ann, shop), note="Late.", idempotency_key="dispute").case
    false = {"note": "Stolen.", "offers": [{"party": ann.id, "amount": "99"}]}
    liar.lie = lambda e: {**e.answer, **false} if e.path == f"/v1/cases/{case}" else e.answer
    heard = []
    Agent(deceived, on_case=heard.append).run_once()
    assert [(each.case.note, each.case.offers) for each in heard] == [("Late.", ())]


def test_endless_pages_do_not_hold_the_agent(liar, deceived):
    liar.lie = lambda e: {"items": [], "next": "00"} if e.path.endswith("/tasks") else e.answer
    assert Agent(deceived).run_once().done == []
    assert liar.lies == 200


def test_the_checker_catches_a_refund_that_its_thread_does_not_ask_for(monkeypatch):
    stories = {answer_races_withdrawal: 1}
    assert check(run_solo(1, 12_000, stories)) == []

    monkeypatch.setattr(machine, "HOOKS", machine.HOOKS._replace(asks_for=lambda *_: True))
    assert {each.invariant for each in check(run_solo(1, 12_000, stories))} == {"answers_are_asked_for"}
