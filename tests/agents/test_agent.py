"""The unattended agent, against a real node."""

import multiprocessing
import signal
import threading
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import count

import pytest

from refundnet import Agent, Client, Key, Ruling
from refundnet.agent import Decline, Dispute, Turn, Vote
from refundnet.agent.running import MAX_OF_A_KIND
from refundnet.agent.schedule import Schedule
from refundnet.rails import stamp
from refundnet.views.receipts import Receipt
from refundnet.views.tasks import Task
from refundnet_testnet.liar import Liar
from tests.agents.bank import half, work_and_die
from tests.fixtures import PATIENCE_S, make_trade, wait_until
from tests.manual import examples

_names = (f"n{number}" for number in count())


def yes(subject):
    return True


def settle(*agents):
    """Each in turn, until none has anything more that it can do."""
    for _ in range(20):
        passes = [agent.run_once() for agent in agents]
        assert [problem for each in passes for problem in each.problems] == []
        if not any(each.done for each in passes):
            return
    raise AssertionError("the agents never rest")


def signed(client):
    events = client.events(agent=client.id, after=-1, follow=False)
    return [event.receipt for event in events if event.receipt and event.receipt.signer == client.id]


def kinds(client):
    return [task.kind for task in client.tasks()]


def ask(ann, shop, amount, price="400", **terms):
    trade = make_trade(ann, shop, price, **{"paying_address": "ann", "max_refunds": 9, **terms})
    return trade, ann.request_refund(trade, amount, idempotency_key=next(_names))


def order(ann, shop, reference=None):
    offer = ann.offer(payee=shop.id, amount="40", asset="credit", reference=reference or next(_names))
    assert ann.propose(offer).accepted
    return offer


def owe(shop, ann, amount="10"):
    trade = make_trade(ann, shop, paying_address="ann")
    shop.refund(trade, amount, idempotency_key=next(_names))
    return ann.payment(ann.claim(trade, idempotency_key=next(_names)))


