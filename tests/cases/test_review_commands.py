"""Cases and escrow through a node: the API, both clients and the commands."""

import re

import httpx
import pytest

from refundnet import AsyncClient, NotFound, Ruling
from refundnet.files.keyring import Keyring
from tests.fixtures import PATIENCE_S, make_trade

FILE = "ab" * 32


@pytest.fixture(scope="module")
def solo(shared_solo):
    return shared_solo


def escrow_between(solo, buyer, seller, **terms):
    issuer = solo.client(solo.issuer)
    for agent in (buyer, seller):
        issuer.issue(agent.id, "100", asset="credit", idempotency_key=agent.id)
    terms = {"amount": "80", "asset": "credit", "reference": "job", "time_lock": "7d", **terms}
    return buyer.accept(seller.offer_escrow(payer=buyer.id, **terms))


def panel_of(solo, case):
    keys = {key.id: key for key in solo.arbiters}
    return [solo.client(keys[arbiter]) for arbiter in case.panel]


def ids(cases):
    return [case.id for case in cases]


def heard(client):
    return [event.kind for event in client.events(after=-1, agent=client.id, follow=False)]


def test_preview_keeps_nothing_and_says_what_the_ruling_then_does(solo):
    buyer, seller = solo.client(), solo.client()
    trade = escrow_between(solo, buyer, seller, bond="10", max_refunds=2)
    refunds = [seller.refund(trade, "1", idempotency_key=key).sequence for key in "ab"]
    case = buyer.case(buyer.dispute(trade, note="half missing", idempotency_key="d"))
    first, second, third = panel_of(solo, case)
    assert (case.note, buyer.escrow(trade).state, buyer.escrow(trade).paused) == (
        "half missing",
        "RESOLVING",
        True,
    )

    ruling = Ruling("award", "30.50", tuple(refunds), slash="4", end_escrow="finalize")
    assert first.vote(case, ruling, idempotency_key="v").verdict == "VOTE_RECORDED"
    assert [case.id in ids(each.waiting_cases()) for each in (first, second, buyer)] == [False, True, False]
    respelt = Ruling("award", "030.5", [*refunds[::-1], refunds[0]], slash="4.00", end_escrow="finalize")
    would = second.preview(case.id, respelt)
    assert (would.agreeing, would.escrow) == ((first.id,), "FINALIZED")
    assert would.claimable == {buyer.id: "36.5", seller.id: "53.5"}
    assert (third.case(case).state, list(buyer.claimable())) == ("OPEN", [])

    assert second.vote(case, respelt, idempotency_key="v").verdict == "CASE_DECIDED"
    assert second.case(case).outcome == would.outcome
    assert [each.excused for each in second.case_refunds(case)] == [True, True]
    assert second.preview(case, "reject").cause == "closed"
    assert buyer.claim(trade, idempotency_key="c").detail["amount"] == "36.5"
    assert buyer.balances() == {"credit": "56.5"}
    assert {"case_opened", "vote", "case_ended"} <= set(heard(third)) & set(heard(seller))
    assert "award 30.5" in buyer.explain(case.id).summary
    assert ("payee takes", "47.5") in [(fact.label, fact.value) for fact in buyer.explain(trade.id).facts]


async def test_async_client_settles_a_trade_that_was_off_the_ledger(solo):
    seller = solo.client()
    async with AsyncClient(solo.url, solo.client().key, timeout=PATIENCE_S) as buyer:
        offer = seller.offer(payer=buyer.id, amount="50", asset="credit", reference="order")
        opened = await buyer.dispute(await buyer.accept(offer, record=False), idempotency_key="d")
        await buyer.add_evidence(opened, FILE, note="photo", idempotency_key="e")
        await buyer.settle(opened, "20", idempotency_key="s")
        assert [(each.party, each.amount) for each in seller.case(opened).offers] == [(buyer.id, "20")]
        assert seller.settle(opened.case, "20", idempotency_key="s").verdict == "REFUND_APPROVED"
        assert [(each.amount, each.ledger_money) async for each in buyer.claimable()] == [("20", False)]
        assert [item.file_hash async for item in buyer.case_evidence(opened)] == [FILE]
        assert [event.kind async for event in buyer.case_history(opened)][-1] == "case_ended"


def test_depositor_hears_that_its_group_was_cancelled(solo):
    organiser, seller, depositor = solo.client(), solo.client(), solo.client()
    trade = escrow_between(solo, organiser, seller, mode="group", bond="1", slash_on_cancel="50%")
    organiser.give(depositor.id, "7", asset="credit", idempotency_key="g")
    depositor.deposit(trade.id, "7", idempotency_key="d")
    assert seller.cancel(trade, idempotency_key="c").verdict == "ESCROW_CANCELLED"
    assert [(each.amount, each.claimable) for each in depositor.deposits(trade)] == [("7", "7.5")]
    assert "escrow_ended" in heard(depositor)


