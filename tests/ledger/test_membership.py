import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Validator
from refundnet_protocol.ledger.envelope import Keyed
from refundnet_protocol.ledger.escrow.actions import Deposit
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss
from refundnet_protocol.ledger.membership.changes import VoteForChange, check_change, proposals
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.policy import Asset, NamedBound, NamedSubgraph, policy_from_dict
from tests.escrow.stories import open_escrow
from tests.ledger.world import World, agent, key_of, names, seats

FOUR = ("v0", "v1", "v2", "v3")
REPLACED = Change(0, seats(("v0", "v1", "v2", "v4")), None)


def sponsors(**bounds):
    return {name: {"sponsor": key_of(name).id, "bounds": {"credit": bound}} for name, bound in bounds.items()}


def sponsored(*agents, **policy):
    world = World(admission="sponsored", named_subgraphs=sponsors(acme="100", bolt="1000"), **policy)
    for name in agents:
        assert world.do("acme", Admit(agent(name))).verdict == "ADMITTED"
    return world


@pytest.mark.parametrize(("size", "needed"), [(1, 1), (4, 3), (5, 4), (6, 5), (7, 5)])
def test_a_change_needs_a_quorum(size, needed):
    validators = [f"v{number}" for number in range(size)]
    world = World(validators=validators)
    change = Change(0, seats(["new"]), None)
    verdicts = [world.do(name, VoteForChange(change)).verdict for name in validators[:needed]]
    assert verdicts == ["VOTE_RECORDED"] * (needed - 1) + ["CHANGE_ENACTED"]


def test_new_validators_end_the_dag_with_a_notice_and_survive_a_restart():
    world = World(validators=FOUR)
    execution = world.commit(*(world.sign(name, VoteForChange(REPLACED)) for name in FOUR))
    assert [entry.verdict for entry in execution.entries[2:4]] == ["CHANGE_ENACTED", "STALE_CHANGE"]
    assert execution.next_validators == REPLACED.validators
    assert execution.entries[-1].kind == "validators_changed"
    assert execution.entries[-1].detail == (1, REPLACED.validators)
    world.restart()
    assert (world.state.dag, world.state.validators) == (1, REPLACED.validators)
    assert world.commit().next_validators is None
    assert world.do("v3", VoteForChange(None)).cause == "not_a_validator"


def test_one_validator_cannot_vote_three_times_and_strangers_cannot_vote():
    world = World(validators=FOUR)
    assert [world.do("v0", VoteForChange(REPLACED)).detail.vote_count for _ in range(3)] == [1, 1, 1]
    assert world.do("arbiter0", VoteForChange(REPLACED)).verdict == "NOT_AUTHORIZED"
    assert [names(each.voters) for each in proposals(world.state)] == [["v0"]]


def test_a_withdrawn_or_moved_vote_counts_no_more():
    world = World(validators=FOUR)
    world.do("v0", VoteForChange(REPLACED))
    world.do("v1", VoteForChange(REPLACED))
    world.do("v0", VoteForChange(None))
    world.do("v1", VoteForChange(Change(0, seats(["v1"]), None)))
    assert world.do("v2", VoteForChange(REPLACED)).detail.vote_count == 1


def test_votes_do_not_outlive_their_charter():
    world = World(validators=FOUR)
    world.do("v3", VoteForChange(REPLACED))
    assert world.change(panel_size=1).verdict == "CHANGE_ENACTED"
    assert (proposals(world.state), world.state.dag) == ([], 0)
    assert world.do("v0", VoteForChange(REPLACED)).verdict == "STALE_CHANGE"


def test_a_dry_run_of_the_deciding_vote_enacts_nothing():
    world = World()
    [receipt] = world.ledger.dry_run(agent("validator"), [Keyed("k", VoteForChange(REPLACED))])
    assert receipt.verdict == "CHANGE_ENACTED"
    assert world.commit().next_validators is None


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({}, "policy already"),
        ({"operation_epochs": 31}, "operation_epochs"),
        ({"epoch_length_ms": 20_000}, "epoch_length"),
        ({"assets": (Asset("other", 0),)}, "assets.credit"),
        ({"assets": (Asset("credit", 2),)}, "assets.credit"),
        ({"assets": (Asset("credit", 0), Asset("credit", 0))}, "twice"),
        ({"panel_timeout_ms": 0}, "panel_timeout"),
    ],
)
def test_a_policy_that_would_break_a_promise_is_refused(fields, problem):
    world = World()
    change = Change(0, None, world.state.policy._replace(**fields))
    with pytest.raises(Malformed, match=problem):
        check_change(change, world.state.charter)
    assert world.do("validator", VoteForChange(change)).verdict == "INVALID_CHANGE"


@pytest.mark.parametrize(
    "validators",
    [
        None,
        seats(["validator"]),
        seats(["a", "a"]),
        (Validator("a", agent("a")), Validator("b", agent("a"))),
        (Validator("\x1b[2J", agent("a")),),
    ],
)
def test_a_set_of_validators_that_no_genesis_could_hold_is_refused(validators):
    assert World().do("validator", VoteForChange(Change(0, validators, None))).verdict == "INVALID_CHANGE"


