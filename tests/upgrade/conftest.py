import pytest

from refundnet_testnet.network.ports import claim_ports
from tests.upgrade.market import Market
from tests.upgrade.releases import install_release_1, this_release


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    return install_release_1(tmp_path_factory.mktemp("release-1"))


@pytest.fixture(scope="session")
def new():
    return this_release()


@pytest.fixture
def market(old, tmp_path):
    """Four validators, founded and running on release 1."""
    with claim_ports(5) as ports:
        market = Market(old, tmp_path, ports)
        try:
            market.start()
            yield market
        finally:
            market.kill()
