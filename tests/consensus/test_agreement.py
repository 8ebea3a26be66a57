from itertools import pairwise

import pytest

from refundnet_protocol.gossip import pool
from refundnet_protocol.gossip.messages import Blocks, FetchBlocks, Operations, decode_message
from refundnet_protocol.seams import Seams
from refundnet_testnet.sim.machine import Conduct
from tests.consensus.nets import POLICY, Net, make_operation


class Censor(Conduct):
    def heeds(self, frame):
        return not isinstance(decode_message(frame), Operations)


@pytest.mark.parametrize("validators", [1, 2, 4, 5, 7])
def test_an_operation_through_any_node_has_one_carrier_and_is_judged_everywhere(validators):
    net = Net(validators, followers=1)
    for node in net.running:
        operation = net.decide(node)
        first, *echoes = [block for block in net.blocks(0) if operation in block.operations]
        assert len(echoes) <= 1 and all(block.round == first.round for block in echoes)
    net.assert_sound()


def rounds_to_judge(net, node, count, actions=1):
    """From an idle network, whose next leader is another node. Also gives how many blocks carry the first."""
    net.clock.run_for(1500)
    committee = net.replica(node).parts.committee
    net.wait(lambda: committee.leader(net.status(node).round + 1) != node)
    net.clock.run_for(100)
    operations = [make_operation(net.genesis, actions=actions) for _ in range(count)]
    before = net.status(node).height
    net.machines[node].submit(operations)
    net.wait(lambda: net.judged(operations[0], [node]))
    height = net.replica(node).ledger.judged(operations[0].id).height
    return height - before, len(net.carriers(node, operations[0]))


def test_an_idle_leader_saves_a_light_load_one_round_and_copies_no_heavier_one():
    net = Net(latency_ms=(4, 4))
    rounds, carriers = rounds_to_judge(net, 0, 1)
    assert carriers == 2
    assert rounds_to_judge(net, 0, 9) == rounds_to_judge(net, 0, 1, actions=200) == (rounds + 1, 1)
    net.assert_sound()


def test_an_idle_network_keeps_to_the_heartbeat_and_an_operation_does_not_wait_for_it():
    net = Net(latency_ms=(4, 4))
    net.clock.run_for(1500)
    before = net.status(0)
    net.clock.run_for(20_000)
    assert 19 <= net.status(0).round - before.round <= 21
    assert net.status(0).epoch > before.epoch
    operation = net.decide(0, limit_ms=50)
    height = net.replica(0).ledger.judged(operation.id).height
    net.wait(lambda: all(net.status(node).certified_height >= height for node in net.running), 50)


def test_a_full_mesh_sends_each_block_once_to_each_node():
    net = Net(latency_ms=(4, 4))
    net.clock.run_for(1500)
    net.outputs.clear()
    for node in range(4):
        net.decide(node)
    copies = [raw for _, message in net.sent(Blocks) for raw in message.blocks]
    assert len(copies) == 3 * len(set(copies))
    assert not net.sent(FetchBlocks) and not net.sent(Operations)


