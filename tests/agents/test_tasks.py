"""What waits for an agent: on a bare ledger, through a node, and from the command line."""

import threading
from dataclasses import replace

import httpx
import pytest

from refundnet import NotFound
from refundnet.api.parameters import PageRequest
from refundnet.api.problems import Refusal
from refundnet.api.tasks import news_of, task_page
from refundnet.views.tasks import TaskKind
from refundnet_protocol.consensus import archive
from refundnet_protocol.indexes.escrows import LIVE_ESCROWS
from refundnet_protocol.indexes.indexer import Indexer, Sources
from refundnet_protocol.ledger.accounts.recovery import Recover, SetRecovery
from refundnet_protocol.ledger.cases.actions import Vote
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Ruling
from refundnet_protocol.ledger.escrow.actions import Confirm, Deposit
from refundnet_protocol.ledger.membership.admission import Admit
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.grants import AskForBound, DeclineBound
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.money import Issue
from refundnet_protocol.ledger.payments.attempts import Observe, OpenAttempt
from refundnet_protocol.ledger.payments.creditor import Acknowledge
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.requests.opening import RequestRefund
from refundnet_protocol.ledger.requests.records import TurnKind
from refundnet_protocol.ledger.requests.turns import TakeTurn
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, TradeKind
from refundnet_protocol.policy import Asset
from refundnet_testnet.workload.stage import Stage
from tests.agents.test_offers import SPONSORS, proposal, propose
from tests.consensus.nets import AGENT, OFTEN, Net
from tests.fixtures import make_trade
from tests.ledger.world import World, agent, key_of, names
from tests.payments.test_reserves import backed, deposit, prove, redeem

DAY_MS = 24 * 3600 * 1000


def index(world):
    indexer = Indexer(world.store, [LIVE_ESCROWS], Sources(world.state, lambda height: None))
    while indexer.is_behind:
        world.store.apply(indexer.step([]))


def all_pages(state, key, limit=100):
    found, cursor = [], None
    while True:
        page = task_page(state, key, PageRequest(cursor, limit), frozenset(TaskKind))
        assert len(page.items) <= limit
        found += page.items
        if (cursor := page.next) is None:
            return found


def tasks(world, name, limit=100):
    index(world)
    return all_pages(world.state, agent(name), limit)


def kinds(world, *agents):
    return [[task.kind for task in tasks(world, name)] for name in agents]


def test_a_refund_passes_from_one_side_to_the_other_until_nothing_waits():
    world = World()
    trade = world.trade("ann", "shop", 50)
    assert kinds(world, "ann", "shop") == [[], []]
    thread = world.do("ann", RequestRefund(trade, 20, "")).subject
    assert kinds(world, "ann", "shop") == [[], ["request"]]
    assert tasks(world, "shop")[0].time_left_ms == world.state.policy.loop_prevention.thread_timeout_ms
    world.do("shop", TakeTurn(thread, TurnKind.ASK))
    assert kinds(world, "ann", "shop") == [["reply"], []]
    world.refund("shop", trade, 20)
    assert kinds(world, "ann", "shop") == [["claim"], []]
    payout = world.claim("ann", trade).detail.payout
    assert kinds(world, "ann", "shop") == [[], ["debt"]]
    world.do("shop", OpenAttempt(payout, 20, bytes(16)))
    assert kinds(world, "ann", "shop") == [[], ["debt"]]
    world.do("shop", Observe(payout, 1, RailStatus.PAID, "", "", False))
    assert kinds(world, "ann", "shop") == [["payout"], []]
    (task,) = tasks(world, "ann")
    assert (task.id, task.amount) == (payout.hex(), "20")
    assert task.time_left_ms == world.state.policy.payout_dispute_window_ms
    world.do("ann", Acknowledge(payout))
    assert kinds(world, "ann", "shop") == [[], []]


def test_a_case_waits_for_its_parties_and_for_each_arbiter_until_it_votes():
    world = World()
    case = world.case(world.do("ann", Dispute(world.trade("ann", "shop", 50), "")).detail.case)
    first, second, third = names(case.panel)
    world.do(first, Vote(case.id, 1, Ruling("reject")))
    assert kinds(world, "ann", "shop", first, second) == [["case"], ["case"], [], ["vote"]]
    assert tasks(world, second)[0].deadline_ms == case.deadline_ms
    world.do(second, Vote(case.id, 1, Ruling("reject")))
    assert kinds(world, "ann", "shop", third) == [[], [], []]


def test_only_the_losers_of_a_ruling_have_a_task_while_it_can_be_appealed():
    world = World(appeal_window="1h")
    case = world.case(world.do("ann", Dispute(world.trade("ann", "shop", 50), "")).detail.case)
    world.rule(case.id, "award", award=50)
    assert kinds(world, "ann", "shop", *names(case.panel)) == [[], ["appeal"], [], [], []]
    assert tasks(world, "shop")[0].time_left_ms == DAY_MS // 24
    world.wait("1h")
    assert kinds(world, "ann", "shop") == [["claim"], []]


