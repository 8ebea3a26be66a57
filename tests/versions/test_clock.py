"""The ledger's clock resumes after a false jump, and nobody can make it run fast."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refundnet_protocol.durations import DAY_MS, HOUR_MS
from refundnet_protocol.ledger.clock import LAG_MS, LEAD_MS
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.consensus.nets import POLICY, Net
from tests.ledger.world import World

START_MS = 1_800_000_000_000


def four(**policy):
    return World(validators=tuple("abcd"), **{"max_clock_gap": "1m", **policy})


def commit(world, times_ms):
    """The leader's parents are of these authors, with these timestamps."""
    median_ms = sorted(times_ms.values())[(len(times_ms) - 1) // 2]
    world.ledger.execute(world.ledger.height + 1, median_ms, bytes(32), 0, [], times_ms)
    world.store.apply(world.ledger.take_writes())
    return world.ledger.clock_ms


def agree(world, now_ms, authors=range(4)):
    return commit(world, dict.fromkeys(authors, now_ms))


@pytest.mark.parametrize(("version", "moved_ms"), [(1, 0), (2, 599_000)])
def test_the_clock_resumes_once_a_forward_jump_is_corrected(version, moved_ms):
    world = four(protocol_version=version)
    agree(world, START_MS)
    before = agree(world, START_MS + 365 * DAY_MS)
    for second in range(600):
        after = agree(world, START_MS + 1000 * second)
    assert after - before == moved_ms


def test_the_switch_frees_a_clock_that_froze_under_version_1():
    world = World(protocol_version=1, bound=100, max_clock_gap="1m", panel_timeout="10s")
    world.wait(365 * DAY_MS)
    world.wait(-365 * DAY_MS)
    world.edge("a", "b", 101)
    world.upgrade()
    assert world.halted("a") == ["a"]
    for _ in range(22):
        last = world.wait("1s").entries or None
        if not world.halted("a"):
            break
    assert world.halted("a") == [] and last[-1].timestamp_ms == world.timestamp_ms


@given(
    skews_ms=st.lists(st.sampled_from([0, 300, 9_000, 11_000, 70_000, DAY_MS]), min_size=3, max_size=3),
    moves=st.lists(st.tuples(st.sampled_from([0, 2**62]), st.integers(0, 3)), min_size=1, max_size=6),
    gap=st.sampled_from(["1m", "forever"]),
)
def test_a_liar_who_swings_the_median_between_skewed_clocks_moves_the_clock_at_its_true_rate(
    skews_ms, moves, gap
):
    world = four(max_clock_gap=gap)
    for second in range(200):
        lie_ms, left_out = moves[second % len(moves)]
        times_ms = {author: START_MS + 1000 * second + skew for author, skew in enumerate(skews_ms)}
        times_ms[3] = lie_ms or 1
        # A leader can leave an author out of its parents, but the next commits still take in its blocks.
        if second % 10:
            del times_ms[left_out]
        clock_ms = commit(world, times_ms)
        if second == 10:
            settled_ms = clock_ms
    assert 189_000 - LAG_MS <= clock_ms - settled_ms <= 189_000 + LEAD_MS + 10_000


def test_a_liar_who_holds_the_median_between_skewed_clocks_cannot_stop_the_clock():
    world = four()
    before = agree(world, START_MS)
    for second in range(200):
        now_ms = START_MS + 1000 * second
        after = commit(world, {0: now_ms - 300_000, 1: now_ms + 300_000, 3: START_MS})
    assert 199_000 - LEAD_MS <= after - before <= 199_000 + LEAD_MS


def test_an_outage_counts_once_however_late_each_validator_returns():
    world = four()
    before = agree(world, START_MS)
    agree(world, START_MS + DAY_MS, range(3))
    after = agree(world, START_MS + DAY_MS + 1000, range(1, 4))
    assert after - before == 61_000


def test_the_clock_waits_little_for_validators_who_lost_track_of_time():
    world = four()
    for minute in range(60):
        agree(world, START_MS + 60_000 * minute, range(3) if minute else range(4))
    world.restart()
    # The fourth comes back with its clock an hour behind, and of the others only one goes on being honest.
    now_ms, before = START_MS + 3_540_000, world.ledger.clock_ms
    for second in range(1, 181):
        after = commit(
            world, {0: now_ms + 1000 * second, 1: now_ms + 1000 * second, 3: START_MS + 1000 * second}
        )
    assert after - before >= 180_000 - LAG_MS - 1000


def test_entries_are_dated_from_the_switch_on():
    world = World(protocol_version=1, bound=100)
    old, vote = world.edge("a", "b", 1), world.upgrade()
    assert old.timestamp_ms is vote.timestamp_ms is None
    world.wait("1d")
    trade = world.trade("d", "c", 101)
    entries = world.commit(world.sign("c", Refund(trade, 101))).entries
    assert [each.timestamp_ms for each in entries] == [world.timestamp_ms] * 2


@pytest.mark.parametrize("validators", [1, 2, 4])
def test_an_outage_counts_for_as_long_as_the_policy_says(validators):
    net = Net(validators, policy=POLICY._replace(max_clock_gap_ms=HOUR_MS))
    net.work(3, node=0)
    before_ms = net.replica(0).ledger.clock_ms
    for machine in net.machines:
        machine.crash()
    net.clock.run_until(lambda: False, 2 * HOUR_MS)
    net.start()
    net.wait_ready()
    net.clock.run_until(lambda: False, 5000)
    assert HOUR_MS <= net.replica(0).ledger.clock_ms - before_ms < HOUR_MS + LAG_MS
