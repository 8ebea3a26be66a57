"""Pruning, and joining by snapshot."""

import pytest

from refundnet_protocol import merkle
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.log_tree import NODES, LogTree, StoredTree
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.encoding import ordered
from refundnet_protocol.gossip import serving
from refundnet_protocol.gossip.messages import KINDS, FetchBlocks, FetchPieces, FetchSnapshot, Pieces, Summary
from refundnet_protocol.gossip.peers import Allowance
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.log import LOG, entry_digest
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.replica import Diverged
from refundnet_protocol.seams import Seams
from refundnet_protocol.snapshots import pieces
from refundnet_protocol.snapshots.manifest import read_snapshot
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.sim.machine import Conduct
from refundnet_testnet.workload.stage import Stage
from tests.consensus.lone import OTHER, PEER, Lone, sent
from tests.consensus.nets import OFTEN, Net

SMALL_PIECES = Seams(cut_bytes=2000, piece_bytes=1000, download_step_bytes=4000, frame_pieces=3)


def pruning(validators=4, **options):
    return Net(validators, policy=OFTEN, keep_ms=0, **options)


def size_of(store):
    return sum(len(key) + len(value) for rows in store.tables.values() for key, value in rows.items())


def test_an_idle_network_grows_only_by_one_small_piece_for_each_snapshot():
    net = pruning(1)
    sizes = []
    for duration_ms in (200_000, 400_000):
        net.clock.run_for(duration_ms)
        sizes.append(size_of(net.store(0)))
    assert 0 < sizes[1] - sizes[0] < 400 // OFTEN.snapshot_heights * 120
    assert archive.read_commit(net.store(0), 500) is None


def test_history_is_kept_for_as_long_as_the_operator_asks():
    net = Net(1, policy=OFTEN, keep_ms=60_000)
    net.clock.run_for(100_000)
    assert 60 <= net.status(0).height - net.status(0).pruned_height <= 70


def test_a_pruned_refund_is_still_a_duplicate_still_pays_and_has_a_proof_on_a_node_that_never_ran_it():
    net = pruning(1, followers=1)
    stage = Stage(net.genesis, 0)
    payer, payee = stage.agents(2)
    signed = stage.trade(payer, payee, 100)

    def send(signer, *actions):
        operation = stage.sign(signer, *actions)
        net.machines[1].submit([operation])
        net.wait(lambda: net.judged(operation))
        return operation, net.replica(1).ledger.receipts(operation.id)

    operation, receipts = send(payee, RecordTrade(signed), Refund(signed.trade.id, 60))
    net.work(10)
    net.wipe(1)
    net.wait(lambda: net.status(1).ready)
    for node in (0, 1):
        assert archive.read_commit(net.store(node), receipts[0].height) is None
        assert net.machines[node].submit([operation]) == ["judged"]
        assert net.prove(node, [operation]).entries == tuple(receipts)
    assert send(payee, *operation.actions)[1] == receipts
    assert send(payee, Refund(signed.trade.id, 10))[1][0].verdict == "DUPLICATE_REFUND"
    assert send(payer, Claim(signed.trade.id))[1][0].verdict == "CLAIMED"


def test_a_wiped_validator_takes_a_snapshot_and_votes_again_without_signing_twice():
    net = pruning(seams=SMALL_PIECES)
    net.work(8, node=0)
    net.wipe(0)
    net.wait(lambda: net.status(0).ready)
    assert {"took_snapshot", "own_block_not_in_log"} <= set(net.events(0))
    net.machines[3].crash()
    net.work(3, node=0)
    net.assert_sound()


def test_a_node_that_was_away_fetches_only_the_pieces_that_it_lacks_and_keeps_what_was_pending():
    net = pruning(followers=1, seams=SMALL_PIECES)
    net.work(6)
    net.partition([4], range(4))
    held, pending = pieces.read_chain(net.store(4)).length, net.submit(4)
    net.work(6)
    net.heal([4], range(4))
    net.wait(lambda: net.judged(pending, [4]))
    assert {request.lowest for _, request in net.sent(FetchPieces)} == {held} != {0}
    net.assert_sound()


def test_a_download_that_is_cut_off_at_every_step_goes_on_from_where_it_was():
    net = pruning(1, followers=1, seams=SMALL_PIECES)
    net.work(25, node=0)
    net.wipe(1)
    machine, restarts = net.machines[1], 0
    net.clock.run_until(lambda: machine.replica.restoring, 5000, 1)

    def cut_off(machine, output):
        if machine.replica.restoring and any(table == "snapshot_fetched" for table, _, _ in output.writes):
            output.sends.clear()
            machine.pause()

    machine.observers.append(cut_off)
    while machine.replica.restoring:
        assert "the snapshot of height" in net.status(1).not_ready
        assert machine.replica.add_operations([None], 0) == ["full"]
        net.clock.run_for(1400)
        net.restart(1)
        restarts += 1
    answers = [message.below for _, message in net.sent(Pieces)]
    assert restarts > len(answers) > 3 and len(set(answers)) == len(answers)
    machine.observers.remove(cut_off)
    net.decide(1)
    net.assert_sound()


def test_a_restart_between_two_cuts_changes_no_piece():
    net = Net(policy=OFTEN._replace(snapshot_heights=30))
    net.work(2)
    assert net.store(0).tables["snapshot_journal"]
    net.restart(0)
    net.wait(lambda: net.status(0).snapshot_height)
    net.assert_sound()


