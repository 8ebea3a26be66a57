import pytest

from refundnet_protocol.consensus import archive
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.replica import Diverged, Replica, WrongStore
from refundnet_protocol.replica.recovery import vouch_for
from refundnet_testnet.sim.cluster import make_genesis
from refundnet_testnet.sim.disk import Disk
from refundnet_testnet.sim.machine import CrashPoint
from tests.consensus.nets import POLICY, Net


@pytest.mark.parametrize("validators", [1, 4])
@pytest.mark.parametrize("point", CrashPoint)
def test_power_loss_everywhere_changes_no_receipt(validators, point):
    net = Net(validators, followers=1)
    seen = {op.id: net.replica(0).ledger.receipts(op.id) for op in net.work(8, node=0)}
    for machine in net.machines:
        machine.crash_at(point, power_loss=True)
    net.submit(0)
    net.clock.run_for(2000)
    for machine in net.machines:
        machine.crash(power_loss=True)
    net.start()
    net.decide(0)
    assert all(net.replica(node).ledger.receipts(id) == seen[id] for id in seen for node in net.running)
    assert "own_block_not_in_log" not in net.events(0)
    net.assert_sound()


@pytest.mark.parametrize("node", [0, 4], ids=["validator", "follower"])
def test_a_wiped_node_catches_up_from_genesis_and_signs_nothing_twice(node):
    net = Net(followers=1)
    operations = net.work(45)
    net.wipe(node)
    assert not net.status(node).ready
    net.wait_ready()
    assert all(net.judged(operation) for operation in operations)
    assert net.events(node).count("took_certified_commits") >= 2
    # Ready means that another may now fail.
    net.machines[3].crash()
    net.decide(node)
    net.assert_sound()


@pytest.mark.parametrize("operations_since", [1, 3, 12])
def test_restored_backup_never_signs_twice(operations_since):
    net = Net()
    backup = Disk(net.machines[0].disk.store.copy())
    net.work(operations_since, node=0)
    net.restart(0, backup)
    net.wait_ready()
    net.decide(0)
    assert "own_block_not_in_log" in net.events(0)
    net.assert_sound()


def test_restored_backup_whose_last_block_reached_one_peer_never_signs_twice():
    net = Net()
    net.clock.run_for(1500)
    net.partition([0, 1], [2, 3])
    backup = Disk(net.machines[0].disk.store.copy())
    lost = net.submit(0)
    net.clock.run_for(100)
    assert 0 in net.carriers(1, lost) and not net.carriers(2, lost)
    net.restart(0, backup)
    net.clock.run_for(2000)
    net.heal([0], [2, 3])
    net.wait_ready()
    net.decide(0)
    net.assert_sound()


def restore_vouched(net, node, backup):
    store = backup.copy()
    store.apply(vouch_for(net.genesis, store, net.machines[node].key.public))
    net.restart(node, Disk(store))


def test_two_wiped_validators_of_four_wait_until_their_operators_vouch_for_a_survivors_backup():
    net = Net()
    before = net.work(2)
    # Until every block that they signed has reached the others.
    net.clock.run_for(400)
    for node in (2, 3):
        net.wipe(node)
    net.clock.run_for(15_000)
    assert net.status(0).not_ready.startswith("stuck")
    backup = net.store(0).copy()
    for node in (2, 3):
        restore_vouched(net, node, backup)
    net.decide(2)
    assert all(map(net.judged, before))
    net.assert_sound()


def test_one_backup_restored_on_every_validator_starts_the_network_again():
    net = Net()
    before = net.work(2)
    backup = net.store(1).copy()
    for machine in net.machines:
        machine.crash()
    for node in range(4):
        restore_vouched(net, node, backup)
    net.decide(2)
    assert all(map(net.judged, before))


def test_vouching_for_a_stale_backup_does_not_make_a_validator_sign_twice():
    net = Net()
    backup = net.store(0).copy()
    net.work(2)
    restore_vouched(net, 3, backup)
    net.wait_ready()
    assert "own_block_not_in_log" in net.events(3)
    net.assert_sound()


def test_a_restart_does_not_forget_that_the_log_was_incomplete():
    net = Net()
    backup = Disk(net.machines[0].disk.store.copy())
    net.work(2, node=0)
    net.clock.run_for(200)
    net.partition([0, 1], [2, 3])
    highest = net.status(0).round
    net.restart(0, backup)
    net.wait(lambda: net.status(0).round >= highest)
    net.restart(0)
    net.heal([0, 1], [2, 3])
    net.wait_ready()
    assert highest + 1 not in [block.round for block in net.blocks(0) if block.author == 0]


def test_a_starting_validator_signs_nothing_until_it_hears_from_enough_others():
    net = Net(start=False)
    net.machines[0].start()
    net.machines[1].start()
    net.clock.run_for(10_000)
    assert net.blocks(0) == []
    net.machines[2].start()
    net.decide(0)


def test_a_validator_that_starts_for_the_first_time_can_complete_a_quorum():
    net = Net(start=False)
    for node in (0, 1, 2):
        net.machines[node].start()
    net.work(10)
    net.machines[2].crash()
    net.machines[3].start()
    net.decide(3)


def test_a_node_that_is_connected_but_sees_no_commits_is_not_ready():
    net = Net(followers=1)
    for machine in net.machines[:4]:
        machine.replica.parts.pacemaker.due_ms = lambda *_: None
    net.clock.run_for(12_000)
    assert net.status(4).not_ready.startswith("stuck: no commit for 1")


@pytest.mark.parametrize("catching_up", [False, True])
def test_a_node_whose_state_differs_stops(monkeypatch, catching_up):
    net = Net(followers=1)
    net.work(3)
    if catching_up:
        net.wipe(4)
    ledger = net.replica(4).ledger
    height = ledger.height + 1
    ledger.execute = lambda *commit: Ledger.execute(ledger, *commit)._replace(changes_digest=bytes(32))
    with pytest.raises(Diverged, match=rf"height ({height}|{height + 1}) "):
        net.clock.run_for(5000)
    assert archive.certified_height(net.machines[4].disk.store) < height


def test_a_store_of_another_network_or_a_newer_format_is_refused():
    net = Net(1)
    store = net.machines[0].disk.store
    with pytest.raises(WrongStore, match="belongs to network"):
        Replica(make_genesis(4, POLICY), store, None, bytes(16), 0)
    store.apply([("replica_identity", b"format", (99).to_bytes(8))])
    with pytest.raises(WrongStore, match="format 99"):
        Replica(net.genesis, store, None, bytes(16), 0)
