"""One key on two machines, and all that only looks like it."""

import pytest

from refundnet_protocol.consensus import archive
from refundnet_protocol.gossip.messages import encode_message
from refundnet_testnet.sim.disk import Disk
from tests.consensus.lone import push
from tests.consensus.nets import Net


def double(net, peers, disk):
    """A second machine with validator 0's key takes over the first one's connections to these peers."""
    second = net.add_machine(net.machines[0].key)
    second.disk = disk
    net.partition([0], peers)
    for peer in peers:
        net.network.join(second.index, peer)
    second.start()
    return second


@pytest.mark.parametrize("validators", [4, 7])
@pytest.mark.parametrize("copied", [False, True], ids=["empty disk", "copied disk"])
def test_one_of_the_two_stops_within_a_few_rounds(validators, copied):
    net = Net(validators)
    net.work(3)
    second = double(net, range(1, validators - 1), Disk(net.store(0).copy() if copied else None))
    net.clock.run_for(15_000)
    assert second.key_in_use or net.machines[0].key_in_use
    assert len(archive.read_equivocations(net.store(1), 100)) <= 4
    net.decide(1, nodes=[1, 2, 3])


def test_a_newcomer_that_sees_the_first_nodes_blocks_stops_before_it_signs_any():
    net = Net()
    net.work(3)
    second = double(net, [1, 2], Disk())
    net.wait(lambda: second.key_in_use)
    net.decide(0)
    assert net.status(0).ready and not archive.read_equivocations(net.store(1), 1)


def test_a_newcomer_that_hears_too_few_for_a_proof_signs_nothing_and_says_why():
    net = Net()
    second = double(net, [1], Disk())
    net.clock.run_for(8000)
    assert "another node seems to run it" in second.status.not_ready
    assert net.status(0).ready and not archive.read_equivocations(net.store(1), 1)


def test_of_two_that_start_together_one_stops():
    net = Net(start=False)
    second = double(net, [1, 2], Disk())
    net.start()
    net.wait(lambda: net.status(1).round)
    # Peers go back and forth between the two.
    net.heal([0], [1, 2])
    for turn in range(100):
        net.clock.after(100 * turn, net.change_sides, 1 + turn % 2, second.key.public)
    net.wait(lambda: second.key_in_use or net.machines[0].key_in_use)
    net.work(5)
    assert len(archive.read_equivocations(net.store(1), 100)) <= 4


@pytest.mark.parametrize("skew_ms", [0, -3_600_000], ids=["true clock", "clock set back"])
def test_a_liar_cannot_stop_a_restored_validator_with_a_block_that_it_kept_from_before(skew_ms):
    net = Net()
    machine, liar = net.machines[0], net.machines[1]
    backup = Disk(net.store(0).copy())
    net.work(3)
    # Only the liar gets the validator's last blocks, and it reports no progress at all.
    net.network.mutes.update([(0, 2), (0, 3), (1, 2), (1, 3)])
    net.submit(0)
    net.clock.run_for(1500)
    kept = [block for block in net.blocks(0) if block.author == 0]
    liar.crash()
    net.network.mutes.clear()
    machine.skew_ms = skew_ms
    net.restart(0, backup)
    net.wait(lambda: machine.replica.parts.signer.may_sign)
    machine.replica.parts.signer.note_report(1, 0)
    machine.peer_connected(liar.key.public)
    for block in kept:
        machine.receive(liar.key.public, encode_message(push(block)))
    assert not machine.key_in_use
    liar.start()
    net.wait_ready()


def test_validators_that_lost_their_disks_together_do_not_take_their_old_blocks_for_a_second_nodes():
    net = Net()
    net.work(5)
    net.partition([3], [0, 1, 2])
    for node in range(3):
        net.machines[node].crash()
    net.clock.run_for(100)
    for node in range(3):
        net.wipe(node)
    net.wait(lambda: all(net.replica(node).parts.signer.may_sign for node in range(3)))
    old = [block for block in net.blocks(3) if block.author == 0]
    net.machines[0].peer_connected(net.machines[3].key.public)
    net.machines[0].receive(net.machines[3].key.public, encode_message(push(*old)))
    assert not net.machines[0].key_in_use
