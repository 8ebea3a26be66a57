"""Ledger money that tokens back, on a bare ledger."""

import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import genesis_from_dict, genesis_to_dict
from refundnet_protocol.ledger import money, reserves
from refundnet_protocol.ledger.accounts.owning import AddKey
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.membership.admission import Admit
from refundnet_protocol.ledger.payments.creditor import Acknowledge, DisputePayout, SetPayoutAddress
from refundnet_protocol.ledger.reserves import IssueDeposit, Redeem
from refundnet_protocol.policy import policy_from_dict
from refundnet_testnet.checks import check
from refundnet_testnet.checks import reserves as checks
from refundnet_testnet.workload.reserves import STORIES
from refundnet_testnet.workload.solo import run_solo
from tests.ledger.world import World, agent, key_of
from tests.payments.stories import Story
from tests.payments.tokens import BACKING, USDC, address, proof


def backed(**policy):
    return World(assets={"usdc": USDC, "credit": {"decimals": 0, "bound": "100"}}, **policy)


@pytest.fixture
def world():
    return backed()


def deposit(world, amount=100, reference="0xaa", issuer="issuer"):
    return world.do(issuer, IssueDeposit("usdc", address("wallet"), amount, reference))


def prove(world, name="ann", **changes):
    return world.do(name, proof(world.state, "wallet", agent(name), **changes))


def redeem(world, amount, name="ann", pay_to=None):
    return world.do(name, Redeem("usdc", amount, pay_to or address("wallet")))


def held(world, name="ann"):
    return money.balance(world.state, agent(name), "usdc")


def test_a_deposit_before_its_proof_waits_and_is_taken_once(world):
    assert deposit(world).cause == "awaits_proof"
    assert (money.supply(world.state, "usdc"), reserves.totals(world.state, "usdc").waiting) == (100, 100)
    assert prove(world).detail.amount == 100
    assert prove(world).detail.amount == 0
    assert deposit(world, 5, "0xbb").detail.receiver == agent("ann")
    assert (held(world), reserves.totals(world.state, "usdc").waiting) == (105, 0)


def test_a_deposit_is_issued_once_whoever_the_issuer_is_and_nothing_else_is(world):
    prove(world)
    assert deposit(world, issuer="ann").cause == "not_the_issuer"
    first = deposit(world)
    assert world.do("issuer", money.Issue("usdc", agent("ann"), 1)).cause == "needs_a_deposit"
    world.change(assets={"usdc": {"issuer": key_of("heir").id}})
    assert deposit(world, 7, " 0xAA", issuer="heir").detail.caused_by == (first.sequence,)
    assert held(world) == 100


def test_a_proof_is_good_for_one_agent_network_asset_reserve_and_turn(world):
    deposit(world)
    tokens = world.state.policy.backing("usdc")
    for other in (
        {"agent": agent("thief")},
        {"network": bytes(32)},
        {"asset": "credit"},
        {"backing": tokens._replace(network="eip155:2")},
        {"backing": tokens._replace(reserve=address("other"))},
        {"number": 2},
    ):
        assert prove(world, **other).cause == "false_proof"
    own = proof(world.state, "thief's wallet", agent("thief"), address=address("wallet"))
    assert world.do("thief", own._replace(address=address("wallet"))).cause == "false_proof"
    assert world.do("thief", proof(world.state, "wallet", agent("ann"))).cause == "false_proof"
    assert held(world, "thief") == held(world) == 0


def test_an_old_proof_cannot_take_an_address_back(world):
    old = proof(world.state, "wallet", agent("ann"))
    world.do("ann", old)
    assert prove(world, "bob").audience == (agent("ann"),)
    assert world.do("ann", old).cause == "false_proof"
    deposit(world)
    assert (held(world), held(world, "bob")) == (0, 100)


@pytest.mark.parametrize(
    "signature", [bytes(65), b"\xff" * 64 + b"\x1b", b"\x01" * 64 + b"\x02", b"\x05" * 64 + b"\x1c"]
)
def test_bytes_that_are_no_signature_prove_nothing(world, signature):
    assert world.do("ann", reserves.ProveAddress("usdc", address("wallet"), signature)).cause == "false_proof"


def test_a_redemption_burns_the_money_and_is_a_payout_from_the_issuer(world):
    prove(world), deposit(world)
    assert redeem(world, 101).cause == "balance_too_low"
    for pay_to in (
        BACKING["reserve"],
        BACKING["token"],
        "0x" + "0" * 40,
        address("wallet")[:-1].swapcase() + "0",
    ):
        assert redeem(world, 60, pay_to=pay_to).cause == "unpayable_address"
    story = Story(world, redeem(world, 60).detail.payout, "issuer", "issuer")
    assert (held(world), money.supply(world.state, "usdc"), story.owed) == (40, 40, {"payout": 60})
    assert story.is_listed_as_debt_of("issuer")
    assert world.do("ann", SetPayoutAddress(story.id, "nowhere")).cause == "unpayable_address"
    assert world.do("ann", SetPayoutAddress(story.id, address("new"))).cause == "address"
    assert story.pay().detail.pay_to == address("new")
    assert world.do("ann", DisputePayout(story.id)).cause == "issuer_is_trusted"
    world.wait("8d")
    assert story.state == "CLOSED"


