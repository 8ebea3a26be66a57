"""A short seeded run of each fuzz target, which needs no fuzzer. `make fuzz` is the long one."""

from random import Random

import pytest

from tests.fuzz.mutation import mutate
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.long
def test_no_mutated_input_raises(name):
    seeds, run = TARGETS[name]()
    random = Random(name)
    assert len(seeds) >= 4
    for _ in range(100):
        run(mutate(random.choice(seeds), random))
