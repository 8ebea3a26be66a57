from contextlib import ExitStack, closing

import pytest

from refundnet_testnet.rails.chain import LocalChain
from tests.fixtures import PATIENCE_S, Solo
from tests.x402_hooks.market import Market


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    assets = {"usdc": {"decimals": 6, "bound": "10"}}
    with closing(Solo(tmp_path_factory.mktemp("solo"), policy={"assets": assets})) as solo:
        yield solo


@pytest.fixture
def open_market(tmp_path):
    with LocalChain() as chain, ExitStack() as stack:
        # Only a test mines empty blocks.
        chain.node.block_time = PATIENCE_S
        yield lambda node: Market(node, chain, tmp_path, stack)


@pytest.fixture
def market(node, open_market):
    return open_market(node)
