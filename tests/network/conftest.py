import pytest

from refundnet_testnet.network.ports import claim_ports
from tests.testnet.conftest import command, refusal

__all__ = ["command", "refusal"]


@pytest.fixture
def ports():
    with claim_ports(4) as claimed:
        yield claimed
