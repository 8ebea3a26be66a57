"""Whatever one honest node holds, and so may name in its next block, every other must be able to get.

D lies. Only with D26 is A24 committed. It shows that block to one node, among a crowd of twins, and then
offers a block whose invented parent lies below that node's floor and above the others'.
"""

from functools import reduce
from itertools import count
from types import SimpleNamespace

import pytest

from refundnet_protocol.consensus import archive, certifier
from refundnet_protocol.consensus.block import BlockRef
from refundnet_protocol.consensus.certificate import MAX_VOTE_SPREAD, Certificate
from refundnet_protocol.consensus.commit import next_checkpoint
from refundnet_protocol.gossip import serving, waiting
from refundnet_protocol.gossip.messages import MAX_FRAME_BLOCKS, Commits, FetchCommits, Summary
from refundnet_protocol.gossip.peers import Allowance
from refundnet_protocol.snapshots.manifest import read_snapshot, write_snapshot
from refundnet_protocol.store import MemoryStore
from tests.consensus.dags import build, committee_of, make_block
from tests.consensus.lone import GENESIS, OTHER, Lone, push, talk
from tests.consensus.nets import OFTEN, Net, make_operation

COMMITTEE = committee_of(4, GENESIS.network)
BLOCKS = build(COMMITTEE, 26, "twin D26'; C25 <- B24 C24 D24; C26 D26' <- A25 B25 C25")
DECIDING, DECOY = BLOCKS["D26"], BLOCKS["D26'"]
COMMON = [block for block in BLOCKS.values() if block not in (DECIDING, DECOY)]
INVENTED = SimpleNamespace(ref=BlockRef(3, 3, bytes(32)))


def honest_blocks_of(round):
    return [BLOCKS[f"{each}{round}"] for each in "ABC"]


def ahead_and_behind():
    ahead, behind = Lone(), Lone()
    ahead.hear(push(*COMMON, DECIDING), peer=OTHER)
    behind.hear(push(*COMMON, DECOY), peer=OTHER)
    crowd = (make_block(COMMITTEE, 3, 26, honest_blocks_of(25), timestamp_ms=at) for at in range(1, 200))
    ahead.store.apply(map(archive.write_block, crowd))
    assert (ahead.parts.dag.floor, behind.parts.dag.floor) == (3, 2)
    return ahead, behind


def next_block_of(node):
    """What A would sign in round 28, if it held what this node does."""
    parents = [slot[0] for slot in node.parts.dag.round(27).values()]
    block = make_block(COMMITTEE, 0, 28, parents)
    node.hear(push(block), peer=OTHER)
    assert block.ref in node.parts.dag.blocks
    return block


def test_a_commit_that_only_one_node_has_made_does_not_let_it_take_what_the_others_cannot():
    ahead, behind = ahead_and_behind()
    honest = [make_block(COMMITTEE, author, 27, honest_blocks_of(26)) for author in range(3)]
    bait = make_block(COMMITTEE, 3, 27, [INVENTED, *honest_blocks_of(26)])
    ahead.hear(push(*honest, bait), peer=OTHER)
    block = next_block_of(ahead)
    talk(ahead, behind, seconds=20)
    assert block.ref in behind.parts.dag.blocks


def certify_at(node, lie_on=0):
    """A and B vote for the node's last commit. So does D, or for false heights after it, in the bait."""
    vote, links = node.parts.certifier.latest, [archive.last_commit(node.store).link] * lie_on
    votes = [vote, vote, None, reduce(next_checkpoint, links, vote)]
    parents = honest_blocks_of(26)
    blocks = [make_block(COMMITTEE, author, 27, parents, vote=votes[author]) for author in range(3)]
    bait = make_block(COMMITTEE, 3, 27, [INVENTED, *parents], vote=votes[3])
    record = archive.last_commit(node.store)
    node.hear(push(*blocks, bait), peer=OTHER)
    node.hear(Summary(0, 0, 0, vote.height, (0,) * 4, ()), peer=OTHER)
    certificate = Certificate((blocks[0].header, blocks[1].header, bait.header))
    output = node.hear(Commits((record.commit,), (record.link, *links), certificate), peer=OTHER)
    return bait, output


