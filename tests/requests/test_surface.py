"""Threads through the API, both clients and the commands, on one node."""

import httpx
import pytest

from refundnet import AsyncClient, Key, NotFound, Ruling
from tests.fixtures import PATIENCE_S, make_trade

NASTY = "\x1b[2J\x07\nok\u202e [bold]{x}"


def loop(thread, first, second):
    for number in range(6):
        speaker = (first, second)[number % 2]
        receipt = speaker.take_turn(
            thread, "ask", f"wording {number}", idempotency_key=f"{thread.id}{number}"
        )
    return receipt


def test_request_is_haggled_delegated_and_refunded_while_the_buyer_follows(solo):
    buyer, shop, mill = solo.client(), solo.client(), solo.client()
    order, supply = make_trade(buyer, shop, "50"), make_trade(shop, mill, "20")
    ask = buyer.request_refund(order, "30.50", note="Torn.", idempotency_key="r1")
    assert ask.verdict == "REQUEST_ACCEPTED"
    (waiting,) = shop.inbox()
    assert (waiting.id, waiting.asked, waiting.note) == (ask.subject, "30.5", "Torn.")
    assert shop.take_turn(waiting.id, "offer", amount="4.02", idempotency_key="o").detail["offered"] == "4.02"
    onward = shop.delegate(ask, supply.id, idempotency_key="d1")
    assert (onward.verdict, onward.detail["asked"]) == ("REQUEST_ACCEPTED", "20")
    mill.refund(supply, "20", idempotency_key="f")

    heard = next(buyer.events(after=ask.sequence, agent=buyer.id, kind="thread_refunded"))
    assert (heard.subject, heard.notice.detail["chain"]) == (onward.subject, [buyer.id, shop.id, mill.id])
    kinds = [event.kind for event in buyer.thread_history(ask)]
    assert kinds == ["request_refund", "take_turn", "delegate", "thread_refunded"]
    assert [thread.state for thread in shop.threads()] == ["OPEN", "REFUNDED"]
    assert mill.thread(onward).parent == ask.subject

    explained = buyer.explain(ask.subject)
    assert (explained.kind, explained.settled) == ("thread", False)
    assert shop.id in explained.summary
    assert onward.subject in [each.id for each in explained.related]
    assert ask.subject in [each.id for each in buyer.explain(order.id).related]
    assert ask.subject in [each.id for each in buyer.explain(shop.id).related]


async def test_async_client_asks_on_a_trade_that_was_off_the_ledger(solo):
    async with (
        AsyncClient(solo.url, Key.generate(), timeout=PATIENCE_S) as buyer,
        AsyncClient(solo.url, Key.generate(), timeout=PATIENCE_S) as shop,
    ):
        offer = await shop.offer(payer=buyer.id, amount="9", asset="credit", reference="order")
        ask = await buyer.request_refund(await buyer.accept(offer, record=False), "9", idempotency_key="r")
        assert [thread.id async for thread in shop.inbox()] == [ask.subject]
        assert (await shop.take_turn(ask, "decline", idempotency_key="no")).verdict == "TURN_ACCEPTED"


def test_bad_arguments_raise_and_bad_turns_get_verdicts(solo):
    buyer, shop = solo.client(), solo.client()
    order = make_trade(buyer, shop)
    ask = buyer.request_refund(order, "10", idempotency_key="r")
    duplicate = buyer.request_refund(order, "10", idempotency_key="r2")
    assert (duplicate.verdict, duplicate.detail["thread"]) == ("DUPLICATE_REQUEST", ask.subject)
    for arguments, options, error in [
        ((ask, "shout"), {}, "kind is one of"),
        ((ask, "offer"), {}, "has an amount"),
        ((ask, "offer"), {"amount": 1.5}, "decimal string"),
        ((ask, "offer"), {"amount": "0.001"}, "decimals"),
        ((ask, "evidence"), {"file_hash": "photo.jpg"}, "SHA-256"),
        ((ask, "ask", b"bytes"), {}, "note is a string"),
        ((ask, "ask", "\ud800"), {}, "encode"),
        ((duplicate, "ask"), {}, "DUPLICATE_REQUEST"),
        ((order, "ask"), {}, "give a thread"),
    ]:
        with pytest.raises((ValueError, TypeError), match=error):
            shop.take_turn(*arguments, idempotency_key="bad", **options)
    assert shop.take_turn(ask, "ask", "x" * 50_000, idempotency_key="long").verdict == "NOTE_TOO_LONG"
    assert shop.take_turn("0" * 64, "offer", amount="1", idempotency_key="lost").verdict == "UNKNOWN_THREAD"
    with pytest.raises(NotFound):
        shop.thread(order.id)
    for path in ("threads/xyz", "agents/bob/inbox", "escalations?by=day", "escalations?after=zz"):
        assert httpx.get(f"{solo.url}/v1/{path}", trust_env=False).status_code in (400, 422)


