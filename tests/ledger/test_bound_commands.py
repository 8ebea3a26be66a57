"""The way up to a higher bound, through the commands and a real node."""

import shlex

import pytest

from tests.manual import blocks


@pytest.fixture
def market(start_solo, cli, monkeypatch):
    """A node on which acme is a sponsor, with commands that trust only its genesis."""
    ids = {name: cli("key", "new", name, "--json").json["id"] for name in ("acme", "alice", "bob")}
    acme = {"sponsor": ids["acme"], "bounds": {"credit": "5000"}}
    node = start_solo(bound="100", policy={"admission": "sponsored", "named_subgraphs": {"acme": acme}})
    monkeypatch.setenv("REFUNDNET_NODE", node.url)
    monkeypatch.setenv("REFUNDNET_GENESIS", str(node.genesis_file))
    return lambda line: cli(*shlex.split(line))


def test_the_manuals_example_runs(market):
    (example,) = [block for block in blocks("membership.md") if "ask-bound" in block]
    printed = ""
    for line in example.splitlines():
        ran = market(line.removeprefix("refundnet "))
        assert ran.status == 0, (line, ran.err)
        printed += ran.out
    assert "a product recall" in printed and "0 of 1500" in printed


def test_a_refused_refund_passes_under_the_same_key_once_its_bound_is_granted(market):
    for name in ("alice", "bob"):
        market(f"member admit {name} --as acme -k {name}")
    market("trade offer --as alice --payer bob --amount 150.25 --reference order --out offer.json")
    market("trade accept offer.json --as bob --out trade.json")
    refund = "refund trade.json 150.25 --no-hold --as alice -k item --json"
    refused = market(refund)
    assert (refused.status, refused.json["detail"]["own_bound_needed"]) == (1, "150.25")
    assert market("member bound alice 150.251 --as acme").status == 2
    assert market("member bound alice 150.25 --as bob").status == 1
    assert market("member bound alice 150.25 --as acme").status == 0
    assert market(refund).json["verdict"] == "REFUND_APPROVED"
    assert "bound_nearly_used" in market("events --agent alice").out
    market("member leave --as alice")
    (credit,) = market("member bounds alice --json").json["assets"]
    assert (credit["bound"], credit["used"], credit["source"]) == ("100", "150.25", None)
    assert market("member admit alice --as acme -k again --json").json["cause"] == "needs_consent"