@pytest.mark.parametrize("has_committed", [False, True], ids=["with the commit", "alone"])
@pytest.mark.parametrize("lie_on", [0, MAX_VOTE_SPREAD], ids=["true votes", "a vote for false heights"])
def test_a_certificate_that_only_one_node_was_shown_is_passed_on_through_others(has_committed, lie_on):
    ahead, behind = ahead_and_behind()
    if has_committed:
        behind = ahead_and_behind()[0]
    bait, _ = certify_at(ahead, lie_on)
    block = next_block_of(ahead)
    assert bait.ref in block.parents
    between = Lone()
    for first, second in ((ahead, between), (between, behind)):
        talk(Lone(store=first.store), second, seconds=5)
        assert block.ref in second.parts.dag.blocks
        assert second.parts.certifier.latest == ahead.parts.certifier.latest


def test_a_certificate_that_would_be_too_long_to_pass_on_waives_nothing():
    ahead, _ = ahead_and_behind()
    bait, output = certify_at(ahead, MAX_VOTE_SPREAD + 1)
    assert "heights apart" in output.drops[0][1]
    assert bait.ref not in ahead.parts.dag.blocks


def test_votes_too_far_apart_for_a_peer_to_take_make_no_certificate(monkeypatch):
    monkeypatch.setattr(certifier, "MAX_VOTE_SPREAD", 5)
    node, _ = ahead_and_behind()
    checkpoints = node.parts.certifier
    top = checkpoints.latest.height
    for author, height in enumerate((top, top, top - 6, top - 5)):
        assert checkpoints.certified_height == 0
        node.hear(
            push(
                make_block(
                    COMMITTEE, author, 27, honest_blocks_of(26), vote=checkpoints.checkpoint_at(height)
                )
            )
        )
    assert checkpoints.certified_height == top - 5


def test_a_node_that_has_just_taken_a_snapshot_shows_its_certificate():
    net = Net(policy=OFTEN)
    net.work(6)
    snapshot, store = read_snapshot(net.store(0)), MemoryStore()
    store.apply([*write_snapshot(store, snapshot), archive.write_pruned_height(snapshot.height)])
    answer = serving.certified_commits(store, FetchCommits(snapshot.height), Allowance())
    assert answer == Commits((snapshot.manifest.commit,), *snapshot.attestation[1:])


def late_twins(number):
    return [make_block(COMMITTEE, 3, 3, honest_blocks_of(2), timestamp_ms=at) for at in range(number)]


def test_a_late_parent_is_fetched_and_served_but_not_held_in_memory():
    ahead, behind = ahead_and_behind()
    late, unasked = late_twins(2)
    block = make_block(COMMITTEE, 0, 27, [*honest_blocks_of(26), late])
    assert not ahead.hear(push(unasked, block), peer=OTHER).writes
    ahead.hear(push(late), peer=OTHER)
    assert block.ref in ahead.parts.dag.blocks and late.ref not in ahead.parts.dag.blocks
    talk(ahead, behind, seconds=3)
    assert block.ref in behind.parts.dag.blocks


def test_a_liar_cannot_fill_the_disk_with_late_twins():
    node, _ = ahead_and_behind()
    for round, twin in enumerate(late_twins(20), 28):
        absent = [make_block(COMMITTEE, author, round - 1, []) for author in range(3)]
        node.hear(push(make_block(COMMITTEE, 3, round, [twin, *absent]), twin))
    assert sum(ref[:2] == (3, 3) for ref, _ in archive.raw_blocks_from(node.store, 3)) == 2


