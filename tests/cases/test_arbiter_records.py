from refundnet_protocol.durations import DAY_MS, HOUR_MS
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.arbiters import ArbiterRecord, is_lately_silent, record_of
from refundnet_protocol.ledger.cases.records import Decision
from tests.escrow.stories import dispute, funded, vote
from tests.ledger.world import names


def new_case(world):
    return dispute(world, "a", world.trade("a", "b", 1))


def test_votes_match_whatever_their_reasons_and_each_is_counted_with_its_time():
    world = funded()
    case = new_case(world)
    panel = world.case(case).panel
    for arbiter, reason in zip(names(panel), ("It came.", "It was signed for."), strict=False):
        world.wait("1h")
        receipt = world.do(arbiter, vote(world, case, Decision.REJECT)._replace(reason=reason))
    assert receipt.verdict == "CASE_DECIDED"
    assert [ballot.reason for ballot in world.case(case).ballots] == ["It came.", "It was signed for."]
    assert [record_of(world.state, each) for each in panel] == [
        ArbiterRecord(drawn=1, votes=1, voting_ms=HOUR_MS, rulings=1),
        ArbiterRecord(drawn=1, votes=1, voting_ms=2 * HOUR_MS, rulings=1),
        ArbiterRecord(drawn=1),
    ]


def test_slow_majority_leaves_a_silence_and_a_settlement_leaves_none():
    world = funded()
    ruled, settled = new_case(world), new_case(world)
    world.wait("2d")
    for party in "ab":
        world.do(party, Settle(settled, 0))
    assert not any(is_lately_silent(world.state, each) for each in world.state.policy.arbiters)
    world.rule(ruled, Decision.REJECT)
    assert [is_lately_silent(world.state, each) for each in world.case(ruled).panel] == [False, False, True]


def test_draw_prefers_those_who_have_not_been_silent_and_shuts_nobody_out():
    world = funded(open_cases_per_agent=1000)
    case = new_case(world)
    silent = set(world.case(case).panel)
    world.wait("3d")
    seats = [each for _ in range(60) for each in world.case(new_case(world)).panel]
    # An even draw would give them 90 of the 180 seats.
    assert 0 < sum(each in silent for each in seats) < 60


def test_silence_ends_with_a_vote_or_with_time():
    world = funded()
    case, other = new_case(world), new_case(world)
    world.wait("2d")
    world.rule(case, Decision.REJECT)
    for party in "ab":
        world.do(party, Settle(other, 0))
    silent = world.case(case).panel[2]
    world.wait(30 * DAY_MS - 1)
    assert is_lately_silent(world.state, silent)
    world.wait(1)
    assert not is_lately_silent(world.state, silent)

    case = new_case(world)
    world.wait("3d")
    world.wait("3d")
    case = new_case(world)
    first, second, _ = world.case(case).panel
    world.do(names([first])[0], vote(world, case, Decision.REJECT))
    assert [is_lately_silent(world.state, each) for each in (first, second)] == [False, True]


def test_version_1_keeps_no_records():
    world = funded(protocol_version=1)
    case = new_case(world)
    world.wait("3d")
    world.rule(case, Decision.REJECT)
    assert not world.store.tables.get("ledger_arbiter_records")
