"""Peers that send nothing false, and so cannot be dropped: they choose what to show, to whom and when."""

from itertools import count, islice

import pytest

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import BlockRef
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
from tests.consensus.lone import GENESIS, OTHER, PEER, Lone, frame_of, push, sent
from tests.consensus.nets import Net, make_operation

COMMITTEE = committee_of(4, GENESIS.network)


def talk(first, second, seconds, key=PEER):
    """Each knows the other by this key."""
    for _ in range(10 * seconds):
        for node, other in ((first, second), (second, first)):
            node.hear(*(frame for peer, frame in other.last.sends if peer == key), peer=key, after_ms=100)


@pytest.mark.parametrize(
    ("decoys", "crowd", "key"),
    [(["D26'"], 0, PEER), (["D27'"], 0, PEER), (["D26'", "D26''"], 0, PEER), (["D26'"], 8, KEYS[0].public)],
    ids=["behind a twin", "behind a later block", "behind two twins", "in a crowd that fills every answer"],
)
def test_a_certificate_shown_to_one_node_and_a_parent_that_never_was_do_not_split_the_network(
    decoys, crowd, key, monkeypatch
):
    """D lies. Only with D26 is A24 committed, which raises the floor past D27's invented parent."""
    departures = "C25 <- B24 C24 D24; C26 D26' <- A25 B25 C25; A27 B27 C27 D27' <- A26 B26 C26"
    blocks = build(COMMITTEE, 27, f"twin D26' D27'; D27 absent; {departures}")
    blocks["D26''"] = make_block(COMMITTEE, 3, 26, [blocks[f"{each}25"] for each in "ABC"])
    common = [block for block in blocks.values() if block.round < 26 or block.author != 3]
    ahead, behind = Lone(), Lone()
    ahead.hear(push(*common, blocks["D26"]), peer=OTHER)
    behind.hear(push(*common, *(blocks[name] for name in decoys)), peer=OTHER)
    assert (ahead.parts.dag.floor, behind.parts.dag.floor) == (4, 2)

    invented = type("Parent", (), {"ref": BlockRef(3, 3, bytes(32))})
    bait = make_block(COMMITTEE, 3, 27, [invented, *(blocks[f"{each}26"] for each in "ABC")])
    honest = make_block(COMMITTEE, 0, 28, [blocks["A27"], blocks["B27"], blocks["C27"], bait])
    ahead.hear(push(bait, honest), peer=OTHER)
    assert honest.ref in ahead.parts.dag.blocks
    behind.hear(push(honest))

    if crowd:
        parents = [blocks[f"{each}25"] for each in "ABC"]
        twins = (make_block(COMMITTEE, 3, 26, parents, timestamp_ms=at) for at in count(1))
        first = islice((twin for twin in twins if twin.ref < blocks["D26"].ref), crowd)
        ahead.store.apply(map(archive.write_block, first))
        monkeypatch.setattr(serving, "ANSWER_BYTES", 2 * len(blocks["D26"].raw))
    for node in (ahead, behind):
        node.replica.peer_connected(key, 0)
    talk(ahead, behind, 120 if crowd else 20, key)
    assert honest.ref in behind.parts.dag.blocks
    assert behind.parts.certifier.latest == ahead.parts.certifier.latest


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
        assert node.replica.submit(flood[:1], 0) == ["pending"]
        node.replica.peer_gone(flooder, 0)
    honest = [make_operation(GENESIS) for _ in range(3)]
    node.hear(Operations(tuple(each.raw for each in honest)))
    entries = node.parts.pool.entries
    assert all(each.id in entries for each in (*honest, *(flood[0] for flood in floods)))
    assert len(entries) <= len(flooders) + 20_000 // 1024
