from contextlib import ExitStack, closing

import pytest

from refundnet.rails import Reconciler
from refundnet_testnet.rails.chain import LocalChain
from refundnet_testnet.rails.stripe_api import LocalStripe
from tests.fixtures import PATIENCE_S, Solo
from tests.rails.worlds import OnChain, OnStripe


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    assets = {"usdc": {"decimals": 6}, "yen": {"decimals": 0}}
    with closing(Solo(tmp_path_factory.mktemp("solo"), policy={"assets": assets})) as solo:
        yield solo


@pytest.fixture
def shop(node):
    return node.client()


@pytest.fixture
def chain():
    with LocalChain() as local:
        # Only a test mines empty blocks.
        local.node.block_time = PATIENCE_S
        yield local


@pytest.fixture
def stripe():
    with LocalStripe() as local:
        yield local


@pytest.fixture(params=["evm", "gasless", "stripe"])
def world(request):
    if request.param == "stripe":
        return OnStripe(request.getfixturevalue("stripe"))
    return OnChain(request.getfixturevalue("chain"), gasless=request.param == "gasless")


@pytest.fixture
def follow(shop, tmp_path):
    """`follow(rail)` gives the shop's reconciler after its first pass. A second call is a restart."""
    with ExitStack() as stack:

        def start(rail, **options):
            reconciler = Reconciler(shop, rail, tmp_path / "journal.db", **{"patience": "0", **options})
            assert stack.enter_context(reconciler).run_once().problems == []
            return reconciler

        yield start
