"""The warning about clocks must come when one is wrong, and only then."""

import pytest

from refundnet_protocol.durations import MINUTE_MS
from tests.consensus.nets import Net


def warning(net, node):
    return net.replica(node).clock_warning(net.machines[node].wall_ms)


@pytest.mark.parametrize("idle_ms", [10_000, 2 * MINUTE_MS])
def test_old_blocks_fetched_after_a_wipe_raise_no_warning(idle_ms):
    net = Net(followers=1)
    net.work(3)
    net.clock.run_for(idle_ms)
    net.change([0, 1, 2, 4], through=0)
    net.clock.run_for(idle_ms)
    net.wipe(2)
    for _ in range(1000):
        net.clock.run_for(5)
        assert warning(net, 2) is None
    net.wait_ready()


@pytest.mark.parametrize(("skew_ms", "words"), [(MINUTE_MS, "ahead of"), (-MINUTE_MS, "behind")])
def test_a_wrong_clock_is_named_even_to_a_node_that_hears_it_through_another(skew_ms, words):
    net = Net(followers=1, edges=[(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3), (1, 4)], start=False)
    net.machines[0].skew_ms = skew_ms
    net.start()
    net.wait_ready()
    net.clock.run_for(10_000)
    for node in (1, 4):
        assert warning(net, node).startswith("validator-0's clock is") and words in warning(net, node)