def test_a_redemption_is_its_issuers_debt():
    world = backed()
    deposit(world)
    prove(world)
    payout = redeem(world, 100).detail.payout
    (task,) = tasks(world, "issuer")
    assert (task.kind, task.id, task.trade, task.counterpart) == (
        "debt",
        payout.hex(),
        None,
        key_of("ann").id,
    )
    assert kinds(world, "ann") == [[]]


def test_an_owner_sees_that_its_key_is_about_to_be_replaced():
    world = World()
    world.do("ann", SetRecovery((agent("guardian"),), 1, DAY_MS))
    cursor = world.state.log_length - 1
    world.do("guardian", Recover(agent("new")), account="ann")
    assert [(task.kind, task.time_left_ms) for task in tasks(world, "ann", limit=1)] == [("keys", DAY_MS)]
    assert news_of(world.state, agent("ann"), cursor).kinds == ("recover",)
    world.wait("1d")
    assert kinds(world, "ann") == [[]]


def test_a_sponsor_is_asked_for_bounds_and_a_validator_for_votes():
    world = World(bound=10, named_subgraphs=SPONSORS, validators=("v1", "v2"))
    world.do("acme", Admit(agent("shop")))
    asked = world.do("shop", AskForBound("credit", 60))
    assert [(task.kind, task.id, task.amount) for task in tasks(world, "acme")] == [("bound", asked.id, "60")]
    world.do("acme", DeclineBound(agent("shop"), "credit"))
    world.do("v1", VoteForChange(Change(0, None, world.state.policy._replace(cycle_window_ms=5))))
    assert kinds(world, "acme", "v1", "v2") == [[], [], ["change"]]


def test_a_groups_payer_has_a_task_without_a_deposit_and_a_depositor_hears_of_the_end():
    world = World(balances={"bea": 50})
    trade = world.trade("ann", "shop", 50, escrow=EscrowTerms(DAY_MS, EscrowMode.GROUP))
    assert kinds(world, "ann") == [[]]
    world.do("bea", Deposit(trade, 50))
    assert [(task.kind, task.time_left_ms) for task in tasks(world, "ann")] == [("escrow", DAY_MS)]
    cursor = world.state.log_length - 1
    world.wait("1d")
    assert kinds(world, "ann", "shop", "bea") == [[], [], ["claim"]]
    assert news_of(world.state, agent("bea"), cursor).kinds == ("escrow_ended",)
    assert news_of(world.state, agent("eve"), cursor).kinds == ()
    assert not world.store.tables[LIVE_ESCROWS.table]


def test_a_node_that_is_still_indexing_says_so_and_gives_no_short_list():
    world = World(balances={"ann": 50})
    world.trade("ann", "shop", 50, escrow=EscrowTerms(DAY_MS))
    with pytest.raises(Refusal, match="has indexed"):
        all_pages(world.state, agent("ann"))


def test_every_size_of_page_gives_the_same_tasks():
    world = World(balances={"shop": 50})
    for number in range(3):
        world.do("ann", RequestRefund(world.trade("ann", "shop", 50), 1 + number, ""))
        world.edge(f"supplier{number}", "shop", 5)
        world.trade("shop", "mill", 5, escrow=EscrowTerms(DAY_MS))
        propose(world, "ann")
    whole = tasks(world, "shop")
    assert [task.kind for task in whole] == [
        k for k in ("claim", "request", "escrow", "offer") for _ in "123"
    ]
    assert all(tasks(world, "shop", limit) == whole for limit in (1, 2, 3, 5, 12))


def test_the_rows_read_do_not_grow_with_finished_business(monkeypatch):
    world = World(balances={"ann": 1000})

    def finish_some():
        for _ in range(20):
            trade = world.trade("ann", "shop", 5)
            world.refund("shop", trade, 5)
            world.do("ann", Acknowledge(world.claim("ann", trade).detail.payout))
            escrow = world.trade("ann", "shop", 5, escrow=EscrowTerms(DAY_MS))
            world.do("ann", Confirm(escrow))
            world.claim("shop", escrow)
        index(world)

    def rows_read():
        rows, scan, get = [], world.store.scan, world.store.get
        with monkeypatch.context() as patch:
            patch.setattr(world.store, "scan", lambda *a, **k: rows.extend(found := scan(*a, **k)) or found)
            patch.setattr(world.store, "get", lambda *a: rows.append(a) or get(*a))
            assert [len(all_pages(world.state, agent(name))) for name in ("ann", "shop")] == [0, 1]
        return len(rows)

    propose(world, "ann")
    finish_some()
    before = rows_read()
    finish_some()
    assert 0 < rows_read() == before