def test_the_manuals_example_runs(node, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", node.url)
    monkeypatch.setenv("REFUNDNET_GENESIS", str(node.genesis_file))
    names = {}
    exec(examples("unattended.md", "python"), names)
    with names["shop"] as shop, names["ann"]:
        assert [trade.returned for trade in shop.trades()] == ["12"]


def test_two_of_each_agent_do_each_thing_once_with_no_prompting(light, shop, ann, bank):
    sellers = [Agent(light(shop.key), rail=bank("shop"), on_offer=yes, on_request=half) for _ in range(2)]
    buyers = [Agent(light(ann.key), rail=bank("ann"), pay_to="ann") for _ in range(2)]
    with ExitStack() as stack:
        for agent in (*sellers, *buyers):
            stack.enter_context(agent.running())
        offer = ann.offer(payee=shop.id, amount="40", asset="credit", reference="lamp", max_refunds=9)
        ann.propose(offer)
        wait_until(lambda: ann.proposed(offer).state == "ACCEPTED")
        for number, amount in enumerate(("20", "6"), 1):
            ann.request_refund(offer, amount, idempotency_key=amount)
            wait_until(lambda n=number: [each.state for each in ann.payments()] == ["ACKNOWLEDGED"] * n)
    assert sorted(bank("ann").received()) == ["10", "3"]
    accepted = Counter(each.kind for each in (*signed(shop), *signed(ann)) if each.accepted)
    once = {"record_trade": 1, "refund": 2, "claim": 2, "open_attempt": 2, "acknowledge": 2}
    assert {kind: accepted[kind] for kind in once} == once


@pytest.mark.parametrize("steps", [(3,), pytest.param(range(13), marks=pytest.mark.long)])
def test_killed_at_any_step_it_does_each_thing_once(node, light, bank, tmp_path, steps):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.agents.bank"])

    def die(client, account, step):
        key_file = tmp_path / next(_names)
        client.key.save(key_file)
        arguments = (node.url, node.genesis_file, key_file, tmp_path / "bank.db", account, step)
        process = context.Process(target=work_and_die, args=arguments)
        process.start()
        process.join(PATIENCE_S)
        return process.exitcode

    for step in steps:
        shop, ann, account = light(), light(), f"ann{step}"
        offer, (trade, _) = order(ann, shop), ask(ann, shop, "20", paying_address=account)
        debt = make_trade(ann, shop, paying_address=account)
        shop.refund(debt, "7", idempotency_key="by-hand")
        assert die(ann, account, step % 2) == -signal.SIGKILL
        buyer = Agent(ann, rail=bank(account))
        settle(buyer)
        # Paying takes six steps, and refunding, accepting and declining the rest take two each.
        assert die(shop, "shop", step) == (-signal.SIGKILL if step < 12 else 0)
        settle(Agent(shop, rail=bank("shop"), on_offer=yes, on_request=half, patience="0"), buyer)
        assert sorted(bank(account).received()) == ["10", "7"]
        assert (shop.trade(trade).returned, shop.trade(offer).amount) == ("10", "40")
        assert (kinds(shop), kinds(ann)) == ([], ["reply"])


def test_a_handler_that_raises_or_answers_nonsense_stops_nothing_else(shop, ann, bank):
    answers = {"raises": lambda: 1 / 0, "number": lambda: 1, "later": lambda: None, "good": lambda: True}
    offers = [order(ann, shop, reference) for reference in answers]
    owe(shop, ann)
    ask(ann, shop, "5")
    agent = Agent(
        shop, rail=bank("shop"), on_offer=lambda o: answers[o.reference](), on_request=lambda r: "6"
    )
    progress = agent.run_once()
    assert [task.kind for task, _ in progress.done] == ["debt", "offer"]
    assert [type(error) for _, error in progress.problems] == [ValueError, ZeroDivisionError, TypeError]
    answers.update(raises=lambda: True, number=lambda: False, later=lambda: Decline("Closed."))
    agent.run_once()
    assert [ann.proposed(each).state for each in offers] == ["ACCEPTED", "DECLINED", "DECLINED", "ACCEPTED"]


def test_an_offer_that_cannot_be_recorded_is_declined(shop, ann):
    first, second = order(ann, shop, "twice"), order(ann, shop, "twice")
    settle(Agent(shop, on_offer=yes))
    assert ann.proposed(first).state == "ACCEPTED"
    assert "DUPLICATE_REFERENCE" in ann.proposed(second).note


def test_offers_that_it_leaves_unanswered_starve_no_other(shop, ann):
    make_trade(ann, shop)
    for number in range(MAX_OF_A_KIND + 1):
        order(ann, shop, str(number))
    agent = Agent(shop, on_offer=lambda offer: offer.reference == str(MAX_OF_A_KIND) or None)
    assert agent.run_once().is_behind
    assert len(agent.run_once().done) == 1


def test_it_asks_its_sponsor_and_is_never_halted(node, light, shop, ann):
    sponsor = light(node.sponsor)
    sponsor.admit(shop.id, idempotency_key=shop.id)
    trade, _ = ask(ann, shop, "150")
    seller, asks = Agent(shop, on_request=yes), []
    settle(seller, seller)
    settle(Agent(sponsor, on_bound=lambda asked: asks.append(asked) or False), seller)
    assert [(each.agent, each.amount) for each in asks] == [(shop.id, "150")]
    assert (shop.trade(trade).returned, shop.agent().halted, kinds(sponsor)) == ("0", False, [])

    # A second request changes the figures, and the grant wakes the first.
    ask(ann, shop, "160")
    with seller.running(), Agent(sponsor, on_bound=yes).running():
        wait_until(lambda: not kinds(shop))
    assert shop.bounds().assets[0].used == "310"
    assert "HELD_FOR_ARBITRATION" not in {each.verdict for each in signed(shop)}


def test_its_own_refund_past_a_bound_asks_once_and_passes_when_repeated(node, light, shop, ann):
    sponsor = light(node.sponsor)
    sponsor.admit(shop.id, idempotency_key=shop.id)
    trade = make_trade(ann, shop, "400")
    refund = partial(Agent(shop).refund, trade, "120", idempotency_key="recall", reason="Recalled.")
    assert refund().verdict == refund().verdict == "BOUND_EXCEEDED"
    assert [each.kind for each in signed(shop)].count("ask_for_bound") == 1
    settle(Agent(sponsor, on_bound=yes))
    assert refund().action["reason"] == "Recalled."
    assert shop.trade(trade).returned == "120"


def test_a_worker_does_what_its_key_allows_and_the_rest_once_it_may(light, shop, ann, bank):
    key = Key.generate()
    actions = ["record_trade", "propose", "refund", "open_attempt", "observe"]
    shop.add_key(key.id, actions=["propose"], idempotency_key="none")
    worker, (trade, _) = light(key, agent=shop.id), ask(ann, shop, "20")
    theirs, ours = order(ann, shop), worker.offer(payer=ann.id, amount="3", asset="credit", reference="ours")
    assert worker.propose(ours).accepted
    seller = Agent(worker, rail=bank("shop"), on_offer=yes, on_request=yes)
    buyer = Agent(ann, rail=bank("ann"), on_offer=yes)
    settle(seller, buyer)
    assert kinds(shop) == ["request", "offer"]
    shop.add_key(key.id, actions=actions, limits={"credit": "5"}, idempotency_key="little")
    settle(seller, buyer)
    assert shop.trade(trade).returned == "0"
    shop.add_key(key.id, actions=actions, limits={"credit": "500"}, idempotency_key="enough")
    settle(seller, buyer)
    assert [shop.proposed(each).state for each in (theirs, ours)] == ["ACCEPTED"] * 2
    assert (bank("ann").received(), kinds(shop), kinds(ann)) == (["20"], [], [])


def test_it_names_all_the_actions_that_its_worker_needs(light, shop, ann, bank):
    key = Key.generate()
    seller = Agent(light(key, agent=shop.id), rail=bank("shop"), on_offer=yes, on_request=half)
    shop.add_key(key.id, actions=seller.actions, limits={"credit": "900"}, idempotency_key="till")
    order(ann, shop), ask(ann, shop, "20")
    settle(seller, Agent(ann, rail=bank("ann"), on_reply=lambda request: False))
    assert (bank("ann").received(), kinds(shop), kinds(ann)) == (["10"], [], [])
    assert Agent(shop).actions == ["claim"]

    handlers = ("offer", "request", "reply", "escrow", "payout", "case", "vote", "appeal", "bound")
    busiest = Agent(shop, rail=bank("shop"), **{f"on_{each}": yes for each in handlers})
    assert shop.add_key(key.id, actions=busiest.actions, idempotency_key="all").accepted


@pytest.mark.parametrize("late_in", ["preview", "vote"])
def test_a_vote_that_the_majority_did_not_wait_for_is_no_problem(
    node, light, shop, ann, monkeypatch, late_in
):
    case = ann.case(ann.dispute(make_trade(ann, shop), idempotency_key="dispute"))
    (key,) = (each for each in node.arbiters if each.id in case.panel)
    arbiter = light(key)
    step = getattr(arbiter, late_in)

    def after_the_end(asked, *ruling, **options):
        for party in (ann, shop):
            party.settle(case, "0", idempotency_key="peace")
        return step(asked, *ruling, **options)

    monkeypatch.setattr(arbiter, late_in, after_the_end)
    progress = Agent(arbiter, on_vote=lambda h: "reject" if h.case.id == case.id else None).run_once()
    assert (progress.problems, progress.done, ann.case(case).state) == ([], [], "SETTLED")


def test_it_does_not_earn_a_flag_by_closing_a_loop(shop, ann):
    ann.refund(make_trade(shop, ann), "90", idempotency_key="first")
    ask(ann, shop, "9")
    ((_, why),) = Agent(shop, on_request=yes).run_once().waiting
    assert "CYCLE_DETECTED" in why
    assert not shop.agent().flagged


def test_a_dispute_runs_from_a_question_through_an_appeal_to_the_money(node, light, shop, ann, bank):
    trade, _ = ask(ann, shop, "30")
    seller = Agent(
        shop,
        rail=bank("shop"),
        on_request=lambda request: len(request.turns) == 1 and Turn("ask", "Why?"),
        on_appeal=lambda hearing: Dispute("Too much."),
    )
    buyer = Agent(
        ann,
        rail=bank("ann"),
        on_reply=lambda request: Turn("clarify", "Late.") if len(request.turns) == 2 else Dispute("Late."),
        on_appeal=lambda hearing: False,
    )

    def on_vote(hearing):
        assert hearing.case.note == "Late."
        return Vote(Ruling("award", award="20" if hearing.case.first_ruling else "30"), "It was late.")

    settle(seller, buyer, *(Agent(light(key), on_vote=on_vote) for key in node.arbiters))
    assert (bank("ann").received(), shop.trade(trade).returned) == (["20"], "20")
    assert kinds(shop) == kinds(ann) == []


def test_both_sides_settle_and_an_escrow_is_confirmed_and_claimed(node, shop, ann):
    node.client(node.issuer).issue(ann.id, "9", asset="credit", idempotency_key=ann.id)
    ann.propose(ann.offer_escrow(payee=shop.id, amount="9", asset="credit", reference="e", time_lock="1h"))
    case = ann.dispute(make_trade(ann, shop), idempotency_key="dispute")
    buyer = Agent(ann, on_escrow=yes, on_case=lambda hearing: "4")
    seller = Agent(shop, on_offer=yes, on_case=lambda h: h.case.offers[0].amount if h.case.offers else None)
    settle(seller, buyer)
    assert (shop.case(case).outcome.settled, shop.balances()) == ("4", {"credit": "9"})
    assert (kinds(shop), kinds(ann)) == (["debt"], [])


def test_it_waits_for_a_slow_rail_in_silence_and_acknowledges_only_what_is_final(shop, ann, bank):
    payout, till, purse = owe(shop, ann), bank("shop"), bank("ann")
    till.is_slow = purse.is_slow = True
    seller, buyer = Agent(shop, rail=till), Agent(ann, rail=purse)
    settle(seller)
    before = signed(shop)
    settle(seller, buyer)
    assert signed(shop) == before
    till.is_slow = False
    settle(seller, buyer)
    assert ann.payment(payout).state == "PAID"
    purse.is_slow = False
    settle(buyer)
    assert ann.payment(payout).state == "ACKNOWLEDGED"


def test_it_leaves_a_young_attempt_to_the_process_that_opened_it(shop, ann, bank):
    attempt = shop.open_attempt(owe(shop, ann), stamp=stamp(bank("shop"))).attempt
    settle(Agent(shop, rail=bank("shop")))
    assert bank("shop").send(attempt).status == "paid"


@pytest.mark.long
def test_a_false_report_of_payment_is_disputed_before_it_ends_the_debt(start_solo, bank):
    node = start_solo(policy={"payout_dispute_window": "40s"})
    shop, ann = node.client(), node.client(genesis=node.genesis)
    payout = owe(shop, ann)
    shop.observe(payout, shop.open_attempt(payout).attempt.number, "paid")
    buyer = Agent(ann, rail=bank("ann"))
    assert [why for _, why in buyer.run_once().waiting] == ["it has not come for good yet"]
    with buyer.running():
        wait_until(lambda: ann.payment(payout).state != "PAID")
    assert ann.payment(payout).state == "DISPUTED"


def test_idle_it_makes_no_requests_and_stops_in_the_middle_of_a_poll(node, ann):
    answered = []
    with (
        Liar(node.url, lambda exchange: answered.append(exchange.path) or exchange.answer) as proxy,
        Client(proxy.url, Key.generate(), genesis=node.genesis) as client,
        Agent(client).running(),
    ):
        wait_until(lambda: any(path.endswith("/news") for path in answered))
        for _ in range(10):
            make_trade(ann, node.client())
        assert sum(path.endswith("/news") for path in answered) <= 2
        assert sum(path.endswith("/tasks") for path in answered) <= 2
    assert not any(thread.name == f"agent {client.id}" for thread in threading.enumerate())


def test_it_works_on_after_its_node_comes_back(solo):
    shop, ann = (solo.client(genesis=solo.genesis) for _ in range(2))
    solo.stop()
    with Agent(shop, on_offer=yes).running():
        solo.start()
        offer = order(ann, shop)
        wait_until(lambda: ann.proposed(offer).state == "ACCEPTED")


def test_pauses_double_and_heed_a_retry_time_a_deadline_and_news():
    schedule, task = Schedule(), Task("debt", "id", "")
    ends = []
    for _ in range(8):
        schedule.put_off(task, 0)
        ends.append(schedule.next_s)
    assert ends == [1, 2, 4, 8, 16, 32, 60, 60]
    schedule.hasten(only_blocked=True)
    assert schedule.due([task], 59) == []
    refusal = Receipt("id", "final", retry_at_ms=301_000, clock_ms=1000)
    schedule.put_off(task, 0, refusal)
    assert schedule.next_s == 300
    schedule.put_off(Task("debt", "id", "", time_left_ms=10_000), 0, refusal)
    assert schedule.next_s == 5
    schedule.hasten(only_blocked=True)
    assert schedule.due([task], 0) == [task]
    schedule.keep_only([])
    assert schedule.next_s is None


def test_bad_arguments_are_named(node, shop):
    async def handler(offer):
        return True

    with pytest.raises(ValueError, match="genesis="):
        Agent(node.client())
    with pytest.raises(TypeError, match="plain function"):
        Agent(shop, on_offer=handler)
    with pytest.raises(TypeError, match="Rail"):
        Agent(shop, rail={"credit": "my bank"})
