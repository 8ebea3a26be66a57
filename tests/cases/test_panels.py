import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.cases.actions import AddEvidence, Vote
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling, evidence_in, list_cases
from refundnet_protocol.ledger.log import history
from tests.escrow.stories import claimed, dispute, ending, funded, halt, open_escrow, refusal, vote
from tests.ledger.world import ARBITERS, agent, key_of, names

FILE = bytes(32)


def disputed(**policy):
    world = funded(**policy)
    trade = open_escrow(world, bond=20)
    case = dispute(world, "buyer", trade)
    return world, trade, case, names(world.case(case).panel)


def ids(arbiters):
    return [key_of(name).id for name in arbiters]


def test_panel_leaves_out_parties_depositors_and_the_halted():
    world = funded(bound=1000, arbiters=ids(["buyer", "seller", "a", "b", *ARBITERS[:3]]))
    trade = open_escrow(world, mode="group", deposits={"a": 1})
    halt(world, "b")
    assert sorted(names(world.case(dispute(world, "buyer", trade)).panel)) == ARBITERS[:3]


def test_draws_reach_every_arbiter():
    world = funded(open_cases_per_agent=20)
    panels = [world.case(dispute(world, "a", world.trade("a", "b", 1))).panel for _ in range(20)]
    assert {name for panel in panels for name in names(panel)} == set(ARBITERS)


def test_only_a_majority_for_the_same_ruling_decides():
    world, _, case, (first, second, third) = disputed()
    assert world.do(first, vote(world, case, Decision.AWARD, award=60)).verdict == "VOTE_RECORDED"
    assert world.do(second, vote(world, case, Decision.AWARD, award=61)).verdict == "VOTE_RECORDED"
    assert world.do(third, vote(world, case, Decision.AWARD, award=60)).verdict == "CASE_DECIDED"
    assert ending(world, case).awarded == 60


def test_vote_from_outside_a_second_vote_and_a_late_vote_move_nothing():
    world, _, case, panel = disputed()
    award = vote(world, case, Decision.AWARD, award=10)
    for outsider in ("buyer", min(set(ARBITERS) - set(panel))):
        assert refusal(world, outsider, award) == "NOT_ON_PANEL not_on_panel"
    world.do(panel[0], award)
    for again in (award, vote(world, case, Decision.REJECT)):
        assert refusal(world, panel[0], again) == "ALREADY_VOTED already_voted"
    world.do(panel[1], award)
    assert refusal(world, panel[2], award) == "CASE_CLOSED closed"
    assert refusal(world, panel[2], award._replace(case=FILE)) == "UNKNOWN_CASE unknown_case"


def test_ruling_that_reaches_outside_its_case_moves_nothing_and_spends_no_vote():
    world, _, case, panel = disputed()
    elsewhere = world.edge("a", "b", 5).sequence
    for cause, ruling in {
        "award_above_trade": Ruling(Decision.AWARD, 101),
        "not_under_review": Ruling(Decision.REJECT, excuse=(elsewhere,)),
        "slash_above_bond": Ruling(Decision.REJECT, slash=21),
        "no_flag": Ruling(Decision.REJECT, clear_flag=True),
        "wrong_decision": Ruling(Decision.RELEASE),
    }.items():
        assert refusal(world, panel[0], Vote(case, 1, ruling)) == f"INVALID_RULING {cause}"
    assert world.rule(case, Decision.REJECT).verdict == "CASE_DECIDED"


