"""A short seeded run of each fuzz target, which needs no fuzzer. `make fuzz` is the long one."""

from random import Random

import pytest

from refundnet_protocol.encoding import pack
from tests.fuzz.mutation import mutate
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("value", [0, ((b"key",),), ((b"key", 1),), (("t", (1,), ("",), ()),), (-1, 1, b"")])
def test_a_stored_row_of_the_wrong_shape_raises_nothing_but_damage(value, stored_rows):
    seeds, run = stored_rows
    for place in range(len(seeds)):
        run(pack((place, value)))


@pytest.fixture(scope="module")
def stored_rows():
    return TARGETS["stored_rows"]()


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.long
def test_no_mutated_input_raises(name):
    seeds, run = TARGETS[name]()
    random = Random(name)
    assert len(seeds) >= 4
    for _ in range(100):
        run(mutate(random.choice(seeds), random))
