"""An agent's work from the command line, against a real node."""

import pytest

from refundnet import Key
from tests.fixtures import make_trade


@pytest.fixture
def clients(cli, solo, monkeypatch, tmp_path):
    monkeypatch.setenv("REFUNDNET_NODE", solo.url)
    for name in ("alice", "bob", "carol"):
        assert cli("key", "new", name).status == 0
    return [solo.client(Key.load(tmp_path / "keys" / f"{name}.key")) for name in ("alice", "bob", "carol")]


def offer(cli, *more, reference="order-7", out="offer.json"):
    words = ("--as", "alice", "--payer", "bob", "--amount", "100", "--reference", reference, "--out", out)
    assert cli("trade", "offer", *words, *more).status == 0


def test_from_offer_to_refund_with_each_exit_status(cli, clients):
    offer(cli)
    assert "this is an offer" in cli("trade", "show", "offer.json").out
    accept = ("trade", "accept", "offer.json", "--as", "bob", "--out", "trade.json", "--json")
    trade = cli(*accept).json
    assert cli(*accept).json == trade
    refund = ("refund", "trade.json", "60", "--as", "alice")
    assert cli(*refund, "--dry-run").out.startswith("REFUND_APPROVED")
    assert cli(*refund).status == 2
    first = cli(*refund, "-k", "a", "--json")
    assert (first.status, first.json["verdict"]) == (0, "REFUND_APPROVED")
    second = cli("refund", trade["id"], "10", "--as", "alice", "-k", "b", "--json")
    assert (second.status, second.json["verdict"]) == (1, "DUPLICATE_REFUND")
    explained = cli("explain", second.json["id"])
    assert explained.status == 0
    assert f"cause, before  {first.json['id']}  alice -> bob 60 credit" in explained.out
    assert cli("trade", "show", "trade.json", "--json").json["remaining"] == "40"
    assert "order-7" in cli("trade", "list", "bob").out
    assert cli("events", "--agent", "bob", "--kind", "refund").out.count("refund by alice") == 2


def test_a_trade_kept_off_the_ledger_needs_its_file(cli, clients):
    offer(cli)
    accept = ("trade", "accept", "offer.json", "--as", "bob", "--no-record")
    assert "--out" in cli(*accept).err
    assert "exists already" in cli(*accept, "--out", "offer.json").err
    assert cli(*accept, "--out", "trade.toml").status == 0
    assert cli("trade", "list", "bob", "--json").json == []
    assert "at height" in cli("trade", "record", "trade.toml", "--as", "alice").out


def test_a_refused_trade_exits_1_and_its_json_is_the_receipt(cli, clients):
    offer(cli)
    offer(cli, "--note", "again", out="again.json")
    assert cli("trade", "accept", "offer.json", "--as", "bob").status == 0
    again = cli("trade", "accept", "again.json", "--as", "bob", "--json")
    assert (again.status, again.json["verdict"]) == (1, "DUPLICATE_REFERENCE")


def test_a_held_refund_exits_3_and_shows_in_the_graph(cli, clients):
    alice, bob, carol = clients
    alice.refund(make_trade(bob, alice), "70", idempotency_key="a")
    held = cli("refund", make_trade(carol, bob).id, "70", "--as", "bob", "-k", "b")
    assert held.status == 3
    assert "still held" in held.out
    lines = [line.split() for line in cli("graph").out.splitlines()]
    assert [line[:5] for line in lines[1:3]] == [
        ["alice", "bob", "70", "credit", "approved"],
        ["bob", "carol", "70", "credit", "held"],
    ]
    assert lines[-1][:5] == ["70", "of", "100", "credit", "yes"]
    dot = cli("graph", "--format", "dot", "--agent", "carol").out
    assert f'"{bob.id}" -> "{carol.id}" [label="70 credit (held)", style=dashed];' in dot
    assert '[label="alice (halted)"' in dot
    cut = cli("graph", "--json", "--limit", "1")
    assert (len(cut.json["edges"]), cut.json["truncated"]) == (1, True)
    assert "halted by 1 open case" in cli("explain", "alice").out


def test_terminal_escapes_in_a_reference_stay_text(cli, clients):
    alice, bob, _ = clients
    trade = make_trade(bob, alice, reference="\x1b[2Jx\u202e", note="[bold]\r\n\x07")
    for words in (("trade", "show", trade.id), ("trade", "list", "bob"), ("explain", trade.id)):
        out = cli(*words).out
        assert r"\x1b[2Jx\u202e" in out
        assert out.replace("\n", "").isprintable()


def test_without_a_quorum_the_commands_say_what_is_missing(cli, start_solo):
    node = ("--node", start_solo(absent=3).url)
    missing = "1 of 4 validators reachable, 3 needed"
    assert cli("status", *node).out.startswith(f"not ready: {missing}")
    cli("key", "new", "alice")
    pending = cli("refund", "ab" * 32, "1", "--as", "alice", "-k", "a", "--timeout", "0", "--json", *node)
    assert (pending.status, pending.json["status"], pending.json["waits_for"]) == (3, "pending", missing)
    explained = cli("explain", pending.json["id"], *node)
    assert explained.status == 3
    assert missing in explained.out


def test_bad_input_is_one_line_that_names_the_cause(cli, clients, solo):
    refund = ("--as", "alice", "-k", "a")
    cases = {
        ("refund", "ab" * 32, "1.234", *refund): "2 decimals",
        ("refund", "ab" * 32, "1,5", *refund): "is not an amount",
        ("refund", "nowhere.json", "1", *refund): "neither a trade's id",
        ("refund", "ab" * 32, "1", "--as", "nobody", "-k", "a"): "no key is named nobody",
        ("refund", "ab" * 32, "1", *refund, "--timeout", "nan"): "timeout",
        ("explain", "ab" * 32): "knows no",
        ("explain", "../x"): "is not an id",
        ("explain", "hello"): "is not an id",
        ("status", "--node", "localhost:7401"): "is not a node's URL",
        ("trade", "offer", "--as", "alice", "--amount", "1", "--reference", "r"): "needs a payer",
        ("graph", "--format", "png"): "--format",
    }
    for words, cause in cases.items():
        ran = cli(*words)
        assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1), words
        assert cause in ran.err
    solo.stop()
    ran = cli("status")
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert f"no answer from {solo.url}" in ran.err