def test_a_new_policy_governs_only_later_commits_and_reverses_nothing():
    world = World(bound=100)
    first, second = world.trade("B", "A", 40), world.trade("B", "A", 1)
    lower = policy_from_dict({"assets": {"credit": {"bound": "10"}}}, world.state.policy)
    refund = world.sign("A", Refund(first, 40))
    world.commit(world.sign("validator", VoteForChange(Change(0, None, lower))), refund)
    assert world.receipt(refund).verdict == "REFUND_APPROVED"
    assert world.halted("AB") == []
    assert world.refund("A", second, 1).verdict == "HELD_FOR_ARBITRATION"


def test_a_first_bound_counts_the_refunds_already_in_its_window():
    world = World()
    world.edge("A", "B", 90)
    world.change(assets={"credit": {"bound": "100"}})
    assert world.edge("A", "B", 11).verdict == "HELD_FOR_ARBITRATION"


@pytest.mark.parametrize("window", ["1h", "0"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_wider_window_revives_no_edge_since_that_could_make_a_cycle(window, restart):
    world = World(cycle_window=window)
    world.edge("A", "B", 1)
    world.wait("2h")
    world.change(cycle_window="forever")
    if restart:
        world.restart()
    assert world.edge("B", "A", 1).verdict == "REFUND_APPROVED"
    assert world.edge("A", "B", 1).verdict == "CYCLE_DETECTED"


def test_a_narrower_window_ages_edges_out_at_once():
    world = World()
    world.edge("A", "B", 1)
    world.wait("2h")
    world.change(cycle_window="1h")
    assert world.edge("B", "A", 1).verdict == "REFUND_APPROVED"


def test_new_arbiters_sit_on_later_panels():
    world = World(bound=10)
    world.change(arbiters=[key_of(name).id for name in "XYZ"])
    assert sorted(names(world.case(world.edge("A", "B", 11).detail.case).panel)) == list("XYZ")


def test_a_stranger_is_refused_until_a_sponsor_admits_it():
    world = sponsored("A")
    record = RecordTrade(world.signed_trade("B", "A", 10))
    assert not world.ledger.admits(agent("B"))
    assert world.do("B", record, key="k").cause == "signer_not_admitted"
    assert world.do("A", record).cause == "party_not_admitted"
    assert world.do("A", Admit(agent("B"))).cause == "not_a_sponsor"
    world.do("bolt", Admit(agent("B")))
    assert world.do("B", record, key="k").verdict == "TRADE_RECORDED"


@pytest.mark.parametrize("restart", [False, True])
def test_a_sponsors_agents_share_its_bound(restart):
    world = sponsored(*"ABCD")
    assert world.edge("A", "B", 70).verdict == "REFUND_APPROVED"
    if restart:
        world.restart()
    assert world.edge("C", "D", 31).verdict == "HELD_FOR_ARBITRATION"
    assert world.halted("ABCD") == ["A"]


def test_dismissing_an_agent_frees_none_of_the_bound_and_takes_nothing_from_it():
    world = sponsored(*"ABCD")
    trade = world.trade("B", "A", 70)
    for name in "AB":
        assert world.do("acme", Dismiss(agent(name))).verdict == "DISMISSED"
    assert world.do("A", RecordTrade(world.signed_trade("C", "A", 1))).verdict == "NOT_ADMITTED"
    assert world.refund("A", trade, 70).verdict == "REFUND_APPROVED"
    assert world.claim("B", trade).verdict == "CLAIMED"
    assert world.edge("C", "D", 31).verdict == "HELD_FOR_ARBITRATION"


def test_a_bidder_needs_a_sponsor_since_it_may_become_the_payer():
    world = sponsored("seller", balances={"bidder": 50})
    bid = Deposit(open_escrow(world, mode="auction"), 10)
    assert world.do("bidder", bid, key="k").cause == "party_not_admitted"
    world.do("acme", Admit(agent("bidder")))
    assert world.do("bidder", bid, key="k").verdict == "DEPOSITED"


def test_under_version_1_an_agent_moves_only_once_dismissed_and_takes_its_volume_along():
    world = World(admission="sponsored", named_subgraphs=sponsors(acme="100", bolt="100"), protocol_version=1)
    for name in "AB":
        world.do("acme", Admit(agent(name)))
    world.edge("A", "B", 70)
    assert world.do("bolt", Admit(agent("A"))).cause == "another_sponsor"
    assert world.do("bolt", Dismiss(agent("A"))).cause == "not_your_agent"
    world.do("acme", Dismiss(agent("A")))
    for _ in range(2):
        assert world.do("bolt", Admit(agent("A"))).verdict == "ADMITTED"
        assert world.state.graph.volumes["credit"].named_volumes == {"acme": 0, "bolt": 70}
        world.restart()


def test_closing_an_open_network_locks_nobody_out_of_a_claim():
    world = World()
    trade = world.trade("B", "A", 10)
    world.refund("A", trade, 10)
    world.change(admission="sponsored", named_subgraphs=sponsors(acme="100"))
    assert world.claim("B", trade).verdict == "CLAIMED"
    assert world.do("A", RecordTrade(world.signed_trade("B", "A", 1))).verdict == "NOT_ADMITTED"


def test_a_vote_that_no_reader_of_the_log_could_show_never_reaches_it():
    world = World()
    policy = world.state.policy._replace(named_subgraphs=(NamedSubgraph("n", (), (NamedBound("gold", 1),)),))
    with pytest.raises(Malformed, match="does not list"):
        world.sign("anybody", VoteForChange(Change(0, None, policy)))
