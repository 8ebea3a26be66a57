import pytest

from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.pacemaker import Pacemaker, Pacing
from tests.consensus.dags import build, committee_of

NOW = 10_000


def pacemaker_over(last_round, departures=""):
    dag = Dag(committee_of(4))
    for block in build(dag.committee, last_round, departures).values():
        dag.add(block)
    return Pacemaker(dag, 0, Pacing())


def d_absent(first, last):
    return " ".join(f"D{round}" for round in range(first, last + 1)) + " absent"


@pytest.mark.parametrize(
    ("last_round", "departures", "round", "first_undecided", "wait_ms"),
    [
        pytest.param(2, "", 3, 1, 0, id="leaders settled"),
        pytest.param(2, "B2 D2 absent", 3, 1, None, id="no quorum of parents"),
        pytest.param(2, "C2 absent", 3, 1, 250, id="last leader late"),
        pytest.param(2, "C2 D2 <- A1 C1 D1", 3, 1, 250, id="votes split"),
        pytest.param(3, "A3 absent; C2 D2 <- A1 C1 D1", 3, 1, 0, id="a quorum is ahead"),
        pytest.param(7, d_absent(5, 7), 8, 6, 250, id="leader seen four rounds ago"),
        pytest.param(7, d_absent(4, 7), 8, 6, 0, id="leader silent for longer"),
        pytest.param(11, d_absent(1, 11), 12, 5, 0, id="seven rounds undecided"),
        pytest.param(11, d_absent(1, 11), 12, 4, 500, id="eight rounds undecided"),
        pytest.param(15, d_absent(1, 15), 16, 4, 1000, id="twelve rounds undecided"),
        pytest.param(39, d_absent(1, 39), 40, 4, 4000, id="the time-out has a cap"),
    ],
)
def test_how_long_a_validator_waits_before_proposing(last_round, departures, round, first_undecided, wait_ms):
    due_ms = pacemaker_over(last_round, departures).due_ms(round, first_undecided, NOW, NOW)
    assert due_ms == (None if wait_ms is None else NOW + wait_ms)


@pytest.mark.parametrize(
    ("departures", "busy_from_ms", "wait_ms"),
    [
        ("A3 B3 C3 D3 absent", None, 1000),
        ("A3 B3 C3 D3 absent", NOW, 0),
        ("A3 B3 C3 D3 absent", NOW + 15, 15),
        ("A3 B3 C3 absent", None, 0),
        ("A3 B3 C3 absent", NOW + 15, 0),
    ],
)
def test_only_an_idle_validator_slows_to_the_heartbeat(departures, busy_from_ms, wait_ms):
    pacemaker = pacemaker_over(3, departures)
    pacemaker.proposed(NOW)
    assert pacemaker.due_ms(3, 1, busy_from_ms, NOW) == NOW + wait_ms


def test_rounds_have_no_pause_until_a_burst_is_spent_and_a_lull_restores_it():
    pacemaker = pacemaker_over(2)

    def waits_ms(now_ms, rounds):
        waits = []
        for _ in range(rounds):
            due_ms = pacemaker.due_ms(3, 1, now_ms, now_ms)
            waits.append(due_ms - now_ms)
            pacemaker.proposed(now_ms := due_ms)
        return waits

    assert waits_ms(NOW, 40) == 33 * [0] + 7 * [5]
    assert waits_ms(NOW + 200, 34) == 33 * [0] + [5]
    for _ in range(1000):
        pacemaker.proposed(NOW + 300)
    assert waits_ms(NOW + 300, 2) == [5, 5]
