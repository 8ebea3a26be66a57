from itertools import islice

import pytest

from refundnet_testnet.chaos.schedule import Episode, Fault, Kind, draw_episodes, with_switch

FORGETTING = (Kind.WIPE, Kind.DAMAGE, Kind.RUIN)


def episodes(seed, validators, how_many=200):
    return list(islice(draw_episodes(seed, validators), how_many))


def test_a_seed_gives_one_schedule():
    assert episodes(1, 4) == episodes(1, 4) != episodes(2, 4)


def test_one_pass_has_every_fault_with_and_without_a_quorum():
    first_pass = episodes(5, 4, 17)
    assert {fault.kind for episode in first_pass for fault in episode.faults} == set(Kind) - {Kind.SWITCH}
    assert {episode.leaves_quorum(4) for episode in first_pass} == {True, False}


@pytest.mark.parametrize("validators", range(1, 11))
def test_fewer_than_a_third_lose_their_logs_at_once(validators):
    for episode in episodes(0, validators):
        wiped = [seat for fault in episode.faults if fault.kind in FORGETTING for seat in fault.seats]
        assert 3 * len(wiped) < validators


@pytest.mark.parametrize("seed", range(20))
def test_a_switch_joins_one_early_episode_that_has_no_other_vote(seed):
    plain = episodes(seed, 4, 20)
    ((before, after),) = [
        pair for pair in zip(plain, with_switch(plain, seed), strict=True) if pair[0] != pair[1]
    ]
    assert after.faults == (Fault(Kind.SWITCH, ()), *before.faults) and before in plain[:4]
    assert Kind.REPLACE not in {fault.kind for fault in after.faults}


def test_faults_that_each_leave_a_quorum_may_end_it_together():
    cut_off = Fault(Kind.PARTITION, (0,))
    assert Episode((cut_off, Fault(Kind.KILL, (0,)), Fault(Kind.SLOW, (1, 2), 30))).leaves_quorum(4)
    assert not Episode((cut_off, Fault(Kind.KILL, (1,)))).leaves_quorum(4)
