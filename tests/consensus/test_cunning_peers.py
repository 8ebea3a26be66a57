"""Peers that send nothing false, and so cannot be dropped: they choose what to show, to whom and when."""

from refundnet_protocol.consensus.commit import CommitRecord
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.gossip import pool, serving, waiting
from refundnet_protocol.gossip.messages import (
    FetchBlocks,
    FetchCommits,
    Operations,
    RollAnswer,
    RollCall,
    Summary,
)
from refundnet_protocol.gossip.peers import Allowance
from tests.consensus.dags import KEYS, build, committee_of, make_block
from tests.consensus.lone import GENESIS, OTHER, PEER, Lone, frame_of, push, sent, talk
from tests.consensus.nets import Net, make_operation

COMMITTEE = committee_of(4, GENESIS.network)


def test_a_chain_of_twins_longer_than_a_peers_room_to_wait_is_still_fetched(monkeypatch):
    """D fills its slots at one node with decoys, and shows the other a chain of twins all at once."""
    last = 18
    blocks = build(COMMITTEE, last, " ".join(f"D{round}" for round in range(1, last + 1)) + " absent")

    def twin(round, mark, *own):
        others = [blocks[f"{each}{round - 1}"] for each in "ABC" if round > 1]
        return make_block(COMMITTEE, 3, round, [*own, *others], timestamp_ms=mark)

    chain = []
    for round in range(1, last + 1):
        chain.append(twin(round, 9, *chain[-1:]))
    honest = make_block(COMMITTEE, 0, last + 1, [*(blocks[f"{each}{last}"] for each in "ABC"), chain[-1]])
    shown, fooled = Lone(), Lone()
    shown.hear(push(*blocks.values(), *chain, honest), peer=OTHER)
    fooled.hear(push(*blocks.values()), peer=OTHER)
    for mark in range(4):
        for round in range(1, last + 1):
            fooled.parts.dag.add(twin(round, mark))

    monkeypatch.setattr(waiting, "MAX_BLOCKS_PER_PEER", 2)
    talk(shown, fooled, seconds=60)
    assert honest.ref in fooled.parts.dag.blocks


def test_a_committed_block_that_is_never_fetched_after_a_snapshot_is_not_listed_in_the_next():
    """Only C22 names the twin, and D23 does not name C22. So D23 is committed without either."""
    departures = "twin D2'; D23 <- A22 B22 D22"
    blocks = build(COMMITTEE, 23, departures)
    late = blocks["C22"] = make_block(COMMITTEE, 2, 22, [*(blocks[f"{e}21"] for e in "ABC"), blocks["D2'"]])

    def dag_of(names):
        dag = Dag(COMMITTEE)
        for name in names:
            dag.add(blocks[name])
        return dag

    whole = Linearizer(dag_of(blocks))
    whole.commit(blocks["B21"])
    commit, _ = whole.commit(late)
    listed = dict(whole.vectors)
    whole.collect_garbage()
    record = CommitRecord(commit, None, b"", tuple(map(listed.get, commit.blocks)), whole.frontier)
    joined = Linearizer(dag_of(set(blocks) - {"C22", "D2'"}), [record], listed.items())
    assert blocks["D2'"].ref in joined.vectors

    for linearizer in (whole, joined):
        linearizer.commit(blocks["D23"])
        linearizer.collect_garbage()
    assert joined.vectors == whole.vectors


def test_a_peer_that_always_answers_first_with_one_commit_cannot_keep_a_node_behind():
    net = Net()
    net.work(10)
    store, node = net.store(0), Lone()
    whole = serving.certified_commits(store, FetchCommits(1), Allowance())
    for peer in (PEER, OTHER):
        node.hear(Summary(0, 0, 0, 50, (50,) * 4, ()), peer=peer)
    node.hear(whole._replace(commits=whole.commits[:1]))
    (request,) = sent(node.hear(whole, peer=OTHER), FetchBlocks)
    node.hear(serving.answer(store, request, Allowance()), peer=OTHER)
    assert node.replica.ledger.height >= len(whole.commits) > 10


def calls_of(author, calls):
    caller = Lone(KEYS[author])
    return [sent(caller.hear(after_ms=500), RollCall)[0] for _ in range(calls)]


def test_old_roll_calls_played_again_do_not_go_round_for_ever():
    net = Net()
    net.machines[3].crash()
    net.clock.run_for(2000)
    net.machines[0].peer_connected(PEER)
    for call in calls_of(3, 100):
        net.machines[0].receive(PEER, frame_of(call))
    net.clock.run_for(500)
    assert any(call.attempt == 20 for _, call in net.sent(RollCall))
    net.outputs.clear()
    net.clock.run_for(500)
    assert not net.sent(RollCall)


def test_a_peer_that_passes_a_roll_call_on_first_cannot_swallow_its_answer():
    node, (call,) = Lone(KEYS[1]), calls_of(0, 1)
    node.replica.peer_connected(KEYS[0].public, 0)
    node.hear(call)
    output = node.hear(call, peer=KEYS[0].public)
    assert sent(output, RollAnswer)


def test_a_few_keys_cannot_take_all_the_room_for_peers_operations(monkeypatch):
    monkeypatch.setattr(pool, "MAX_BYTES_PER_PEER", 10_000)
    monkeypatch.setattr(pool, "MAX_PEER_BYTES", 20_000)
    node, flooders = Lone(KEYS[0]), [key.public for key in KEYS[4:8]]
    floods = [[make_operation(GENESIS, seen=9000) for _ in range(10)] for _ in flooders]
    for flooder, flood in zip(flooders, floods, strict=True):
        node.replica.peer_connected(flooder, 0)
        node.hear(Operations(tuple(each.raw for each in flood)), peer=flooder)
        # What an agent has also given us is no longer the peer's to lose.
        assert node.replica.add_operations(flood[:1], 0) == ["pending"]
        node.replica.peer_gone(flooder, 0)
    honest = [make_operation(GENESIS) for _ in range(3)]
    node.hear(Operations(tuple(each.raw for each in honest)))
    entries = node.parts.pool.entries
    assert all(each.id in entries for each in (*honest, *(flood[0] for flood in floods)))
    assert len(entries) <= len(flooders) + 20_000 // 1024
