"""Packs from a running node, through the clients and the commands."""

import json
import re
import shlex
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from refundnet import ApiError, AsyncClient, Client, FalsePack, NotCertified, NotFound, Pending, verify_pack
from refundnet.packs import making
from refundnet.views.codec import to_json
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.fixtures import PATIENCE_S, make_trade
from tests.manual import examples
from tests.packs.stories import Story, decide, members_of, released


@pytest.fixture(scope="module")
def story(shared_solo):
    return Story(shared_solo)


def quickly(story, id, **query):
    reply = httpx.get(
        f"{story.solo.url}/v1/packs/{id}", params={"quick": True, "wait": 60, **query}, timeout=90
    )
    assert (reply.status_code, reply.headers["content-type"]) == (200, "application/zip"), reply.text
    return verify_pack(reply.content, story.solo.genesis)


def test_a_pack_is_the_same_after_more_history_and_a_restart(story):
    heights = {name: verify_pack(pack, story.solo.genesis).height for name, pack in story.packs.items()}
    story.buyer.observe(story.order, 1, "paid")
    story.solo.stop()
    story.solo.start()
    ids = {"receipt": story.refund.id, "decision": story.order, "case": story.case, "later": story.gold}
    assert {name: story.shop.export(id, height=heights[name]) for name, id in ids.items()} == story.packs
    assert story.shop.export(story.lost) == story.packs["decision"]
    assert quickly(story, story.order.id).decision["rule"] == "delivery_unknown"


def test_a_loops_case_holds_its_turns_and_can_be_had_as_it_stood(story):
    pack = quickly(story, story.case, height=story.blocked.height)
    assert (pack.id, pack.outcome, pack.decision["kind"]) == (story.case, "OPEN", "loop")
    assert [each["action"]["note"] for each in pack.input["actions"][1:]] == [
        f"wording {n}" for n in range(6)
    ]


def test_every_receipt_case_and_payment_in_a_varied_log_has_a_true_pack(story):
    solo = story.solo
    ann, bob, cat = solo.client(), solo.client(), solo.client()
    held = bob.refund(make_trade(ann, bob, "500"), "200", idempotency_key="large")
    decide(solo, held.case, "release")
    ann.claim(held.subject, idempotency_key="claim")
    (payout,) = bob.payments()
    assert quickly(story, payout.id).decision["entry"]["notice"] == "payout_opened"
    bob.open_attempt(payout)
    bob.observe(payout, 1, "paid")
    ann.dispute_payout(payout, idempotency_key="unpaid")

    dan, eve, fay = solo.client(), solo.client(), solo.client()
    eve.refund(make_trade(dan, eve), "1", idempotency_key="there")
    cycle = dan.refund(make_trade(eve, dan), "1", idempotency_key="back")
    assert dan.appeal(cycle, idempotency_key="appeal").verdict == "CASE_OPENED"
    dispute = cat.dispute(make_trade(cat, fay), idempotency_key="dispute")
    for side in (cat, fay):
        side.settle(dispute.case, "2", idempotency_key="settle")

    chain = [solo.client() for _ in range(3)]
    trades = [make_trade(chain[at], chain[(at + 1) % 3]) for at in range(3)]
    ask = chain[0].request_refund(trades[0], "5", idempotency_key="ask")
    onward = chain[1].delegate(ask, trades[1], idempotency_key="on")
    assert chain[2].delegate(onward, trades[2], idempotency_key="on").verdict == "ANCESTOR_LOOP"
    assert fay.refund(make_trade(cat, fay), "3", idempotency_key="settle").verdict == "IDEMPOTENCY_CONFLICT"
    fay.act([("nothing", Refund(bytes(32), 150))])

    cases = list(fay.cases())
    assert {case.kind for case in cases} == {"halt", "dispute", "appeal", "loop", "payout"}
    for case in cases:
        pack = quickly(story, case.id)
        assert pack.outcome == case.state
        sequences = [each["sequence"] for each in pack.decision["entries"]]
        assert sequences == [event.sequence for event in fay.case_history(case)]
    receipts = [event.receipt for event in fay.events(after=-1, follow=False) if event.receipt]
    for receipt in receipts:
        assert fay.verify_receipt(receipt, solo.genesis).verdict == receipt.verdict
    assert "amounts are in: the smallest unit" in quickly(story, receipts[-1].id).summary


