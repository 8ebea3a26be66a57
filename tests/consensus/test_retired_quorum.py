"""A node that holds the true handover, among peers that hold the retired validators' keys."""

import pytest

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.handovers import read_handovers
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.gossip import ancestry, serving
from refundnet_protocol.gossip.messages import FetchCommits, FetchRounds, Handovers, Summary
from refundnet_protocol.gossip.peers import Allowance
from refundnet_protocol.snapshots.download import Download
from refundnet_protocol.snapshots.manifest import read_snapshot
from refundnet_testnet.sim.disk import Disk
from refundnet_testnet.sim.retired_quorum import FORGER, Forger, forge_history, only_handovers
from tests.consensus.lone import OTHER, Lone, sent
from tests.consensus.nets import OFTEN, Net

ZEROS = (0,) * 4


def retired(height, **options):
    """All four validators hand over to node 4 at about this height. Node 5 is a follower."""
    net = Net(followers=2, **{"policy": OFTEN, "keep_ms": FOREVER_MS, **options})
    net.wait(lambda: net.status(0).height >= height, 1000 * height + 30_000)
    net.change([4], through=0)
    net.end = net.replica(4).parts.succession.ends[0]
    return net


@pytest.fixture(scope="module")
def true():
    return retired(20)


def offer(request, store):
    return serving.answer(store, request, Allowance())


@pytest.mark.parametrize("pruned", [True, False], ids=["snapshot", "commits and blocks"])
@pytest.mark.parametrize("beyond", [-10, 0, 10], ids=["shorter", "as long", "longer"])
def test_a_false_history_is_never_run_and_the_true_one_then_is(true, pruned, beyond):
    net, machine = true, true.machines[5]
    false = forge_history(net.genesis, net.end.height + beyond)
    net.partition([5], range(5))
    machine.keep_ms = 0
    net.restart(5, Disk(only_handovers(net.genesis, net.store(4))))
    forger = Forger(net.clock, net.genesis, false, machine)
    net.outputs.clear()
    for _ in range(3):
        forger.visit(pruned=pruned)
        net.clock.run_for(1500)
    forger.leave()
    assert net.status(5).height == 0 and "fetching_snapshot" not in net.events(5)
    if beyond >= 0:
        assert {peer for _, output in net.outputs for peer, _ in output.drops} == {FORGER}
    net.heal([5], range(5))
    net.wait_ready([5])
    net.decide(5)


def test_false_votes_of_retired_validators_do_not_stop_a_node(true):
    node = Lone(genesis=true.genesis, store=only_handovers(true.genesis, true.store(4)))
    node.hear(Summary(1, 1, 0, true.end.height, (0,), ()), peer=OTHER)
    commits = offer(FetchCommits(1), true.store(4))
    node.hear(commits._replace(commits=commits.commits[:3]), peer=OTHER)
    node.hear(offer(FetchRounds(0, ZEROS), true.store(4)), peer=OTHER)
    assert node.replica.ledger.height == 3
    node.hear(offer(FetchRounds(0, ZEROS), forge_history(true.genesis, 15)))
    assert node.replica.ledger.height == 3 and not archive.read_equivocations(node.store, 1)


def test_a_download_or_a_plan_begun_before_the_handover_came_is_given_up(true):
    false, handovers = forge_history(true.genesis, 10), Handovers(tuple(read_handovers(true.store(4))))
    node = Lone(genesis=true.genesis)
    node.hear(Summary(0, 0, 8, 10, ZEROS, ()))
    node.hear(read_snapshot(false))
    assert node.replica.restoring
    node.hear(handovers, peer=OTHER)
    assert not node.replica.restoring and Download.resume(node.store) is None

    node = Lone(genesis=true.genesis)
    (request,) = sent(node.hear(Summary(0, 0, 0, 10, ZEROS, ())), FetchCommits)
    node.hear(offer(request, false))
    assert node.parts.catch_up.active
    node.hear(handovers, peer=OTHER)
    node.hear(offer(FetchRounds(0, ZEROS), false))
    assert node.replica.ledger.height == 0


def test_a_true_snapshot_of_a_retired_dag_is_still_taken():
    net = retired(105, policy=OFTEN._replace(snapshot_heights=50), keep_ms=0)
    net.wipe(5)
    net.wait_ready([5])
    assert [output.restored for _, output in net.outputs if output.restored] == [100]
    net.assert_sound()


def test_a_retired_dag_longer_than_the_sample_is_proven_in_stages(monkeypatch):
    monkeypatch.setattr(ancestry, "_SAMPLE", 3)
    monkeypatch.setattr(serving, "MAX_FRAME_COMMITS", 5)
    net = retired(70)
    net.wipe(5)
    net.wait_ready([5])
    net.assert_sound()