def test_an_archive_takes_no_snapshot_and_says_what_it_needs():
    net = pruning(1, followers=1)
    net.work(10, node=0)
    net.machines[1].keep_ms = FOREVER_MS
    net.wipe(1)
    net.clock.run_for(5000)
    assert net.status(1).not_ready.startswith("this archive node needs height 1, which its peers have pruned")


def test_a_node_whose_commits_are_pruned_while_it_fetches_their_blocks_takes_a_snapshot():
    class Stingy(Conduct):
        def heeds(self, frame):
            return frame[1] != KINDS[FetchBlocks]

    net = pruning(1, followers=1, start=False)
    net.machines[0].conduct = Stingy()
    net.machines[0].start()
    net.work(1, node=0)
    net.machines[1].start()
    net.wait(lambda: net.replica(1).parts.catch_up.active)
    net.work(10, node=0)
    net.machines[0].conduct = Conduct()
    net.wait(lambda: net.status(1).ready)
    assert "took_snapshot" in net.events(1)


@pytest.fixture(scope="module")
def source():
    net = pruning()
    net.work(8)
    return net


def offered(source, node=None):
    node = node or Lone(genesis=source.genesis)
    for peer in (PEER, OTHER):
        assert sent(
            node.hear(Summary(0, 0, 16, 50, (50,) * len(source.genesis.validators), ()), peer=peer),
            FetchSnapshot,
        )
    return node, read_snapshot(source.store(0))


def test_a_false_snapshot_or_piece_drops_its_sender_and_another_peer_is_asked(source):
    node, snapshot = offered(source)
    manifest = snapshot.manifest._replace(frontier=(1, 1, 1, 1))
    assert (
        "not the one that the validators signed"
        in node.hear(snapshot._replace(manifest=manifest)).drops[0][1]
    )
    assert not node.replica.restoring
    node.replica.peer_connected(PEER, 0)
    (request,) = sent(node.hear(snapshot, peer=OTHER), FetchPieces)
    answer = serving.answer(source.store(0), request, Allowance())
    false = answer._replace(pieces=(answer.pieces[0], answer.pieces[0]))
    assert node.hear(false, peer=OTHER).drops[0][1].startswith(f"piece {request.below - 2} of the snapshot")
    (request,) = sent(node.hear(after_ms=1000), FetchPieces)
    node.hear(serving.answer(source.store(0), request, Allowance()))
    assert [node.hear().restored for _ in range(2)] == [None, snapshot.height]


def test_a_snapshot_of_a_dags_last_height_is_enough_even_if_its_sender_hides_the_handover():
    net = Net(1, followers=1, policy=OFTEN)
    net.wait(lambda: net.status(0).height == 5)
    net.change([1], through=0)
    assert net.status(0).snapshot_height == net.replica(0).parts.succession.ends[0].height
    node, snapshot = offered(net)
    (request,) = sent(node.hear(snapshot, after_ms=1000), FetchPieces)
    node.hear(serving.answer(net.store(0), request, Allowance()))
    for _ in range(3):
        node.hear()
    assert node.replica.validators == net.replica(0).validators


def test_a_snapshot_that_nobody_asked_for_or_that_no_quorum_signed_is_not_taken(source):
    node, snapshot = Lone(genesis=source.genesis), read_snapshot(source.store(0))
    node.hear(snapshot)
    offered(source, node)
    certificate = snapshot.attestation.certificate
    attestation = snapshot.attestation._replace(certificate=certificate._replace(votes=certificate.votes[:2]))
    assert "needs 3" in node.hear(snapshot._replace(attestation=attestation)).drops[0][1]
    assert not node.replica.restoring


def test_a_liar_cannot_make_a_node_that_keeps_up_take_a_snapshot(source):
    node = Lone(genesis=source.genesis)
    near = Summary(0, 0, OFTEN.snapshot_heights - 1, 50, (50,) * 4, ())
    assert not sent(node.hear(near), FetchSnapshot)
    node.hear(near, after_ms=900)
    assert sent(node.hear(after_ms=100), FetchSnapshot)


def test_a_node_whose_own_pieces_are_not_the_networks_stops(source):
    store = MemoryStore()
    store.apply([pieces.write_chain(pieces.Chain(1, bytes(32)))])
    node, snapshot = offered(source, Lone(store=store, genesis=source.genesis))
    (request,) = sent(node.hear(snapshot), FetchPieces)
    node.hear(serving.answer(source.store(0), request, Allowance()))
    with pytest.raises(Diverged):
        node.hear()


def test_the_logs_tree_is_the_plain_merkle_tree_at_every_length():
    store, entries = MemoryStore(), [bytes([number]) for number in range(70)]
    leaves = list(map(entry_digest, entries))
    for length, entry in enumerate(entries):
        tree = LogTree(store, length)
        store.apply((NODES, *row) for row in tree.extend([entry]))
        store.apply([(LOG.name, ordered(length), LOG.codec.encode(entry))])
        assert tree.root == merkle.root(leaves[: length + 1])
    for length in (1, 2, 16, 17, 47, 64, 70):
        for sequence in range(length):
            assert StoredTree(store).path(sequence, length) == merkle.path(leaves[:length], sequence)
