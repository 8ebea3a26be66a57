"""The commit rule of Mysticeti-C (arXiv 2310.14821), as a read-only function of the DAG.

Each round has one leader, whose place in it is a slot. The next round votes for a block in that slot or
blames the slot, and the round after that certifies a block by having a quorum of its votes as parents.

Two quorums share an honest author. So at most one block of a slot is ever certified, and a slot with a
quorum of blames has none. If a quorum certifies a block, every block three or more rounds later has one
of those certificates in its past: a node that could not decide the slot directly gets the same answer
from a later committed leader, its anchor.
"""

from typing import NamedTuple

from refundnet_protocol.consensus.block import Block, BlockRef
from refundnet_protocol.consensus.dag import Dag


class LeaderStatus(NamedTuple):
    round: int
    # None if the slot is skipped.
    leader: Block | None
    direct: bool


def decide(dag: Dag, first_round: int) -> list[LeaderStatus]:
    """The decisions from `first_round` on, up to the first slot that is undecided."""
    decisions: list[LeaderStatus] = []
    while decision := _decide_directly(dag, first_round + len(decisions)):
        decisions.append(decision)
    undecided = first_round + len(decisions)
    # An anchor is three rounds later, and takes two more to commit.
    if dag.highest_round < undecided + 5:
        return decisions
    decided: dict[int, LeaderStatus] = {}
    for round in range(dag.highest_round - 1, undecided - 1, -1):
        decision = _decide_directly(dag, round) or _decide_indirectly(dag, round, decided)
        if decision:
            decided[round] = decision
    while decision := decided.get(first_round + len(decisions)):
        decisions.append(decision)
    return decisions


def is_vote(block: Block, leader: BlockRef) -> bool:
    return leader in block.parents


def is_blame(block: Block, round: int, leader: int) -> bool:
    return not any(ref.author == leader and ref.round == round for ref in block.parents)


def is_certificate(block: Block, votes: set[BlockRef], quorum: int) -> bool:
    return len(votes.intersection(block.parents)) >= quorum


def has_quorum_of_blames(dag: Dag, round: int) -> bool:
    leader = dag.committee.leader(round)
    slots = dag.round(round + 1).values()
    if candidates := dag.slot(round, leader):
        # Usually so many have voted that no count of the rest is needed.
        voters = sum(len(slot) == 1 and is_vote(slot[0], candidates[0].ref) for slot in slots)
        if len(slots) - voters < dag.committee.quorum:
            return False
    blamers = sum(any(is_blame(block, round, leader) for block in slot) for slot in slots)
    return blamers >= dag.committee.quorum


def has_quorum_of_votes(dag: Dag, round: int) -> bool:
    return any(
        len({ref.author for ref in _votes(dag, leader)}) >= dag.committee.quorum
        for leader in _candidates(dag, round)
    )


def _candidates(dag: Dag, round: int) -> list[Block]:
    return list(dag.slot(round, dag.committee.leader(round)))


def _votes(dag: Dag, leader: Block) -> set[BlockRef]:
    slots = dag.round(leader.round + 1).values()
    return {block.ref for slot in slots for block in slot if is_vote(block, leader.ref)}


def _decide_directly(dag: Dag, round: int) -> LeaderStatus | None:
    quorum = dag.committee.quorum
    if dag.has_quorum(round + 2):
        for leader in _candidates(dag, round):
            votes = _votes(dag, leader)
            slots = dag.round(round + 2).values()
            if sum(any(is_certificate(block, votes, quorum) for block in slot) for slot in slots) >= quorum:
                return LeaderStatus(round, leader, direct=True)
    if dag.has_quorum(round + 1) and has_quorum_of_blames(dag, round):
        return LeaderStatus(round, None, direct=True)
    return None


def _decide_indirectly(dag: Dag, round: int, decided: dict[int, LeaderStatus]) -> LeaderStatus | None:
    later = round + 3
    while later in decided and decided[later].leader is None:
        later += 1
    anchor = decided[later].leader if later in decided else None
    if anchor is None:
        return None
    witnesses = [block for block in dag.past(anchor, round + 2) if block.round == round + 2]
    for leader in _candidates(dag, round):
        votes = _votes(dag, leader)
        if any(is_certificate(block, votes, dag.committee.quorum) for block in witnesses):
            return LeaderStatus(round, leader, direct=False)
    return LeaderStatus(round, None, direct=False)