def test_a_pruned_node_and_one_that_took_a_snapshot_list_the_same_tasks():
    net = Net(policy=OFTEN._replace(assets=(Asset("credit", 2, issuer=AGENT.public),)), keep_ms=0)
    stage, shop = Stage(net.genesis, seed=1), key_of("shop")
    locked = stage.trade(AGENT, shop, 5, kind=TradeKind.ESCROW, escrow=EscrowTerms(DAY_MS))
    sale, offered = stage.trade(AGENT, shop, 5), stage.trade(shop, AGENT, 5)
    operations = (
        stage.sign(AGENT, Issue("credit", AGENT.public, 5), RecordTrade(locked)),
        stage.sign(shop, RecordTrade(sale), Refund(sale.trade.id, 5), proposal(offered)),
    )
    net.machines[0].submit(operations)
    net.wait(lambda: all(map(net.judged, operations)))
    height = net.status(0).height
    net.wait(lambda: all(archive.pruned_height(net.store(node)) > height for node in range(3)), 120_000)
    net.wipe(3)
    net.wait_ready([3])
    assert "took_snapshot" in net.events(3)
    net.assert_sound()
    pruned, restored = (all_pages(net.replica(node).ledger.state, AGENT.public) for node in (0, 3))
    assert pruned == restored
    assert [task.kind for task in restored] == ["claim", "escrow", "offer"]


def test_offers_travel_through_a_node_and_end_a_long_poll(shared_solo):
    alice, bob = (shared_solo.client(genesis=shared_solo.genesis) for _ in range(2))
    cursor, heard = bob.news().sequence, []
    assert bob.news(cursor, timeout=0.05).kinds == ()
    waiting = threading.Thread(target=lambda: heard.append(bob.news(cursor, timeout=60)))
    waiting.start()
    first, second = (alice.offer(payer=bob.id, amount="4.02", asset="credit", reference=r) for r in "ab")
    assert alice.propose(first) == alice.propose(first)
    waiting.join()
    assert heard[0].kinds == ("propose",)
    bob._saw(alice.propose(second).height)
    one, two = bob.tasks(kind="offer")
    assert (one.counterpart, one.amount, one.reference) == (alice.id, "4.02", "a")
    assert bob.accept(bob.proposed(one).offer).id == first.id
    assert bob.decline(two, "No stock.").accepted
    assert list(bob.tasks()) == []
    assert [(each.state, each.note) for each in map(alice.proposed, (first, second))] == [
        ("ACCEPTED", ""),
        ("DECLINED", "No stock."),
    ]
    assert alice.trade(first).amount == "4.02"
    assert alice.explain(second.id).kind == "offer"


def test_bad_input_is_named(alice, bob, shared_solo):
    offer = alice.offer(payer=bob.id, amount="1", asset="credit", reference="c")
    with pytest.raises(ValueError, match="only its sender"):
        bob.propose(offer)
    with pytest.raises(ValueError, match="changed since"):
        alice.propose(replace(offer, amount="2"))
    with pytest.raises(TypeError, match="takes an Offer"):
        alice.propose(make_trade(bob, alice))
    with pytest.raises(NotFound):
        bob.proposed(offer)
    with pytest.raises(ValueError, match="one of debt"):
        list(bob.tasks(kind="offers"))
    for query in ("kind=nope", "after=xyz", "limit=0"):
        assert httpx.get(f"{shared_solo.url}/v1/agents/{bob.id}/tasks?{query}").status_code == 400


def test_the_commands_carry_an_offer(cli, shared_solo, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", shared_solo.url)
    for name in ("ann", "shop"):
        cli("key", "new", name)
    assert cli("tasks", "shop").out == "Nothing waits for shop.\n"
    assert cli("trade", "welcome", "ann", "--as", "shop").status == 0
    offer = ("trade", "offer", "--as", "ann", "--payee", "shop", "--amount", "5", "--reference")
    assert cli(*offer, "a", "--propose").status == cli(*offer, "b", "--out", "b.json").status == 0
    assert cli("trade", "propose", "b.json", "--as", "ann").status == 0
    assert "6d 23h" in (listed := cli("tasks", "shop").out) or "7d" in listed
    first, second = (task["id"] for task in cli("tasks", "shop", "--kind", "offer", "--json").json)
    assert "waiting" in cli("trade", "show", first).out
    assert cli("trade", "accept", first, "--as", "shop").status == 0
    assert cli("trade", "decline", second, "--as", "shop", "--note", "Too low.").status == 0
    assert "Too low." in cli("trade", "show", second).out
    assert cli("tasks", "shop", "--json").json == []