def test_arbiter_hears_of_the_case_and_its_answer_reaches_the_report(solo):
    buyer, shop = solo.client(), solo.client()
    ask = buyer.request_refund(make_trade(buyer, shop), "10", idempotency_key="r")
    blocked = loop(ask, shop, buyer)
    assert (blocked.verdict, len(blocked.detail["turns"])) == ("LOOP_DETECTED", 6)
    panel = [solo.client(key) for key in solo.arbiters if key.id in buyer.case(blocked).panel]
    for arbiter in panel[:2]:
        told = next(arbiter.events(after=-1, agent=arbiter.id, kind="case_opened"))
        arbiter.vote(told.subject, Ruling("answer", answer="Order 7."), idempotency_key="v")
    thread = panel[0].thread(buyer.case(blocked).subject)
    assert (thread.state, thread.escalation.ruling["answer"]) == ("OPEN", "Order 7.")
    assert thread.escalation.receipt == blocked.id
    (total,), (pair,) = buyer.escalations(), buyer.escalations("pair")
    assert (total.guard, total.escalations, total.answered, total.open) == ("fingerprint", 1, 1, 0)
    assert set(pair.agents) == {buyer.id, shop.id}


def test_commands_carry_a_thread_to_its_panel_and_print_its_text_as_text(solo, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("REFUNDNET_NODE", solo.url)
    clients = []
    for name in ("buyer", "shop"):
        cli("key", "new", name)
        clients.append(solo.client(Key.load(tmp_path / "keys" / f"{name}.key")))
    order, returned = make_trade(*clients), make_trade(*reversed(clients))
    (tmp_path / "photo.jpg").write_bytes(b"\xff\xd8")

    def run(name, *words):
        return cli("request", *words, "--as", name, "-k", str(words)[-100:])

    thread = run("buyer", "open", order.id, "40", "--note", NASTY, "--json").json["subject"]
    assert run("buyer", "evidence", thread, "photo.jpg").status == 0
    assert run("buyer", "evidence", thread, "missing.jpg").status == 2
    early = run("buyer", "clarify", thread)
    assert (early.status, early.out.split(":")[0]) == (1, "OUT_OF_TURN")
    inbox = cli("request", "inbox", "shop").out
    assert run("shop", "offer", thread, "15", "--note", NASTY).status == 0
    blocked = run("shop", "delegate", thread, returned.id)
    assert (blocked.status, "buyer -> shop -> buyer" in blocked.out) == (1, True)

    case = clients[0].case(cli("request", "show", thread, "--json").json["escalation"]["case"])
    for key in [key for key in solo.arbiters if key.id in case.panel][:2]:
        key.save(tmp_path / f"{key.id[-8:]}.key")
        voted = cli("case", "vote", case.id, "answer", "--answer", NASTY, "--as", f"{key.id[-8:]}.key")
        assert voted.status == 0, voted.err
    shown = cli("request", "show", thread).out
    assert "shop offer 15 credit: \\x1b[2J" in shown
    for out in (inbox, shown, cli("request", "list", "buyer").out, cli("explain", thread).out):
        assert "\\x1b[2J\\x07\\nok\\u202e [bold]{x}" in out
        assert out.replace("\n", "").isprintable()
    assert cli("request", "escalations").out.splitlines()[-1].split()[:4] == [
        "buyer,",
        "shop",
        "ancestry",
        "1",
    ]
    assert run("buyer", "withdraw", thread).status == 0
    assert cli("request", "inbox", "shop", "--json").json == []
