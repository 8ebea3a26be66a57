"""The books through a node: the client, the routes, the commands and MCP."""

import csv
import shlex
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

from refundnet import Client
from refundnet.times import format_time
from refundnet.views.statement_sheet import FIGURES
from refundnet_protocol.encoding import Malformed, pack
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME, version_of
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.refunds.metadata import Tag
from refundnet_protocol.schema import codec
from tests.fixtures import make_trade, wait_until
from tests.manual import examples
from tests.mcp.hosts import hosted


def test_a_refund_without_words_keeps_its_bytes_and_metadata_has_one_spelling():
    plain = Refund(bytes(32), 5)
    assert (codec(Refund).encode(plain), version_of(plain)) == (pack((bytes(32), b"\5")), 1)
    assert version_of(plain._replace(reason="late")) == 2
    for names in ("ba", "aa"):
        with pytest.raises(Malformed, match="rising order"):
            ACTIONS_BY_NAME["refund"].check(plain._replace(metadata=tuple(Tag(n, "") for n in names)), b"")


def test_a_refund_keeps_its_reason_and_metadata_within_their_limits(shared_solo, alice, bob):
    trade = make_trade(bob, alice)
    for words, cause in (
        ({"reason": "é" * 129}, "reason"),
        ({"metadata": {str(number): "" for number in range(17)}}, "metadata"),
        ({"metadata": {"a": "x" * 400, "b": "x" * 400}}, "802 bytes"),
        ({"metadata": {"": "x"}}, "name"),
        ({"metadata": {"ticket": 7}}, "strings"),
        ({"reason": None}, "string"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            alice.refund(trade, "1", idempotency_key="r", **words)
    words = {"reason": "zerbrochen \u2602", "metadata": {"ticket": "7", "item": ""}}
    assert alice.dry_run(trade, "1", **words).metadata == words["metadata"]
    with Client(shared_solo.url, alice.key, genesis=shared_solo.genesis_file) as light:
        receipt = light.refund(trade, "1", idempotency_key="r", **words)
    assert (receipt.proved, receipt.reason, receipt.metadata) == (True, *words.values())
    again = alice.refund(trade, "1", idempotency_key="r", **words | {"metadata": {"item": "", "ticket": "7"}})
    assert again.id == receipt.id
    assert ("metadata", "ticket=7") in [(each.label, each.value) for each in bob.explain(receipt.id).facts]


def test_version_1_refuses_a_reason_before_anything_is_signed_and_still_has_statements(start_solo):
    node = start_solo(protocol_version=1)
    seller, buyer = node.client(), node.client()
    trade = make_trade(buyer, seller)
    with pytest.raises(ValueError, match="version 2"):
        seller.refund(trade, "1", idempotency_key="r", reason="late")
    receipt = seller.refund(trade, "1", idempotency_key="r")
    assert seller.statement().rows[-1].timestamp_ms == receipt.timestamp_ms


def test_trades_are_found_by_reference_and_trades_and_events_by_date(shared_solo, alice, bob):
    carol, reference = shared_solo.client(), "0x" + "AB" * 32
    first = make_trade(bob, alice, reference=reference)
    other = make_trade(bob, alice)
    wait_until(lambda: make_trade(carol, bob).timestamp_ms > other.timestamp_ms)
    second, bought = make_trade(carol, alice, reference=reference), make_trade(alice, bob)

    def ids(**wanted):
        return [each.id for each in alice.trades(**wanted)]

    def asked(path, **query):
        return httpx.get(f"{shared_solo.url}/v1/{path}", params=query)

    assert ids(reference=f" {reference.lower()}") == [first.id, second.id]
    assert (ids(reference=bought.reference), ids(reference="order")) == ([bought.id], [])
    cut = format_time(second.timestamp_ms)
    assert (ids(end=cut), ids(start=cut)) == ([first.id, other.id], [second.id, bought.id])
    assert [each.subject for each in alice.events(agent=alice.id, start=cut)] == [second.id, bought.id]

    # The client filters too, so the node is also asked by itself.
    trades = f"agents/{alice.id}/trades"
    page = asked(trades, reference=reference, limit=1).json()
    rest = asked(trades, reference=reference, after=page["next"]).json()
    assert [each["id"] for each in page["items"] + rest["items"]] == [first.id, second.id]
    assert [each["id"] for each in asked(trades, reference=reference, to=cut).json()["items"]] == [first.id]
    events = asked("entries", agent=alice.id, to=cut).json()["items"]
    assert [each["subject"] for each in events] == [first.id, other.id]
    for path in (trades, "entries", "events", f"agents/{alice.id}/statement"):
        assert asked(path, to="31.12.2026").status_code == 400


@pytest.mark.parametrize("key", ["claim", None])
def test_a_claim_after_a_second_refund_takes_it_whatever_key_was_used_before(alice, bob, key):
    trade, claims = make_trade(bob, alice, max_refunds=3), []
    for amount in ("10", "20", "30"):
        alice.refund(trade, amount, idempotency_key=amount)
        claims.append(bob.claim(trade, idempotency_key=key))
        again = bob.claim(trade, idempotency_key=key)
        assert again.id == claims[-1].id if key else again.verdict == "ALREADY_CLAIMED"
    assert [each.detail["amount"] for each in claims] == ["10", "20", "30"]


def test_a_key_that_found_nothing_left_claims_a_later_refund(alice, bob):
    trade = make_trade(bob, alice, max_refunds=2)
    alice.refund(trade, "1", idempotency_key="1")
    bob.claim(trade)
    assert bob.claim(trade, idempotency_key="sweep").verdict == "ALREADY_CLAIMED"
    alice.refund(trade, "2", idempotency_key="2")
    assert bob.claim(trade, idempotency_key="sweep").detail["amount"] == "2"


def test_a_month_is_closed_from_the_command_line(shared_solo, alice, bob, cli, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", shared_solo.url)
    alice.key.save("alice.key")
    bob.key.save("bob.key")
    trade = make_trade(bob, alice, reference="000123", max_refunds=2).id
    refund = ("refund", trade, "12.50", "--as", "alice.key", "--reason", '=HYPERLINK("x")', "--metadata")
    assert "NAME=VALUE" in cli(*refund, "ticket", "-k", "1").err
    assert "ticket=a=b" in cli(*refund, "ticket=a=b", "-k", "1").out
    listed = cli("payout", "list", alice.id).out
    assert "not claimed yet" in listed and "12.5 credit" in listed
    assert cli("payout", "list", bob.id, "--json").json["owed_unclaimed"][0]["trade"] == trade
    assert "12.5 credit, of which 12.5 is not claimed" in cli("explain", alice.id).out
    for number in ("1", "2"):
        cli(*refund, "ticket=a=b", "-k", number)
        assert cli("claim", trade, "--as", "bob.key", "-k", "claim").status == 0
    assert [each.amount for each in alice.owes()] == ["12.5", "12.5"]
    assert list(alice.unclaimed()) == []
    assert [each["id"] for each in cli("trade", "list", bob.id, "--reference", "000123", "--json").json] == [
        trade
    ]

    today = datetime.now(UTC).date()
    month = ("statement", alice.id, "--from", today - timedelta(2), "--to", today + timedelta(2))
    saved = cli(*month, "--tz", "Asia/Kolkata", "--csv", "books.csv")
    assert (saved.status, "may still change" in saved.err) == (0, True)
    with Path("books.csv").open(encoding="utf-8-sig", newline="") as file:
        *rows, closing = csv.DictReader(file)
    assert [row["kind"] for row in rows] == ["opening", "sale", *["refund_sent", "claim_against"] * 2]
    assert all(sum(Decimal(row[name] or 0) for row in rows) == Decimal(closing[name]) for name in FIGURES)
    assert (closing["owes_payable"], closing["time"][10:]) == ("25", "T23:59:59.999+05:30")
    assert (rows[2]["reference"], rows[2]["reason"]) == ("'000123", '\'=HYPERLINK("x")')
    assert "exists already" in cli(*month, "--csv", "books.csv").err
    assert cli(*month, "--json").json["rows"][1]["metadata"] == {"ticket": "a=b"}
    assert "refund_sent    25" in cli(*month).out
    assert cli("statement", alice.id, "--from", "12/01/2026").status == 2


async def test_a_model_gives_a_reason_sees_the_liability_and_claims_each_refund(
    shared_solo, alice, bob, tmp_path
):
    trade = make_trade(bob, alice, max_refunds=2).id
    async with (
        hosted(shared_solo.url, alice.key, tmp_path / "seller.db") as seller,
        hosted(shared_solo.url, bob.key, tmp_path / "buyer.db") as buyer,
    ):
        assert "reason" in (await seller("refund", trade=trade, amount="5", reason="x" * 300))["error"]
        for before in ("0", "5"):
            words = {"reason": "late", "metadata": {"ticket": before}}
            await seller("refund", trade=trade, amount="5", already_refunded=before, **words)
            assert [each["amount"] for each in (await seller("status"))["to_pay_once_claimed"]] == ["5"]
            assert (await buyer("claim", trade=trade))["receipt"]["detail"]["amount"] == "5"
    refunds = [row for row in bob.statement().rows if row.kind == "refund_received"]
    assert [(row.reason, row.metadata["ticket"]) for row in refunds] == [("late", "0"), ("late", "5")]


def test_the_manuals_example_runs(shared_solo, cli, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", shared_solo.url)
    for line in examples("books.md").replace(" && ", "\n").splitlines():
        ran = cli(*shlex.split(line, comments=True)[1:])
        assert ran.status == 0, ran.err
    assert Path("december.csv").exists()
