import pytest

from refundnet_protocol.consensus.commit_rule import decide
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import DEPTH, Linearizer
from refundnet_protocol.genesis import quorum_of
from tests.consensus.dags import build, committee_of

COMMITTEE = committee_of(4)
SIX = "D2 <- A1 C1 D1; A3 B3 <- A2 B2 C2; C3 D3 <- A2 B2 D2"

# Leaders are B1, C2, D3, A4, B5 and so on. "-" is a skipped slot, and "*" marks a decision through an anchor.
CASES = [
    (2, "", ""),
    (3, "", "B1"),
    (3, "B1 absent", "-"),
    (3, "A2 B2 C2 D2 <- A1 C1 D1", "-"),
    (3, "C2 D2 <- A1 C1 D1", ""),
    (6, SIX, "B1*"),
    (9, "C5 D5 <- B4 C4 D4", "B1 C2 D3 -* B5 C6 D7"),
    (3, "twin B1'; D2 <- A1 B1' C1 D1", "B1"),
    (6, "twin B1'; C2 D2 <- A1 B1' C1 D1", "-* C2 D3 A4"),
    (7, f"{SIX}; A4 absent", "B1* -* D3 - B5"),
    (7, f"{SIX}; C5 D5 <- B4 C4 D4", ""),
    (6, "D2 <- A1 C1 D1; B3 <- A2 B2 C2; A3 C3 D3 <- A2 C2 D2; A4 <- A3 C3 D3", "-* C2 D3 A4"),
]


def dag_of(blocks):
    dag = Dag(COMMITTEE)
    for block in blocks.values():
        dag.add(block)
    return dag


def commits_of(blocks):
    """The names in each commit, and the commits with their vectors."""
    dag = dag_of(blocks)
    names = {block.ref: name for name, block in blocks.items()}
    linearizer = Linearizer(dag)
    commits, vectors, given_up = [], {}, []
    for decision in decide(dag, 1):
        if decision.leader:
            commit, _ = linearizer.commit(decision.leader)
            commits.append((" ".join(names[ref] for ref in commit.blocks), commit))
            vectors.update({names[ref]: linearizer.vectors[ref] for ref in commit.blocks})
            given_up += [names[block.ref] for block in linearizer.collect_garbage()]
    return commits, vectors, given_up


@pytest.mark.parametrize(("last_round", "departures", "expected"), CASES, ids=map(str, range(1, 13)))
def test_the_commit_rule_decides_each_drawn_dag(last_round, departures, expected):
    blocks = build(COMMITTEE, last_round, departures)
    names = {block: name for name, block in blocks.items()}
    decisions = decide(dag_of(blocks), 1)
    assert (
        " ".join(names.get(leader, "-") + "*" * (not direct) for _, leader, direct in decisions) == expected
    )


def test_any_two_quorums_share_an_honest_validator_and_the_honest_make_one():
    for size in range(1, 101):
        liars = (size - 1) // 3
        assert 2 * quorum_of(size) - size > liars
        assert quorum_of(size) <= size - liars
    assert [quorum_of(size) for size in (1, 4, 5, 6, 20)] == [1, 3, 4, 5, 14]


def test_twins_of_one_author_count_as_one_certificate():
    blocks = build(COMMITTEE, 3, "twin A3'; D2 <- A1 C1 D1; C3 D3 <- B2 C2 D2")
    assert decide(dag_of(blocks), 1) == []


def test_a_commit_is_the_leaders_uncommitted_past_with_the_lower_median_time():
    commits, vectors, _ = commits_of(build(COMMITTEE, 5))
    assert [names for names, _ in commits] == ["B1", "A1 C1 D1 C2", "A2 B2 D2 D3"]
    assert [commit.timestamp_ms for _, commit in commits] == [0, 1001, 2001]
    assert (vectors["B1"], vectors["C2"], vectors["D3"]) == ((0, 1, 0, 0), (1, 1, 2, 1), (2, 2, 2, 3))


def test_both_twins_are_committed_when_others_refer_to_both():
    commits, _, _ = commits_of(build(COMMITTEE, 6, "twin A1'; D2 <- A1' B1 C1 D1"))
    assert {"A1", "A1'"} <= {name for names, _ in commits for name in names.split()}


@pytest.mark.parametrize(("returns_in", "committed"), [(DEPTH + 1, True), (DEPTH + 5, False)])
def test_a_block_far_below_the_last_leader_is_never_committed(returns_in, committed):
    # Nobody refers to A1 until its author comes back.
    silent = " ".join(f"A{round}" for round in range(2, returns_in))
    back = f"A{returns_in} <- A1 " + " ".join(f"{letter}{returns_in - 1}" for letter in "BCD")
    blocks = build(COMMITTEE, returns_in + 9, f"{silent} absent; B2 C2 D2 <- B1 C1 D1; {back}")
    _, vectors, given_up = commits_of(blocks)
    assert ("A1" in vectors, given_up) == (committed, [] if committed else ["A1"])
    assert f"A{returns_in}" in vectors
