"""Changes of validators."""

import pytest

from refundnet_protocol.consensus.certificate import Attestation, Certificate
from refundnet_protocol.consensus.commit import next_checkpoint
from refundnet_protocol.consensus.handovers import read_handovers, validators_of
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip import serving
from refundnet_protocol.gossip.messages import FetchHandovers, FetchPieces, Handovers, Summary
from refundnet_protocol.gossip.peers import Allowance
from refundnet_protocol.ledger.log import encode_entry
from refundnet_protocol.proofs import build_proof, verify_proof
from refundnet_protocol.schema import codec
from refundnet_protocol.snapshots.manifest import Snapshot
from refundnet_testnet.sim.cluster import validator_at
from refundnet_testnet.sim.machine import CrashPoint
from tests.consensus.dags import committee_of, make_block
from tests.consensus.lone import OTHER, PEER, Lone, sent
from tests.consensus.nets import OFTEN, Net


@pytest.mark.parametrize("keep_ms", [0, FOREVER_MS], ids=["by snapshot", "by certified commits"])
def test_all_four_validators_are_replaced_under_load_and_a_new_node_then_joins_from_genesis(keep_ms):
    net = Net(followers=5, policy=OFTEN, keep_ms=keep_ms, start=False)
    for node in range(4):
        net.machines[node].start()
    members, operations = [0, 1, 2, 3], net.work(2, node=0)
    for old, new in enumerate(range(4, 8)):
        net.machines[new].start()
        net.wait_ready([new])
        members[old] = new
        dag = net.vote(members, through=new)
        while min(net.status(node).dag for node in net.running) < dag:
            operations.extend(net.submit(node) for node in net.running)
            net.clock.run_for(30)
        net.wait(lambda: all(map(net.judged, operations)))
        assert (net.status(old).validator, net.status(new).validator) == (None, old)
        net.machines[old].leave()
    net.machines[8].start()
    net.wait(lambda: net.status(8).ready)
    assert ("took_snapshot" in net.events(8)) == (keep_ms == 0)
    operations.append(net.decide(8))
    assert [net.replica(8).ledger.receipts(op.id) for op in operations] == [
        net.replica(4).ledger.receipts(op.id) for op in operations
    ]
    verified = net.prove(8, operations)
    assert verified.dag == 4 and set(verified.signers) <= set(map(validator_at, members))
    assert validators_of(net.genesis, net.store(8), 1) == tuple(map(validator_at, (4, 1, 2, 3)))
    assert validators_of(net.genesis, net.store(8), 5) is None
    net.assert_sound()


def test_the_set_can_grow_from_one_shrink_to_one_and_take_a_retired_validator_back():
    net = Net(1, followers=3)
    for members in ([0, 1, 2, 3], [3], [2, 0]):
        net.change(members, through=1)
        assert [net.status(node).validator for node in members] == list(range(len(members)))
        assert len(net.replica(1).ledger.receipts(net.decide(1).id)[0].vector) == len(members)
    net.assert_sound()


def test_the_change_is_certified_though_the_removed_validator_dies_the_moment_that_it_passes():
    net = Net(followers=1)
    net.vote([4, 1, 2, 3], through=0)
    net.clock.run_until(lambda: any(net.replica(node).ledger.state.dag for node in net.running), 5000, 1)
    net.machines[0].leave()
    assert net.prove(1, [net.decide(4)]).dag == 1
    net.assert_sound()


def test_an_operation_in_a_discarded_block_is_proposed_again_without_waiting_for_a_time_out():
    net = Net(followers=1, latency_ms=(4, 4))
    net.vote([4, 1, 2, 3], through=1)
    net.clock.run_until(lambda: net.replica(0).ledger.state.dag, 5000, 1)
    while net.status(0).dag == 0:
        late = net.submit(0)
        net.clock.run_for(1)
    net.wait(lambda: all(net.status(node).pending == 0 for node in net.running), 200)
    assert net.replica(1).ledger.receipts(late.id)[0].dag == 1


@pytest.mark.parametrize("point", [CrashPoint.BEFORE_SYNCING, CrashPoint.WHILE_SENDING])
@pytest.mark.parametrize("after_ms", [0, 8, 16])
def test_power_loss_everywhere_during_a_change_needs_no_repair(point, after_ms):
    net = Net(followers=1)
    net.vote([4, 1, 2, 3], through=0)
    net.clock.run_until(lambda: net.replica(0).ledger.state.dag, 5000, 1)
    net.clock.run_for(after_ms)
    for machine in net.machines:
        machine.crash_at(point, power_loss=True)
    net.clock.run_for(1500)
    net.start()
    net.wait(lambda: all(net.status(node).dag == 1 for node in range(5)))
    net.decide(0)
    net.assert_sound()


def test_a_validator_restored_to_an_earlier_dag_signs_nothing_twice_in_either():
    net = Net(followers=1)
    backup = net.store(1).copy()
    net.change([4, 1, 2, 3], through=0)
    net.work(2)
    net.machines[1].crash()
    net.machines[1].disk.store = backup
    net.machines[1].start()
    net.wait(lambda: net.status(1).ready and net.status(1).dag == 1)
    net.machines[2].crash()
    net.decide(1)
    net.assert_sound()


