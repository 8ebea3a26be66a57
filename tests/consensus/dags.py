"""Hand-built DAGs. Blocks are named as in `B1`, and a twin as in `B1'`."""

from refundnet_protocol.consensus.block import sign_block
from refundnet_protocol.consensus.commit import first_checkpoint
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.versions import NEWEST_VERSION
from refundnet_testnet.sim.cluster import node_key

KEYS = [node_key(index) for index in range(10)]


def committee_of(size, network=bytes(32), version=NEWEST_VERSION):
    return Committee(network, 0, tuple(key.public for key in KEYS[:size]), version)


def make_block(committee, author, round, parents, operations=(), timestamp_ms=0, vote=None):
    refs = sorted((parent.ref for parent in parents), key=lambda ref: (ref.author != author, ref.author))
    vote = vote or first_checkpoint(committee.network)
    return sign_block(committee, KEYS[author], author, round, timestamp_ms, refs, operations, vote)


def build(committee, last_round, departures=""):
    """Each block's parents are the unprimed blocks of the round before, unless the departures differ."""
    given, absent, twins = {}, [], []
    for clause in filter(None, departures.split("; ")):
        if clause.endswith(" absent"):
            absent += clause.split()[:-1]
        elif clause.startswith("twin "):
            twins += clause.split()[1:]
        else:
            children, parents = clause.split(" <- ")
            given.update(dict.fromkeys(children.split(), parents.split()))
    letters = "ABCDEFGHIJ"[: committee.size]
    blocks = {}
    for round in range(1, last_round + 1):
        usual = [name for letter in letters if (name := f"{letter}{round - 1}") in blocks]
        for author, letter in enumerate(letters):
            for name in (f"{letter}{round}", f"{letter}{round}'"):
                if name not in absent and (name in twins or not name.endswith("'")):
                    parents = [blocks[parent] for parent in given.get(name, usual)]
                    time_ms = 1000 * round + author + 500 * (name in twins)
                    blocks[name] = make_block(committee, author, round, parents, timestamp_ms=time_ms)
    return blocks
