"""Whatever order a DAG's blocks come in, and wherever the node restarts, the commits are the same."""

from functools import cache
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet_protocol.consensus import archive
from refundnet_protocol.gossip.messages import Blocks, encode_message
from refundnet_protocol.replica import Replica
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.sim.cluster import make_genesis
from tests.consensus.dags import KEYS, committee_of, make_block
from tests.consensus.nets import POLICY, make_operation

PEER = KEYS[9].public
ROUGH_ROUNDS = 26


@cache
def random_dag(size, seed):
    """Absent blocks, stale parents and one equivocator; then some calm rounds, which decide every slot."""
    random = Random(seed)
    genesis = make_genesis(size, POLICY)
    committee = committee_of(size, genesis.network)
    liar = random.randrange(size)
    operations = [make_operation(genesis, number=number) for number in range(8)]
    latest, previous, blocks = {}, [], []
    for round in range(1, ROUGH_ROUNDS + 8):
        rough = round <= ROUGH_ROUNDS
        authors = random.sample(range(size), random.choice((committee.quorum, size, size)) if rough else size)
        made = {}
        for author in authors:
            for twin in range(2 if rough and author == liar and random.random() < 0.5 else 1):
                count = random.randint(min(committee.quorum, len(previous)), len(previous))
                recent = random.sample(previous, count) if rough else previous
                stale = [other for other in latest if other not in previous and random.random() < 0.5]
                parents = [random.choice(latest[other]) for other in recent + stale]
                carried = random.sample(operations, random.random() < 0.1)
                time_ms = round * 100 + 2 * random.randrange(200) + twin
                made.setdefault(author, []).append(
                    make_block(committee, author, round, parents, carried, time_ms)
                )
        latest.update(made)
        previous = authors
        blocks += [block for slot in made.values() for block in slot]
    return genesis, blocks


def commits_after(genesis, blocks, batch, restart_at):
    store = MemoryStore()
    by_ref = {block.ref: block for block in blocks}

    def start():
        replica = Replica(genesis, store, None, bytes(16), 0)
        replica.peer_connected(PEER, 0)
        return replica

    def deliver(replica, blocks):
        for at in range(0, len(blocks), batch):
            replica.receive(PEER, encode_message(Blocks(tuple(b.raw for b in blocks[at : at + batch]))), 0)
            output = replica.flush(0)
            assert not output.drops
            store.apply(output.writes)

    deliver(start(), blocks[:restart_at])
    replica = start()
    deliver(replica, blocks)
    # A second twin is let go until a block refers to it, and then has to be fetched.
    waiting = replica.parts.waiting
    for _ in range(ROUGH_ROUNDS):
        deliver(replica, [by_ref[ref] for ref in waiting.awaited if ref not in waiting.blocks])
    return archive.read_commits(store, 1, 100)


@cache
def commits_in_order(size, seed):
    return commits_after(*random_dag(size, seed), batch=500, restart_at=0)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    dag=st.tuples(st.sampled_from([4, 4, 5, 7]), st.integers(0, 20)),
    order=st.integers(0, 2**32),
    disorder=st.sampled_from([3, 20, 1000]),
    batch=st.sampled_from([1, 7, 50]),
    restart_at=st.integers(0, 130),
)
def test_any_delivery_order_gives_the_same_commits(dag, order, disorder, batch, restart_at):
    genesis, blocks = random_dag(*dag)
    random = Random(order)
    shuffled = [
        block for _, block in sorted(enumerate(blocks), key=lambda x: x[0] + disorder * random.random())
    ]
    expected = commits_in_order(*dag)
    assert expected[-1].commit.leader.round > ROUGH_ROUNDS
    assert commits_after(genesis, shuffled, batch, restart_at) == expected
