"""What every fault command does to four validators. The same cases run on processes and on Docker."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from refundnet import Client, Key
from tests.fixtures import PATIENCE_S, wait_until


def get(api, path, timeout=PATIENCE_S):
    return httpx.get(api + path, timeout=timeout, trust_env=False, verify=False).raise_for_status().json()


def readiness(api):
    return httpx.get(f"{api}/readyz", timeout=PATIENCE_S, trust_env=False, verify=False)


def states(shown):
    return [node["state"] for node in shown["nodes"]]


def heights(net):
    return [get(api, "/v1/status")["height"] for api in net.apis]


def assert_all_agree(net):
    height = max(heights(net))
    wait_until(lambda: min(heights(net)) >= height)
    assert len({get(api, f"/v1/commits/{height}")["digest"] for api in net.apis}) == 1


class Sale:
    """A recorded trade of 100 that allows several refunds."""

    def __init__(self, net):
        self.apis, self.payee = net.apis, Key.generate()
        payer = Key.generate()
        with Client(net.apis[0], self.payee) as seller, Client(net.apis[0], payer) as buyer:
            offer = seller.offer(
                payer=payer.id, amount="100", asset="credit", reference=uuid.uuid4().hex, max_refunds=9
            )
            self.trade = buyer.accept(offer, timeout=PATIENCE_S)

    def refund(self, node, amount, key, timeout=PATIENCE_S):
        with Client(self.apis[node], self.payee) as seller:
            return seller.refund(self.trade, amount, idempotency_key=key, timeout=timeout)


class FaultCases:
    @pytest.fixture
    def sale(self, net):
        net.heal()
        net.wait_ready()
        sale = Sale(net)
        assert_all_agree(net)
        return sale

    def test_an_even_split_decides_nothing_and_then_one_of_two_rival_refunds_wins(self, net, sale, command):
        def race(timeout):
            with ThreadPoolExecutor() as pool:
                return list(pool.map(lambda node: sale.refund(node, "60", f"via-{node}", timeout), (0, 2)))

        shown = command(net.directory, "partition", "0,1", "2,3")
        cut = [(link["one"], link["other"]) for link in shown["faulty_links"] if link["cut"]]
        assert cut == [(0, 2), (0, 3), (1, 2), (1, 3)]
        assert [(receipt.status, receipt.verdict) for receipt in race(2)] == [("pending", None)] * 2
        wait_until(lambda: "2 of 4 validators reachable, 3 needed" in readiness(net.apis[0]).text)
        assert readiness(net.apis[0]).status_code == 503

        assert command(net.directory, "heal")["faulty_links"] == []
        assert sorted(receipt.verdict for receipt in race(PATIENCE_S)) == [
            "AMOUNT_EXCEEDED",
            "REFUND_APPROVED",
        ]
        assert sale.refund(1, "40.01", "too-much").verdict == "AMOUNT_EXCEEDED"
        assert sale.refund(3, "40", "the-rest").verdict == "REFUND_APPROVED"
        assert_all_agree(net)

    def test_three_go_on_while_one_is_cut_off(self, net, sale, command):
        command(net.directory, "partition", "3")
        assert sale.refund(3, "10", "alone", timeout=1).status == "pending"
        assert sale.refund(0, "10", "majority").verdict == "REFUND_APPROVED"
        assert heights(net)[3] < heights(net)[0]

        command(net.directory, "heal")
        assert sale.refund(3, "10", "alone").verdict == "REFUND_APPROVED"
        assert_all_agree(net)

    def test_a_paused_node_answers_nothing_and_catches_up_when_resumed(self, net, sale, command, refusal):
        assert states(command(net.directory, "pause", 1)) == ["running", "paused", "running", "running"]
        with pytest.raises(httpx.TimeoutException):
            get(net.apis[1], "/v1/status", timeout=0.5)
        assert "node1 is paused; resume it first" in refusal(net.directory, "start", 1)
        assert sale.refund(0, "10", "meanwhile").verdict == "REFUND_APPROVED"

        assert states(command(net.directory, "resume", 1)) == ["running"] * 4
        assert_all_agree(net)

    def test_a_slow_link_holds_a_commit_for_at_least_a_round_trip(self, net, sale, command):
        shown = command(net.directory, "slow", "200ms")
        assert [link["delay_ms"] for link in shown["faulty_links"]] == [200] * 6
        sent_at = time.monotonic()
        assert sale.refund(0, "10", "slow").verdict == "REFUND_APPROVED"
        assert time.monotonic() - sent_at >= 0.4

        shown = command(net.directory, "slow", "0", 0, 1)
        assert [(link["one"], link["other"]) for link in shown["faulty_links"]] == [(2, 3)]

    def test_a_killed_node_starts_again_with_its_addresses_and_its_data(self, net, sale, command, refusal):
        before = command(net.directory, "status")["nodes"][2]
        command(net.directory, "pause", 2)
        assert states(command(net.directory, "kill", 2)) == ["running", "running", "stopped", "running"]
        assert command(net.directory, "kill", 2)["nodes"][2]["pid"] is None
        assert "node2 is stopped; start it first" in refusal(net.directory, "pause", 2)
        assert sale.refund(0, "10", "meanwhile").verdict == "REFUND_APPROVED"

        # Cut off, it can have only what it kept.
        command(net.directory, "partition", "2")
        after = command(net.directory, "start", 2)["nodes"][2]
        assert (after["api"], after["p2p"]) == (before["api"], before["p2p"])
        assert after["pid"] not in (None, before["pid"])
        assert after["height"] >= before["height"] > 0
        command(net.directory, "heal")
        assert_all_agree(net)

    def test_a_wiped_validator_comes_back_empty_and_then_signs_again(self, net, sale, command):
        first = sale.refund(3, "10", "before")
        assert states(command(net.directory, "wipe", 3)) == ["running", "running", "running", "stopped"]
        command(net.directory, "partition", "3")
        empty = command(net.directory, "start", 3)["nodes"][3]
        assert (empty["height"], empty["ready"]) == (0, False)

        command(net.directory, "heal")
        net.wait_ready()
        assert_all_agree(net)
        assert sale.refund(3, "10", "before").id == first.id
        # Without node 0 there is no quorum unless node 3 signs.
        command(net.directory, "partition", "0")
        assert sale.refund(3, "10", "after").verdict == "REFUND_APPROVED"