def test_ruling_cannot_end_an_escrow_that_is_not_there_or_not_paid_for():
    world = funded()
    finalize = Ruling(Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    auction = open_escrow(world, mode="auction", deposits={"c": 100})
    for party, trade, ruling, cause in (
        ("a", world.trade("a", "b", 9), finalize, "no_escrow_to_end"),
        ("b", open_escrow(world, mode="group", deposits={"b": 99}), finalize, "cannot_finalize"),
        ("c", auction, Ruling(Decision.AWARD, 1), "nobody_to_award"),
    ):
        case = world.case(dispute(world, party, trade))
        assert refusal(world, names(case.panel)[0], Vote(case.id, 1, ruling)) == f"INVALID_RULING {cause}"


@pytest.mark.parametrize(
    "ruling",
    [
        Ruling(Decision.AWARD, 0),
        Ruling(Decision.REJECT, 1),
        Ruling(Decision.REJECT, excuse=(2, 1)),
        Ruling(Decision.REJECT, excuse=(1, 1)),
        Ruling(Decision.RELEASE, excuse=(1,)),
        Ruling(Decision.AWARD, 1, end_escrow=EscrowEnd.CANCEL),
        Ruling(Decision.REJECT, answer="because"),
    ],
)
def test_second_spelling_of_a_ruling_cannot_be_signed(ruling):
    with pytest.raises(Malformed):
        funded().sign("arbiter0", Vote(FILE, 1, ruling))


@pytest.mark.parametrize("arbiters", [3, 6])
def test_replaced_panel_rules_late_and_exactly_one_ruling_takes_effect(arbiters):
    world, trade, case, old = disputed(arbiters=ids(ARBITERS[:arbiters]))
    late = vote(world, case, Decision.AWARD, award=90)
    world.do(old[0], late)
    world.wait("3d")
    new = names(world.case(case).panel)
    assert len({*old, *new}) == arbiters
    for arbiter in old[1:]:
        assert refusal(world, arbiter, late) == "PANEL_REPLACED old_panel"
    waiting = [name for name in ARBITERS if list_cases(world.state, agent(name), only_open=True, limit=1)]
    assert waiting == sorted(new)
    # The vote that was cast in time went with its panel.
    assert world.do(new[2], vote(world, case, Decision.AWARD, award=90)).verdict == "VOTE_RECORDED"
    world.rule(case, Decision.AWARD, award=10)
    assert [entry.kind for entry in history(world.state, case, limit=99)].count("case_ended") == 1
    world.wait("10d")
    assert claimed(world, "buyer", trade) == 100 and ending(world, case).awarded == 10


def test_with_too_few_arbiters_nobody_rules_and_the_halt_still_ends():
    world = funded(bound=1000, arbiters=ids(["a", *ARBITERS[:2]]))
    case = halt(world, "a")
    assert world.case(case).panel == ()
    assert refusal(world, ARBITERS[0], vote(world, case, Decision.RELEASE)) == "NOT_ON_PANEL not_on_panel"
    world.wait("3d")
    assert world.halted("a") == ["a"]
    world.wait("3d")
    assert (world.case(case).state, world.halted("a")) == ("VOIDED", [])


def test_second_draw_seats_an_arbiter_whose_halt_has_lifted():
    world = funded(bound=1000, arbiters=ids(ARBITERS[:3]))
    halt(world, ARBITERS[0])
    world.wait("4d")
    case = dispute(world, "a", world.trade("a", "b", 5))
    assert world.case(case).panel == ()
    world.wait("2d")
    world.wait("1d")
    assert world.rule(case, Decision.REJECT).verdict == "CASE_DECIDED"


def test_arbiter_struck_from_the_policy_counts_no_more():
    world, _, case, (first, second, third) = disputed()
    award = vote(world, case, Decision.AWARD, award=100)
    world.do(first, award)
    kept = [name for name in ARBITERS if name not in (first, second)]
    world.change(arbiters=ids(kept), panel_size=1, panel_timeout="1s")
    assert refusal(world, second, award) == "NOT_ON_PANEL unseated"
    assert world.do(third, award).verdict == "VOTE_RECORDED"
    world.wait("2d")
    assert world.case(case).panel_number == 1
    world.wait("1d")
    assert world.rule(case, Decision.REJECT).verdict == "CASE_DECIDED"


def test_evidence_is_for_parties_and_has_a_limit_for_each():
    world = funded(bound=1000, evidence_per_party=2)
    case = halt(world, "a")
    for note in ("one", "two"):
        assert world.do("a", AddEvidence(case, FILE, note)).verdict == "EVIDENCE_ADDED"
    assert refusal(world, "a", AddEvidence(case, FILE, "three")) == "LIMIT_REACHED case_evidence"
    assert refusal(world, "b", AddEvidence(case, FILE)) == "NOT_A_PARTY stranger_to_case"
    world.do("customer of a", AddEvidence(case, FILE, "mine"))
    assert [item.note for item in evidence_in(world.state, case, limit=9)] == ["one", "two", "mine"]
    with pytest.raises(Malformed, match="note"):
        world.sign("a", AddEvidence(case, FILE, "x" * 1025))


def test_second_draw_leaves_out_an_arbiter_that_has_since_countersigned_the_trade():
    world = funded(bound=100, arbiters=[key_of(name).id for name in ARBITERS[:4]])
    terms = {"reference": "sale", "paying_address": "0xb0b"}
    case = world.refund("seller", world.trade(None, "seller", 101, **terms), 101).detail.case
    (spare,) = set(ARBITERS[:4]) - set(names(world.case(case).panel))
    world.trade(spare, "seller", 101, **terms)
    world.wait("3d")
    assert (world.case(case).panel_number, spare in names(world.case(case).panel)) == (2, False)