def test_a_halted_agent_cannot_redeem_and_nobody_can_redeem_dust(world):
    prove(world), deposit(world)
    world.change(assets={"usdc": {"backing": {**BACKING, "min_redemption": "10"}}})
    assert redeem(world, 9).cause == "below_min_redemption"
    assert world.edge("ann", "bob", 101).verdict == "HELD_FOR_ARBITRATION"
    assert redeem(world, 10).verdict == "SUBGRAPH_HALTED"
    assert held(world) == 100


def test_an_agent_with_no_sponsor_that_redeems_all_it_has_can_still_act_on_the_payout():
    club = {"club": {"sponsor": key_of("sponsor").id, "bounds": {"credit": "9"}}}
    world = backed(admission="sponsored", named_subgraphs=club)
    world.do("sponsor", Admit(agent("ann")))
    prove(world), deposit(world)
    world.do("ann", money.Give("usdc", agent("bob"), 5))
    assert world.do("bob", Acknowledge(redeem(world, 5, "bob").subject)).cause == "acknowledged"


def test_no_vote_puts_tokens_behind_money_that_had_none_or_takes_them_away():
    assets = {"credit": {"decimals": 0}, "usdc": {"decimals": 0}}
    world = World(protocol_version=1, balances={"ann": 5}, assets=assets)
    world.upgrade()
    assert world.change(assets={"credit": USDC}).verdict == "INVALID_CHANGE"
    assert World().change(assets={"credit": USDC}).verdict == "INVALID_CHANGE"
    assert world.change(assets={"usdc": USDC}).verdict == "CHANGE_ENACTED"
    moved = {"usdc": {"backing": {**BACKING, "reserve": address("other")}}}
    assert world.change(assets=moved).verdict == "INVALID_CHANGE"


def test_a_backed_asset_has_no_genesis_balance(world):
    document = genesis_to_dict(world.genesis)
    assert genesis_from_dict(document) == world.genesis
    with pytest.raises(Malformed, match="backed by tokens"):
        genesis_from_dict(
            {**document, "balances": [{"agent": key_of("ann").id, "asset": "usdc", "amount": "1"}]}
        )


@pytest.mark.parametrize(
    ("assets", "cause"),
    [
        ({"usdc": {"decimals": 6, "backing": BACKING}}, "needs an issuer"),
        ({"usdc": USDC, "twin": USDC}, "same tokens"),
        ({"usdc": {**USDC, "backing": {**BACKING, "network": "base"}}}, "backing.network: must be"),
        ({"usdc": {**USDC, "backing": {**BACKING, "token": 0x70}}}, "backing.token: must be text"),
        ({"usdc": {**USDC, "backing": {**BACKING, "reserve": "0x" + "aB" * 20}}}, "checksum"),
    ],
)
def test_a_wrong_backing_is_refused_by_name(assets, cause):
    with pytest.raises(Malformed, match=cause):
        policy_from_dict({"assets": assets})


def test_the_story_reaches_each_outcome_and_breaks_no_invariant():
    history = run_solo(1, 8000, STORIES)
    assert check(history) == []
    causes = {receipt.cause for receipt in history.receipts()}
    assert causes >= {"deposit", "awaits_proof", "deposit_issued", "false_proof", "proved", "redeemed"}


@pytest.mark.parametrize(
    ("checker", "where", "name", "broken"),
    [
        ("supply_is_issued_less_redeemed", money, "change_supply", lambda *_: None),
        (
            "deposits_are_their_senders",
            reserves,
            "signer_of",
            lambda text, _: text.split("Address: ")[1][:42],
        ),
        ("deposits_are_their_senders", money, "why_not_issue", lambda *_: None),
    ],
)
def test_a_checker_catches_a_broken_rule(monkeypatch, checker, where, name, broken):
    monkeypatch.setattr(where, name, broken)
    assert list(checks.CHECKERS[checker](run_solo(1, 4000, STORIES)))


def test_a_worker_never_says_where_money_is_paid(world):
    prove(world), deposit(world)
    trade = world.trade("ann", "shop", 9)
    world.refund("shop", trade, 9)
    assert world.do("ann", AddKey(agent("worker"), ("claim",), (), 1000)).reason.accepted
    for action in (
        Claim(trade, "elsewhere"),
        Redeem("usdc", 1, address("elsewhere")),
        proof(world.state, "other", agent("ann")),
    ):
        assert world.do("worker", action, account="ann").verdict == "NOT_AUTHORIZED"
    payout = world.do("worker", Claim(trade), account="ann").detail.payout
    assert (
        world.do("worker", SetPayoutAddress(payout, "elsewhere"), account="ann").verdict == "NOT_AUTHORIZED"
    )