def test_each_node_verifies_an_operation_once():
    verified = []
    seams = Seams(verify_operation=lambda operation, _: verified.append(operation))
    net = Net(followers=2, edges=[(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (4, 5)], seams=seams)
    assert [net.decide(5)] * 6 == verified


def test_validators_that_reach_each_other_only_through_followers_start_and_commit():
    net = Net(followers=3, edges=pairwise([0, 4, 1, 5, 2, 3, 6]))
    net.decide(6)
    net.decide(0)
    assert net.status(6).reachable == (0, 1, 2, 3)
    net.assert_sound()


def test_a_dead_leader_is_soon_not_waited_for():
    net = Net(latency_ms=(4, 4))
    net.machines[3].crash()
    net.clock.run_for(8000)
    for _ in range(8):
        net.decide(0, limit_ms=80)


def test_an_even_split_decides_nothing_and_says_why():
    net = Net()
    net.partition([0, 1], [2, 3])
    net.clock.run_for(500)
    height = net.status(0).height
    left, right = net.submit(0), net.submit(3)
    net.clock.run_for(60_000)
    assert net.status(0).height == height
    assert net.waits_for(0, left) == net.status(0).not_ready == "2 of 4 validators reachable, 3 needed"
    net.heal([0, 1], [2, 3])
    net.wait(lambda: net.judged(left) and net.judged(right), 2000)
    assert net.waits_for(0, left) is None
    net.assert_sound()


def test_a_paused_validator_stops_counting_as_reachable():
    net = Net()
    net.machines[3].pause()
    net.clock.run_for(5000)
    assert net.status(0).reachable == (0, 1, 2)


def test_an_operation_in_a_block_that_nobody_saw_in_time_is_proposed_again_even_after_a_restart():
    net = Net()
    net.clock.run_for(1500)
    net.partition([0], [1, 2, 3])
    operation = net.submit(0)
    net.clock.run_for(40_000)
    assert net.carriers(0, operation) == [0]
    net.machines[0].crash(power_loss=True)
    net.machines[0].start()
    net.heal([0], [1, 2, 3])
    net.wait(lambda: net.judged(operation))
    assert "block_given_up" in net.events(0)
    net.assert_sound()


def test_a_slow_validators_operations_commit():
    net = Net()
    net.machines[0].batch_ms = 700
    operation = net.submit(0)
    while not net.judged(operation, [1]):
        net.decide(1, [1])
        assert net.clock.now_ms < 20_000


def test_a_validator_that_censors_cannot_keep_a_followers_operation_out():
    net = Net(followers=2, edges=[(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3), (0, 4), (4, 5), (1, 5)])
    net.machines[0].conduct = Censor()
    assert set(net.carriers(1, net.decide(4, limit_ms=2000))) == {1}


def test_an_early_operation_is_kept_back_until_its_height_and_epoch():
    net = Net()
    status = net.status(0)
    by_height, by_epoch = net.submit(0, seen=status.height + 5), net.submit(0, epoch=status.epoch + 2)
    net.clock.run_for(100)
    assert net.waits_for(0, by_height).startswith(f"height {status.height + 5}, which its signer has seen")
    assert net.waits_for(0, by_epoch).startswith(f"epoch {status.epoch + 2}")
    net.wait(lambda: net.judged(by_height) and net.judged(by_epoch))
    assert 0 in net.carriers(1, by_height) and 0 in net.carriers(1, by_epoch)


def test_a_pending_operation_that_expires_is_reported_and_refused_from_then_on():
    net = Net(1, policy=POLICY._replace(operation_epochs=8))
    operation = net.submit(0, seen=5000)
    net.wait(lambda: any(operation.id in output.expired for _, output in net.outputs[-2:]), 100_000)
    assert net.status(0).pending == 0
    assert net.machines[0].submit([operation]) == ["expired"]


def test_each_refused_submission_says_why(monkeypatch):
    net = Net(1)
    judged, fresh = net.decide(0), make_operation(net.genesis)
    forged = [op._replace(raw=op.raw[:-64] + bytes(64)) for op in (judged, fresh)]
    far = make_operation(net.genesis, seen=10**6)
    admissions = net.machines[0].submit([judged, far, fresh, fresh, *forged])
    assert admissions == ["judged", "too_far_ahead", "pending", "pending", "forged", "forged"]
    monkeypatch.setattr(pool, "MAX_LOCAL_BYTES", 2000)
    another = make_operation(net.genesis)
    assert net.machines[0].submit([another]) == ["full"]
    net.wait(lambda: net.judged(fresh))
    assert net.machines[0].submit([another]) == ["pending"]


def test_clocks_that_step_back_stop_no_timer():
    net = Net()
    for machine in net.machines:
        machine.skew_ms = -3_600_000
    height = net.status(0).height
    net.clock.run_for(6000)
    assert net.status(0).height >= height + 4
