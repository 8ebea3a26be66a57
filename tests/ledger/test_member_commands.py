import tomllib

import pytest

from refundnet import ApiError, Key, Refused
from tests.fixtures import make_trade

SPONSORED = """
admission = "sponsored"
[named_subgraphs.acme]
sponsor = "{sponsor}"
bounds = {{ credit = "50.25" }}
"""


@pytest.fixture
def member(solo, cli, tmp_path, monkeypatch):
    solo.key.save(tmp_path / "node.key")
    monkeypatch.setenv("REFUNDNET_NODE", solo.url)
    return lambda *words: cli("member", *words)


def test_a_policy_passes_and_a_sponsor_admits_and_dismisses(solo, cli, member, tmp_path):
    acme, ann, bob = Key.generate(), solo.client(), solo.client()
    acme.save(tmp_path / "acme.key")
    (tmp_path / "policy.toml").write_text(SPONSORED.format(sponsor=acme.id))
    propose = ("propose", "--policy", "policy.toml", "--as", "./node.key", "-k", "close", "--json")
    first = member(*propose)
    assert (first.status, first.json["verdict"]) == (0, "CHANGE_ENACTED")
    assert first.json["action"]["change"]["policy"]["named_subgraphs"]["acme"]["bounds"] == {
        "credit": "50.25"
    }
    assert member(*propose).json == first.json
    assert tomllib.loads(member("policy").out)["admission"] == "sponsored"

    with pytest.raises(ApiError, match="sponsor"):
        make_trade(ann, bob)
    for agent in (ann, bob):
        assert member("admit", agent.id, "--as", "./acme.key", "-k", agent.id).status == 0
    assert member("admission", ann.id, "--json").json["subgraph"] == "acme"
    assert bob.refund(make_trade(ann, bob), "51", idempotency_key="k").verdict == "HELD_FOR_ARBITRATION"
    assert member("dismiss", ann.id, "--as", "./acme.key", "-k", "out").status == 0
    assert "no" in member("admission", ann.id).out.splitlines()[0]
    with pytest.raises(Refused, match="NOT_ADMITTED"):
        make_trade(ann, bob)


def test_a_key_used_for_one_proposal_does_not_make_another_look_passed(solo):
    validator = solo.client(solo.key)
    first = validator.propose_change(policy={"panel_size": 1}, idempotency_key="k")
    assert validator.vote_for_change(first.subject, idempotency_key="k") == first
    assert (
        validator.propose_change(policy={"panel_size": 5}, idempotency_key="k").verdict
        == "IDEMPOTENCY_CONFLICT"
    )


def test_the_printed_policy_can_be_edited_and_proposed_whole(solo, member, tmp_path):
    (tmp_path / "policy.toml").write_text(member("policy").out.replace('bound = "100"\n', ""))
    words = ("propose", "--policy", "policy.toml", "--as", "./node.key", "-k", "k")
    assert "this is the policy already" in member(*words).err
    assert member(*words, "--whole-policy").status == 0
    assert solo.client().network().assets[0].bound is None


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (("propose",), "say what is to change"),
        (("propose", "--remove", "nobody"), "no validator is named 'nobody'; they are node0"),
        (("propose", "--remove", "node0"), "1 to 100 validators"),
        (("propose", "--add", "again=./node.key"), "belongs to an earlier validator"),
        (("vote", "ab" * 32), "waits for votes"),
    ],
)
def test_a_bad_proposal_is_refused_before_it_is_signed(member, words, problem):
    ran = member(*words, "--as", "./node.key", "-k", "k")
    assert (ran.status, problem in ran.err) == (2, True), ran.err


def test_validators_read_a_proposal_vote_by_its_id_and_withdraw(testnet, cli, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", testnet.apis[0])
    keys = [("--as", node.home / "node.key") for node in testnet.nodes[:2]]
    eve = Key.generate().id
    words = ("--remove", "node3", "--add", f"eve={eve}", "--arbiter", eve, "-k", "eve", "--json")
    change = cli("member", "propose", *words, *keys[0]).json["subject"]
    assert cli("member", "vote", change, "-k", "eve", *keys[1]).status == 0
    listed = cli("member", "list").out
    for line in (
        f"change {change}",
        "2 of 3 votes",
        "- validator: node3",
        f"+ validator: eve {eve}",
        f"+ policy.arbiters: {eve}",
    ):
        assert line in listed
    for key in keys:
        assert cli("member", "withdraw", "-k", "no", *key).status == 0
    assert cli("member", "list", "--json").json["proposals"] == []


@pytest.mark.parametrize(("added", "removed", "is_warned"), [(8, 0, False), (9, 0, True), (9, 1, False)])
def test_a_proposal_that_makes_ten_validators_is_warned_of_collusion(member, added, removed, is_warned):
    seats = [f"--add=v{at}={Key.generate().id}" for at in range(added)]
    ran = member("propose", *seats, *["--remove=node0"] * removed, "--as", "./node.key", "-k", "k")
    assert (ran.status, "collude" in ran.err) == (0, is_warned), ran.err
