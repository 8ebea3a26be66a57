from contextlib import closing

import pytest

from refundnet import Key
from tests.agents.bank import Bank
from tests.fixtures import Solo


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Its bound is 100, and its one sponsor's 500. One arbiter rules, and three hear an appeal."""
    sponsor = Key.generate()
    policy = {
        "named_subgraphs": {"acme": {"sponsor": sponsor.id, "bounds": {"credit": "500"}}},
        "panel_size": 1,
        "appeal_window": "1h",
    }
    with closing(Solo(tmp_path_factory.mktemp("solo"), policy=policy, bound="100")) as solo:
        solo.sponsor = sponsor
        yield solo


@pytest.fixture
def light(node):
    return lambda key=None, **options: node.client(key, genesis=node.genesis, **options)


@pytest.fixture
def shop(light):
    return light()


@pytest.fixture
def ann(light):
    return light()


@pytest.fixture
def bank(tmp_path):
    return lambda account: Bank(tmp_path / "bank.db", account)
