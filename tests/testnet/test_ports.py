import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from refundnet_testnet.network import NetworkError, ports
from refundnet_testnet.network.ports import LOOPBACK, MAX_NODES, Ports, claim_ports


def test_networks_that_start_together_get_different_blocks():
    together = Barrier(16, timeout=60)

    def claim(_):
        together.wait()
        with claim_ports(4) as claimed:
            together.wait()
            return claimed

    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(claim, range(16)))) == 16


def test_a_block_is_taken_while_it_is_claimed_or_its_relay_listens(monkeypatch):
    def refused():
        with pytest.raises(NetworkError, match="no block of ports is free"), claim_ports(4):
            pass

    with claim_ports(4) as claimed:
        monkeypatch.setattr(ports, "_BLOCK_STARTS", range(claimed.first, claimed.first + 1))
        refused()
        relay = socket.create_server((LOOPBACK, claimed.control))
    with relay:
        refused()


def test_the_largest_network_fits_its_block_with_no_port_used_twice():
    used = ports._used(Ports(0), range(MAX_NODES))
    assert len(set(used)) == len(used) == 1 + 2 * MAX_NODES + MAX_NODES * (MAX_NODES - 1)
    assert 0 < min(used) <= max(used) < ports._BLOCK_STARTS.step
