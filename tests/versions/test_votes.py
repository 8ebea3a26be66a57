"""The vote for a version, on a bare ledger."""

import pytest

from refundnet_protocol.genesis import Validator
from refundnet_protocol.upgrades import split_version, with_version
from tests.ledger.world import World, agent, seats

REAL = seats("ab")
SEAT = with_version((), 2)[0]


def test_the_switch_ends_the_dag_and_outlives_restarts_and_later_changes():
    world = World(protocol_version=1, validators=tuple("abcd"))
    assert world.upgrade().verdict == "CHANGE_ENACTED"
    for change, dag in (({}, 1), ({"panel_size": 1}, 1), ({"validators": "abc"}, 2)):
        if change:
            assert world.change(**change).verdict == "CHANGE_ENACTED"
        world.restart()
        assert (world.state.rules.version, world.state.dag) == (2, dag)
        assert SEAT not in world.state.validators


def test_the_version_in_force_cannot_be_voted_for_again():
    assert World(protocol_version=2).upgrade(2).verdict == "INVALID_CHANGE"


def test_a_ledger_judges_nothing_under_a_version_that_its_release_lacks():
    world = World()
    old = world.edge("a", "b", 1)
    world.upgrade(99)
    world.restart()
    assert world.ledger.receipts(old.operation) == [old]
    with pytest.raises(ValueError, match="cannot run protocol version 99"):
        world.commit()


@pytest.mark.parametrize(
    "listed",
    [
        (SEAT,),
        (SEAT, *REAL),
        with_version((*REAL, SEAT), 3),
        (*REAL, Validator(SEAT.name, agent("c"))),
        with_version(REAL, 1),
    ],
)
def test_only_one_true_seat_at_the_end_names_a_version(listed):
    assert split_version(listed) == (listed, None)