def test_a_retired_quorum_that_lost_its_disks_and_hears_a_current_node_does_not_start_the_old_dag_again():
    net = Net(followers=1)
    net.change([4], through=0)

    def refs(node):
        return [block.ref for block in net.blocks(node)]

    before = {ref for node in net.running for ref in refs(node)}
    net.partition([0, 1], [2, 3])
    for node in range(4):
        net.wipe(node)
    net.wait(lambda: all(net.replica(node).parts.succession.latest_dag for node in range(4)))
    net.heal([0, 1], [2, 3])
    net.wait(lambda: all(net.status(node).dag == 1 for node in range(4)))
    assert all(set(refs(node)) <= before for node in range(4))
    net.assert_sound()


@pytest.fixture(scope="module")
def changed():
    net = Net(followers=1)
    net.first = net.decide(0)
    net.change([4, 1, 2, 3], through=0)
    net.change([4, 1, 2], through=0)
    net.last = net.decide(0)
    net.prove(0, [net.last])
    return net


def with_votes(handover, change):
    attestation = handover.attestation
    certificate = attestation.certificate._replace(votes=change(attestation.certificate.votes))
    return handover._replace(attestation=attestation._replace(certificate=certificate))


FALSE_HANDOVERS = {
    "too few votes": (lambda h, net: with_votes(h, lambda votes: votes[:2]), "needs 3"),
    "other validators": (
        lambda h, net: h._replace(notice=h.notice.replace(validator_at(4).key, validator_at(9).key)),
        "not in the log",
    ),
    "another entry": (lambda h, net: _as_handover(net, 0), "no notice of a change"),
    "a height after the last": (
        lambda h, net: h._replace(attestation=h.attestation._replace(links=h.attestation.links * 2)),
        "after the last",
    ),
}


def _as_handover(net, sequence):
    proof = build_proof(net.genesis, net.store(0), [sequence])
    notice = encode_entry(net.replica(0).ledger.receipts(net.first.id)[0])
    return read_handovers(net.store(0))[0]._replace(
        notice=notice, path=proof.paths[0], attestation=proof.attestation
    )


@pytest.mark.parametrize(("falsify", "reason"), FALSE_HANDOVERS.values(), ids=FALSE_HANDOVERS)
def test_a_false_handover_drops_its_sender(changed, falsify, reason):
    node, handovers = Lone(), read_handovers(changed.store(0))
    assert sent(node.hear(Summary(2, 2, 0, 50, (1, 1, 1), ())), FetchHandovers) == [FetchHandovers(0)]
    assert node.hear(Handovers((falsify(handovers[0], changed),))).drops[0][0] == PEER
    assert reason in node.last.drops[0][1]
    assert node.replica.latest_validators == node.replica.validators
    node.hear(Handovers(tuple(handovers)), peer=OTHER)
    assert node.replica.latest_validators == tuple(map(validator_at, (4, 1, 2)))
    assert node.replica.is_validator(validator_at(4).key)


def test_a_proof_needs_every_handover_before_it_and_no_other(changed):
    genesis, ledger = changed.genesis, changed.replica(0).ledger
    (early,), (late,) = ledger.receipts(changed.first.id), ledger.receipts(changed.last.id)
    proof = build_proof(genesis, changed.store(0), [late.sequence])
    first, second = proof.handovers
    for handovers in ((), (first,), (second,), (second, first), (first, first, second)):
        with pytest.raises(Malformed):
            verify_proof(genesis, [encode_entry(late)], proof._replace(handovers=handovers))
    old = build_proof(genesis, changed.store(0), [early.sequence])
    assert verify_proof(genesis, [encode_entry(early)], old).dag == 0
    with pytest.raises(Malformed, match="its own handovers replace"):
        verify_proof(genesis, [encode_entry(early)], old._replace(handovers=(first,)))


def test_a_liars_later_vote_in_a_snapshot_of_a_dags_last_height_does_not_stop_the_node():
    for seed in range(64):
        net = Net(policy=OFTEN, seed=seed)
        net.work(seed % 8)
        net.change([0, 1, 2], 0)
        if (end := net.replica(0).parts.succession.ends[0]).height % OFTEN.snapshot_heights == 0:
            break
    rows = (row for _, output in net.outputs for table, _, row in output.writes if table == "snapshot_latest")
    snapshot = next(each for each in map(codec(Snapshot).load, rows) if each.height == end.height)
    base, (link,), certificate = snapshot.attestation
    lie = make_block(committee_of(4, net.genesis.network), 3, 1, [], vote=next_checkpoint(end, link)).header
    votes = (*[vote for vote in certificate.votes if vote.author != 3][:2], lie)
    node = Lone(genesis=net.genesis)
    node.hear(Summary(0, 0, end.height, end.height, (0,) * 4, ()))
    spoiled = snapshot._replace(attestation=Attestation(base, (link, link), Certificate(votes)))
    (request,) = sent(node.hear(spoiled), FetchPieces)
    node.hear(serving.answer(net.store(0), request, Allowance()))
    for _ in range(4):
        node.hear()
    assert node.replica.parts.has_ended and node.last.wake_after_ms > 0
    node.hear(Handovers(tuple(read_handovers(net.store(0)))), peer=OTHER)
    node.hear()
    assert node.replica.parts.committee.dag == 1