@pytest.mark.parametrize("limit", ["room to wait", "answer"])
def test_blocks_on_a_refused_twin_do_not_crowd_out_an_honest_one(limit, monkeypatch):
    """D fills its first slot at one node, and has the other pass on a chain that stands on a fifth twin."""
    blocks = build(
        COMMITTEE, 8, " ".join(f"D{round}" for round in range(2, 9)) + " absent; A2 B2 C2 <- A1 B1 C1"
    )
    chain = [blocks.pop("D1")]
    for round in range(2, 7):
        chain.append(
            make_block(COMMITTEE, 3, round, [chain[-1], *(blocks[f"{e}{round - 1}"] for e in "ABC")])
        )
    shown, fooled = Lone(), Lone()
    early = [block for block in blocks.values() if block.round < 7]
    shown.hear(push(*blocks.values(), *chain), peer=OTHER)
    fooled.hear(push(*early), peer=OTHER)
    decoys = [make_block(COMMITTEE, 3, 1, [], timestamp_ms=at) for at in range(5)]
    for decoy in decoys[:4]:
        fooled.parts.dag.add(decoy)
    fooled.hear(push(decoys[4]), peer=OTHER)
    if limit == "answer":
        monkeypatch.setattr(serving, "MAX_FRAME_BLOCKS", 3)
        talk(shown, fooled, seconds=10)
    else:
        monkeypatch.setattr(waiting, "MAX_BLOCKS_PER_PEER", 3)
        fooled.hear(push(*chain, blocks["A8"], *(blocks[f"{each}7"] for each in "ABC")))
    assert blocks["A8"].ref in fooled.parts.dag.blocks


def test_invented_parents_do_not_crowd_an_honest_blocks_parent_out_of_every_request():
    """A27 names a twin that the victim lacks. D makes it wait for more lower blocks than a request holds."""
    absent = " ".join(f"D{round}" for round in range(1, 26))
    blocks = build(COMMITTEE, 26, f"{absent} absent; twin D26'")
    hidden, decoy = blocks.pop("D26'"), blocks.pop("D26")
    honest = make_block(COMMITTEE, 0, 27, [hidden, *(blocks[f"{each}26"] for each in "ABC")])
    holder, victim = Lone(), Lone()
    holder.hear(push(*blocks.values(), hidden, honest), peer=OTHER)
    victim.hear(push(*blocks.values(), decoy), peer=OTHER)
    numbers, junk = count(), []
    for last in range(90, 86, -1):
        chain = []
        for round in (*range(4, 26), *range(27, last + 1)):
            rounds = (round - 1, round - 1, round - 1 if round < 28 else 10)
            refs = (BlockRef(at, author, next(numbers).to_bytes(32)) for author, at in enumerate(rounds))
            chain.append(
                make_block(COMMITTEE, 3, round, [*chain[-1:], *(SimpleNamespace(ref=ref) for ref in refs)])
            )
        junk[:0] = reversed(chain)
    victim.hear(push(*junk, honest), peer=OTHER)
    room = victim.parts.waiting
    assert sum(ref < hidden.ref and ref not in room.blocks for ref in room.awaited) > MAX_FRAME_BLOCKS
    talk(holder, victim, seconds=5)
    assert honest.ref in victim.parts.dag.blocks


def test_an_author_whose_blocks_are_pushed_out_cannot_vouch_for_one_chain_of_twins_after_another(monkeypatch):
    """C and D collude. Each of C's blocks for one round is pushed out by the chain of D's that it names."""
    monkeypatch.setattr(waiting, "MAX_BLOCKS_PER_PEER", 2)
    node, _ = ahead_and_behind()
    absent = [make_block(COMMITTEE, author, 39, []) for author in range(3)]
    for mark in range(1, 20):
        chain = []
        for round in range(10, 14):
            chain.append(
                make_block(
                    COMMITTEE, 3, round, [*chain[-1:], *honest_blocks_of(round - 1)], timestamp_ms=mark
                )
            )
        node.hear(push(make_block(COMMITTEE, 2, 40, [*absent, chain[-1]]), *reversed(chain)))
    assert set(node.parts.waiting.liars) == {2, 3}
    assert len(node.parts.dag.slot(10, 3)) <= 4


def test_a_slots_second_twin_is_decoded_only_for_its_commit():
    operation = make_operation(GENESIS)
    twin, decoy = (make_block(COMMITTEE, 3, 1, [], carried) for carried in ([operation], []))
    rounds = [[*honest_blocks_of(1), twin]]
    for round in range(2, 5):
        rounds.append([make_block(COMMITTEE, author, round, rounds[-1]) for author in range(4)])
    node = Lone()
    node.hear(push(decoy, *rounds[1], *rounds[0]))
    assert not node.parts.dag.blocks[twin.ref].operations and not node.parts.pool.in_flight
    node.hear(push(*rounds[2], *rounds[3]))
    assert node.replica.ledger.judged(operation.id)