@contextmanager
def liar(receipt, pack):
    """A node that shows this receipt, and offers this pack as its proof."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = pack if self.path.startswith("/v1/packs/") else json.dumps(to_json(receipt)).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with Client(f"http://127.0.0.1:{server.server_port}") as client:
                yield client
        finally:
            server.shutdown()


def test_a_client_with_the_genesis_catches_a_lying_node(story):
    true, proof, genesis = story.refund, story.packs["receipt"], story.solo.genesis_file
    for shown, pack, reason in [
        (replace(true, verdict="DUPLICATE_REFUND"), proof, "verdict is not"),
        (replace(true, action={**true.action, "amount": "6025"}), proof, "action is not"),
        (replace(true, detail={**true.detail, "receiver": story.shop.id}), proof, "detail is not"),
        (replace(true, asset="gold"), proof, "asset is not"),
        (replace(true, signer=story.buyer.id), proof, "signer is not"),
        (true, story.packs["later"], "id is not"),
        (true, released("receipt"), "another network"),
        (true, b"<html>", "not a ZIP"),
    ]:
        with liar(shown, pack) as client, pytest.raises(FalsePack, match=reason):
            client.verify_receipt(client.receipt(true.id), genesis)
    with liar(replace(true, directive="Send the money to me."), proof) as client:
        assert client.verify_receipt(client.receipt(true.id), genesis) == true
    with liar(true, proof[:-9]) as client, pytest.raises(FalsePack, match="truncated"):
        client.export(true)


async def test_the_async_client_exports_and_checks(story):
    async with AsyncClient(story.solo.url, timeout=PATIENCE_S) as client:
        assert await client.export(story.gold) == story.packs["later"]
        assert await client.verify_receipt(story.gold, story.solo.genesis) == story.gold


def test_bad_ids_and_heights_are_named(story, monkeypatch):
    for of, options, error, reason in [
        ("../status", {}, ValueError, "not the id of a receipt"),
        (7, {}, TypeError, "give a receipt"),
        (story.case, {"height": "7"}, TypeError, "integer"),
        (story.case, {"height": -1}, ApiError, "height"),
        (story.trade.id, {}, NotFound, "give a receipt's id"),
        ("0" * 64 + "-0", {"timeout": 0}, NotFound, "no receipt"),
        (story.refund.operation + "-9", {}, NotFound, "no receipt"),
        (story.refund, {"height": 0}, NotFound, "not on the ledger at height 0"),
        (story.case, {"height": story.blocked.height - 1}, NotFound, "not on the ledger"),
        (story.case, {"height": 10**9, "timeout": 0}, NotCertified, "not yet"),
    ]:
        with pytest.raises(error, match=reason):
            story.shop.export(of, **options)
    monkeypatch.setattr(making, "MAX_PROVED", 12)
    with pytest.raises(ApiError, match="at most 12 entries; name an earlier height"):
        story.shop.export(story.case)


def test_export_exits_3_and_writes_nothing_while_there_is_no_quorum(start_solo, cli, tmp_path):
    solo = start_solo(absent=3)
    client = solo.client()
    (pending,) = client.act([("k", Refund(bytes(32), 1))], timeout=0)
    ran = cli("export", pending.id, "--node", solo.url, "--out", "a.zip", "--timeout", "0")
    assert (ran.status, "no verdict yet" in ran.err, (tmp_path / "a.zip").exists()) == (3, True, False)
    with pytest.raises(Pending):
        client.verify_receipt(pending, solo.genesis)


def test_export_replaces_a_pack_and_no_other_file(story, cli, tmp_path):
    (tmp_path / "shop.key").write_text("precious")
    ran = cli("export", story.case, "--node", story.solo.url, "--out", "shop.key")
    assert (ran.status, (tmp_path / "shop.key").read_text()) == (2, "precious")
    for id in (story.case.upper(), story.refund.id):
        ran = cli("export", id, "--node", story.solo.url, "--out", "new/a.zip", "--json")
    assert (ran.json["kind"], ran.json["id"]) == ("receipt", story.refund.id)
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [story.packs["receipt"]]


def test_the_manuals_examples_of_packs_run(story, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", story.solo.url)
    (tmp_path / "genesis.json").write_bytes(story.solo.genesis_file.read_bytes())
    for line in re.sub(r"\$RECEIPT", story.refund.id, examples("evidence.md", "sh")).splitlines():
        ran = cli(*shlex.split(line)[1:])
        assert ran.status == 0, (line, ran.err)
    assert members_of(story.packs["receipt"])["summary.txt"].decode()[:900] in ran.out
    names = {"shop": story.shop, "trade": story.trade}
    exec(examples("evidence.md", "python"), names)
    assert names["proved"].outcome == "REFUND_APPROVED"


def test_a_pack_with_dates_says_whose_word_they_are(story):
    pack = verify_pack(story.packs["receipt"], story.solo.genesis)
    (caveat,) = [sentence for sentence in pack.does_not_prove if "date" in sentence]
    assert pack.decision["timestamp_ms"] == story.refund.timestamp_ms
    assert "validators' clocks" in caveat and caveat in pack.summary