def test_bad_input_names_its_cause_before_anything_is_signed(solo):
    buyer, seller = solo.client(), solo.client()
    trade = make_trade(buyer, seller)
    case = buyer.case(buyer.dispute(trade, idempotency_key="d"))
    dry, entries = seller.dry_run(trade, "1"), buyer.status().entry_count
    key, terms = (
        {"idempotency_key": "k"},
        {"amount": "1", "asset": "credit", "reference": "r", "time_lock": "1d"},
    )
    for cause, attempt in (
        ("decision", lambda: buyer.vote(case, "pardon", **key)),
        ("above zero", lambda: buyer.vote(case, "award", **key)),
        ("decimals", lambda: buyer.vote(case, Ruling("award", "0.001"), **key)),
        ("award", lambda: buyer.vote(case, Ruling("award", 1.5), **key)),
        ("excuse", lambda: buyer.vote(case, Ruling("reject", excuse=(-1,)), **key)),
        ("SHA-256", lambda: buyer.add_evidence(case, "photo.jpg", **key)),
        ("note", lambda: buyer.add_evidence(case, FILE, note="x" * 1025, **key)),
        ("names no case", lambda: buyer.settle(dry, "1", **key)),
        ("final", lambda: seller.appeal(dry, **key)),
        ("did:key", lambda: buyer.give(None, "1", asset="credit", **key)),
        ("other party", lambda: buyer.offer_escrow(**terms)),
        ("time_lock", lambda: buyer.offer_escrow(payee=seller.id, **{**terms, "time_lock": "forever"})),
        ("slash_on_cancel", lambda: buyer.offer_escrow(payee=seller.id, slash_on_cancel="101%", **terms)),
    ):
        with pytest.raises((ValueError, TypeError), match=cause):
            attempt()
    assert buyer.status().entry_count == entries
    for read in (lambda: buyer.case(FILE), lambda: buyer.escrow(trade)):
        with pytest.raises(NotFound):
            read()

    with httpx.Client(base_url=f"{solo.url}/v1", timeout=PATIENCE_S, trust_env=False) as http:
        odd = ({}, [], {"decision": "reject", "slahs": "1"}, {"decision": "reject", "excuse": [2**70, "x"]})
        assert [http.post(f"/cases/{case.id}/preview", json=body).status_code for body in odd] == [400] * 4
        paths = ("/cases?waiting=true", "/cases?agent=bob", "/cases/7", f"/cases/{case.id}/refunds?after=x")
        assert [http.get(path).status_code for path in paths] == [400] * 4


def test_waiting_cases_go_on_past_a_page_that_is_all_voted_on(solo):
    buyer, seller = solo.client(), solo.client()
    voted, waiting = (buyer.dispute(make_trade(buyer, seller), idempotency_key=key) for key in "ab")
    # Two panels of three, from five arbiters, share at least one.
    arbiter = next(each for each in panel_of(solo, buyer.case(voted)) if each.id in buyer.case(waiting).panel)
    assert arbiter.vote(voted, "reject", idempotency_key=voted.case).accepted
    with httpx.Client(base_url=solo.url, timeout=PATIENCE_S, trust_env=False) as http:
        query = {"agent": arbiter.id, "waiting": True, "limit": 1, "after": voted.sequence - 1}
        first = http.get("/v1/cases", params=query).json()
        second = http.get("/v1/cases", params={**query, "after": first["next"]}).json()
    assert (first["items"], [case["id"] for case in second["items"]]) == ([], [waiting.case])


def test_appeal_from_the_command_line_shows_a_strangers_note_as_text(solo, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("REFUNDNET_NODE", solo.url)
    ann, ben = solo.client(), solo.client()
    for name, key in (("ben", ben.key), *((f"judge{n}", key) for n, key in enumerate(solo.arbiters))):
        Keyring().add_key(name, key)
    ann.refund(make_trade(ben, ann), "5", idempotency_key="r")
    refused = ben.refund(make_trade(ann, ben), "5", idempotency_key="r")
    opened = cli("case", "appeal", refused.id, "--note", "a\nvote  \x1b[2Jforged", "--as", "ben", "--json")
    case = opened.json["detail"]["case"]
    (tmp_path / "proof").write_bytes(b"\xff\0")
    assert cli("case", "check", case, "proof").status == 1
    assert [cli("case", "evidence", case, "proof", "--as", "ben").status for _ in range(2)] == [0, 0]
    assert cli("case", "evidence", case, "missing", "--as", "ben").status == 2
    assert len(cli("case", "show", case, "--json").json["evidence"]) == 1
    assert r"a\nvote  \x1b[2Jforged" in cli("case", "show", case).out

    first, second, _ = (Keyring().names()[each] for each in ben.case(case).panel)
    assert re.search(rf"{case}  appeal .* in (2d 23h|3d 0h) +your vote", cli("case", "list", first).out)
    assert "your vote" not in cli("case", "list", "ben").out
    too_much = cli("case", "preview", case, "award", "5.01")
    assert too_much.status == 1 and "award the refused refund, and no more" in too_much.out
    for words in ((), ("--same-as", second), ("reject", "5"), ("reject", "--same-as", second)):
        assert cli("case", "vote", case, *words, "--as", first).status == 2
    for arbiter in (first, second):
        assert cli("case", "vote", case, "award", "5", "--clear-flag", "--as", arbiter).status == 0
    assert cli("case", "list", "ben", "--json").json == []
    assert [each["state"] for each in cli("case", "list", "--all", "ben", "--json").json] == ["DECIDED"]
    assert [each.amount for each in ann.claimable()] == ["5"]


def test_commands_show_and_decide_a_disputed_payout(solo, cli):
    buyer, seller = solo.client(), solo.client()
    trade = make_trade(buyer, seller)
    seller.refund(trade, "5", idempotency_key="r")
    payout = buyer.claim(trade, idempotency_key="c").detail["payout"]
    case = buyer.case(buyer.dispute_payout(payout, idempotency_key="d"))
    shown = cli("case", "show", case.id, "--node", solo.url).out
    assert f"refundnet explain {payout}" in shown and "uphold, reject" in shown
    assert buyer.preview(case, "uphold").valid and buyer.explain(payout).id == payout
    votes = [each.vote(case, "uphold", idempotency_key=case.id) for each in panel_of(solo, case)[:2]]
    assert votes[-1].verdict == "CASE_DECIDED"
