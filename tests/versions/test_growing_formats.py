"""Records gain fields, and old bytes, ids and signatures stay as they are."""

from enum import StrEnum
from typing import Annotated, NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refundnet_protocol.encoding import Malformed, pack
from refundnet_protocol.genesis import genesis_from_dict, genesis_to_dict
from refundnet_protocol.plain import from_plain, to_plain
from refundnet_protocol.schema import Amount, Since, added_in, codec
from tests.ledger.world import World


class Colour(StrEnum):
    RED = "red"
    BLUE = "blue"


added_in(3, Colour.BLUE)


class Old(NamedTuple):
    name: str
    colour: Colour = Colour.RED


class Grown(NamedTuple):
    name: str
    colour: Colour = Colour.RED
    limit: Annotated[Amount | None, Since(2)] = None
    hold: Annotated[bool, Since(4)] = True


class Outer(NamedTuple):
    items: tuple[Grown, ...]
    last: Grown | None = None


grown = st.builds(
    Grown, st.text(max_size=3), st.sampled_from(Colour), st.none() | st.integers(1, 9), st.booleans()
)


def test_a_value_that_uses_nothing_new_keeps_its_bytes_and_its_json():
    old = codec(Old).encode(Old("a"))
    assert codec(Grown).encode(Grown("a")) == old
    assert codec(Grown).decode(old) == codec(Grown).load(old) == Grown("a")
    assert to_plain(Grown("a"), 2) == to_plain(Old("a"), 2)


@given(st.builds(Outer, st.lists(grown, max_size=2).map(tuple), st.none() | grown))
def test_a_grown_value_survives_every_spelling(value):
    data = codec(Outer).encode(value)
    assert codec(Outer).decode(data) == codec(Outer).load(data) == value
    assert from_plain(Outer, to_plain(value, 2), 2) == value


@pytest.mark.parametrize(
    "fields", [("a", "red", None), ("a", "red", b"\1", True), ("a",), ("a", "red", None, False, 1)]
)
def test_a_value_has_one_encoding(fields):
    with pytest.raises(Malformed):
        codec(Grown).decode(pack(fields))


@pytest.mark.parametrize(
    ("value", "version"),
    [(Grown("a"), 1), (Grown("a", limit=1), 2), (Grown("a", Colour.BLUE, 1), 3), (Grown("a", hold=False), 4)],
)
def test_a_value_needs_the_version_of_the_newest_thing_in_it(value, version):
    assert codec(Outer).version_of(Outer((Grown("b"), value))) == version
    assert codec(Outer).version_of(Outer((), value)) == version


def test_a_field_added_in_the_middle_is_our_own_fault():
    class Wrong(NamedTuple):
        new: Annotated[int, Since(2)] = 0
        old: int = 0

    with pytest.raises(TypeError, match="added fields come last"):
        codec(Wrong)


def test_a_genesis_names_its_version_only_from_the_second_on():
    first, second = World(protocol_version=1).genesis, World(protocol_version=2).genesis
    assert "protocol_version" not in genesis_to_dict(first) and genesis_to_dict(first)["format"] == 1
    assert genesis_from_dict({**genesis_to_dict(first), "protocol_version": 1}).network == first.network
    assert genesis_from_dict(genesis_to_dict(second)).network == second.network != first.network
    with pytest.raises(Malformed, match=r"protocol_version: .* upgrade refundnet"):
        genesis_from_dict({**genesis_to_dict(second), "protocol_version": 99})
