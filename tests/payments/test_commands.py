"""`refundnet gate` on files and on the ledger, `refundnet payout`, and `explain`."""

import json
from pathlib import Path

import pytest

from refundnet import judge_facts
from tests.fixtures import PATIENCE_S, make_trade

SAMPLE = Path(__file__).parents[2] / "examples" / "lost_reply.json"
LOST = json.loads(SAMPLE.read_text())
FAILED = {"source": "bank", "attempt": 1, "status": "failed"}
GRANTED = {**LOST, "observations": [FAILED], "retry": {"attempt": 1, "granted": True}}


def test_a_file_of_facts_is_judged_with_no_network(cli):
    ran = cli("gate", SAMPLE, "--json")
    assert (ran.status, ran.json["decision"], ran.json["rule"]) == (3, "RECONCILE", "outcome_unknown")
    assert list(ran.json["findings"].values()) == ["valid", "agreed", "unknown", "not_needed", "unknown"]
    assert "the rail's final word" in cli("gate", "ask", SAMPLE).out


@pytest.mark.parametrize(
    ("changes", "status", "shown"),
    [
        ({}, 0, "ALLOW"),
        ({"authority": None}, 3, "authority_unknown"),
        ({"authority": {**LOST["authority"], "expires_ms": 5}}, 3, "authority_unknown"),
        ({"observations": [FAILED, {**FAILED, "source": "wallet", "status": "paid"}]}, 3, "wallet says paid"),
        (
            {
                "observations": [{**FAILED, "status": "Paid"}],
                "deliveries": [{"source": "a", "status": "not_delivered"}],
            },
            1,
            "compensation 25.5",
        ),
    ],
)
def test_the_exit_status_follows_the_decision(cli, changes, status, shown):
    Path("facts.json").write_text(json.dumps({**GRANTED, **changes}))
    ran = cli("gate", "facts.json")
    assert ran.status == status
    assert shown in ran.out


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"observation": []}, "'observation'; did you mean observations"),
        ({"observations": [{**FAILED, "staus": "paid"}]}, r"observations\[1\].staus"),
        ({"observations": [{**FAILED, "status": "payed"}]}, r"observations\[1\].status"),
        ({"observations": [{**FAILED, "attempt": 2}]}, r"observations\[1\].attempt"),
        ({"observations": None}, "observations: must be a list"),
        ({"authority": {"spenders": ["wallet"], "expires_ms": None}}, "authority.revoked: is missing"),
        ({"retry": {"attempt": 1, "granted": "false"}}, "retry.granted"),
        ({"attempts": [{"spender": "wallet"}] * 17}, "attempts: has 17 items"),
        ({"amount": 25.5}, "amount"),
        ({"format": 2}, "format"),
    ],
)
def test_a_bad_field_is_an_error_that_names_it(changes, named):
    with pytest.raises(ValueError, match=named):
        judge_facts({**GRANTED, **changes})


@pytest.mark.parametrize("name", ["amount", "attempts", "observations"])
def test_leaving_out_the_past_is_not_a_first_attempt(cli, name):
    fresh = {**LOST, "attempts": [], "observations": []}
    assert judge_facts(fresh).decision == "ALLOW"
    del fresh[name]
    Path("facts.json").write_text(json.dumps(fresh))
    ran = cli("gate", "facts.json")
    assert (ran.status, ran.err) == (2, f"error: facts.json: {name}: is missing\n")


def test_a_purchase_from_the_command_line(cli, solo):
    cli("key", "new", "alice")
    node = ("--node", solo.url)

    def gate(*words):
        return cli("gate", *words, "--as", "alice", *node, "--timeout", PATIENCE_S)

    order = gate("declare", "order-7", "25", "--valid-for", "1h").out.strip()
    assert gate("open", order, "--amount", "26").status == 1
    assert [gate("open", order, "-k", "pay").status for _ in range(2)] == [0, 3]
    assert "HOLD" in gate("observe", order, 1, "failed").out
    assert gate("retry", order, 1).status == 2
    assert gate("retry", order, 1, "--grant").status == 0
    assert gate("open", order, "-k", "pay", "--json").json["attempt"]["number"] == 2
    gate("observe", order, 2, "paid", "--rail-reference", "tr_1")
    assert "COMPENSATE" in gate("fulfillment", order, "not_delivered").out
    assert "authority_ended" in gate("revoke", order).out
    assert "COMPENSATE" in gate("authorize", order).out
    assert cli("gate", order, *node).status == 1
    assert "order-7" in cli("gate", "list", "alice", *node).out

    receipt = gate("record", order, "--json").json
    Path("facts.json").write_text(json.dumps(receipt["detail"]["facts"]))
    assert cli("gate", "facts.json", "--json").json == cli("gate", order, *node, "--json").json
    for explained in (order, receipt["id"]):
        assert "compensation 25" in cli("explain", explained, *node).out


def test_a_payout_from_the_command_line(cli, solo):
    shop, buyer, node = solo.client(), solo.client(), ("--node", solo.url)
    buyer.key.save("buyer.key")
    trade = make_trade(buyer, shop)
    shop.refund(trade, "40", idempotency_key="r")
    payout = buyer.claim(trade, idempotency_key="c").detail["payout"]
    assert "40 credit" in cli("payout", "list", "buyer.key", *node).out
    assert [debt["payment"] for debt in cli("payout", "list", shop.id, *node, "--json").json["owes"]] == [
        payout
    ]
    assert payout in cli("explain", trade.id, *node).out
    assert "CASE_OPENED" in cli("payout", "dispute", payout, "--as", "buyer.key", "-k", "d", *node).out
    assert cli("payout", "acknowledge", payout, "--as", "buyer.key", *node).status == 0
    assert "owes nothing" in cli("payout", "list", "buyer.key", *node).out
