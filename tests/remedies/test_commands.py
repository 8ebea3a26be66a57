"""Queued cases, latest ends and vouching, as a user sees them through a node."""

from contextlib import closing

import pytest

from refundnet import Key
from refundnet_protocol.durations import DAY_MS
from tests.fixtures import Solo, make_trade, wait_until


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with closing(Solo(tmp_path_factory.mktemp("solo"), policy={"open_cases_per_agent": 1})) as solo:
        yield solo


@pytest.fixture
def run(node, cli, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", node.url)
    return cli


@pytest.fixture(params=["trusting", "light"])
def client(request, node, run, tmp_path, monkeypatch):
    """`client(name)` has 100 credit and a key that the commands know. A light one proves what it reads."""
    options = {"genesis": node.genesis_file} if request.param == "light" else {}
    if options:
        monkeypatch.setenv("REFUNDNET_GENESIS", str(node.genesis_file))

    def make(name):
        run("key", "new", name)
        made = node.client(Key.load(tmp_path / "keys" / f"{name}.key"), **options)
        node.client(node.issuer).issue(made.id, "100", asset="credit", idempotency_key=made.id)
        return made

    return make


def escrow(payer, payee, reference, **terms):
    terms = {"amount": "10", "asset": "credit", "time_lock": "1d", **terms}
    return payer.accept(payee.offer_escrow(payer=payer.id, reference=reference, **terms))


def test_queued_case_is_listed_explained_and_then_seated(client, run):
    buyer, seller = client("buyer"), client("seller")
    first, second = (escrow(buyer, seller, name) for name in "ab")
    external = make_trade(buyer, seller)
    heard = seller.dispute(first, idempotency_key="a")
    receipt = run("case", "dispute", second.id, "--as", "seller", "-k", "b", "--json")
    assert (receipt.status, receipt.json["cause"]) == (0, "queued")
    unhurried = seller.case(seller.dispute(external, idempotency_key="c"))
    case, same = seller.cases(seller.id, queued=True)
    assert (case.queued, case.panel, case.deadline_ms) == (True, (), seller.escrow(second).last_call_ms)
    assert same.id == unhurried.id and case.id in [each.id for each in buyer.cases(queued=True)]
    assert case.id not in [each.id for each in buyer.cases(open=True)]
    listed = run("case", "list", "seller", "--queued").out
    assert listed.count("its turn") == 2 and heard.case not in listed
    assert "waits its turn for a panel, and gets one within" in run("case", "show", case.id).out
    assert "waits its turn for a panel." in run("explain", unhurried.id).out

    seller.refund(first, "10", idempotency_key="all")
    assert buyer.claim(first, idempotency_key="claim").detail["amount"] == "10"
    assert "nothing was left to decide" in run("case", "show", heard.case).out
    wait_until(lambda: seller.case(case.id).panel)
    assert [each.id for each in seller.cases(seller.id, queued=True)] == [unhurried.id]


def test_depositor_reads_the_latest_end_and_whether_the_payer_has_vouched(client, run):
    payer, payee, depositor = map(client, ("payer", "payee", "depositor"))
    group = escrow(payer, payee, "group", mode="group", payee_share_on_timeout="50%")
    shown = depositor.escrow(group)
    assert shown.latest_end_in_ms - shown.time_left_ms == 18 * DAY_MS
    assert shown.latest_end_ms - shown.last_call_ms == 6 * DAY_MS
    before = run("escrow", "show", group.id).out
    assert "ends at the latest" in before and "a time-out pays the payee nothing" in before
    depositor.deposit(group, "10", idempotency_key="d")
    assert depositor.escrow(group).unvouched
    assert run("escrow", "vouch", group.id, "--as", "payee").status == 1
    assert "FUNDING_VOUCHED" in run("escrow", "vouch", group.id, "--as", "payer").out
    assert not depositor.escrow(group).unvouched
    assert "pays the payee nothing" not in run("escrow", "show", group.id).out
