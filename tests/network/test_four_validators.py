"""Four validators on real processes. The tests share them, and each leaves them whole."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psutil
import pytest
import trio

from refundnet import Client, Key, RefundnetError
from refundnet.cli import main
from refundnet.files.genesis import load_genesis
from refundnet.server.transport.frames import Hello
from refundnet.server.transport.link import Link
from refundnet.server.transport.stack import Identity
from refundnet_protocol.policy import Asset
from refundnet_testnet.flood.command import endure
from refundnet_testnet.network import Plan, running
from tests.fixtures import PATIENCE_S, make_trade, wait_until
from tests.network.nodes import Operated, answer
from tests.testnet.faults import FaultCases, Sale, assert_all_agree, get, heights


@pytest.fixture(scope="module")
def net():
    with running(Plan(bound="5000", policy={"panel_timeout": "5s"})) as network:
        yield network
        pids = [member.pid for member in network.hosts.presence().values() if member.pid]
    assert not any(map(psutil.pid_exists, pids))
    assert not network.directory.exists()


class TestFaults(FaultCases):
    pass


def test_the_keys_that_it_reports_are_those_in_the_policy(net, command):
    shown = command(net.directory, "status")
    policy = load_genesis(net.genesis_file).policy
    assert {Key.load(arbiter["key_file"]).public for arbiter in shown["arbiters"]} == {*policy.arbiters}
    assert policy.assets == (Asset("credit", 2, 500_000, Key.load(shown["issuer"]["key_file"]).public),)
    assert (len(policy.arbiters), policy.panel_timeout_ms) == (5, 5000)


def test_a_relay_that_died_comes_back_with_the_faults_that_it_had(net):
    net.heal()
    sale = Sale(net)
    net.partition([0, 1])
    net.hosts.kill(["relay"])
    net.start(0)
    assert net.hosts.presence()["relay"].state == "running"
    assert sale.refund(0, "10", "split", timeout=2).status == "pending"
    net.heal()
    assert_all_agree(net)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("up", "holds a testnet that is up"),
        ("kill 0 4", "there is no node 4; this testnet has nodes 0 to 3"),
        ("wipe node1", "'node1' names no nodes"),
        ("partition 0,1 1,2", "node 1 is in two groups"),
        ("partition 0,1,2,3", "every node in one group"),
        ("partition 0,1 2,9", "there is no node 9"),
        ("partition 0,,1", "names no nodes"),
        ("slow 200", "is not a duration"),
        ("slow 2m", "from 0 to 60000"),
    ],
)
def test_a_bad_command_says_why_and_changes_nothing(net, refusal, words, cause):
    before = net.hosts.presence(), net.links()
    assert cause in refusal(net.directory, *words.split())
    assert (net.hosts.presence(), net.links()) == before


def equivocations(net):
    metrics = "".join(answer(f"{api}/metrics").text for api in net.apis)
    return [float(found) for found in re.findall(r'events_total{event="equivocation"} (.*)', metrics)]


def test_killing_all_four_under_load_changes_no_receipt_that_a_client_saw(net):
    net.heal()
    net.wait_ready()
    seen, killed = [], threading.Event()

    def keep_refunding(api):
        with (
            Client(api, Key.generate(), timeout=2) as seller,
            Client(api, Key.generate(), timeout=2) as buyer,
        ):
            for number in count():
                if killed.is_set():
                    return
                try:
                    receipt = seller.refund(make_trade(buyer, seller), "1", idempotency_key=str(number))
                except RefundnetError:
                    continue
                seen.extend([receipt] if receipt.verdict else [])

    with ThreadPoolExecutor() as pool:
        agents = [pool.submit(keep_refunding, api) for api in net.apis]
        try:
            wait_until(lambda: len(seen) >= 16)
            net.kill(0, 1, 2, 3)
        finally:
            killed.set()
    assert [agent.exception() for agent in agents] == [None] * 4
    net.start(0, 1, 2, 3)
    net.wait_ready()
    assert_all_agree(net)
    for api in net.apis:
        with Client(api, timeout=PATIENCE_S) as client:
            assert [client.receipt(receipt.id, timeout=0) for receipt in seen] == seen
    assert equivocations(net) == [0] * 4


def test_a_validator_restored_from_an_old_backup_signs_no_round_twice(net, tmp_path):
    net.heal()
    home, backup = str(net.nodes[1].home), str(tmp_path / "old.db")
    sale = Sale(net)
    assert main(["node", "backup", "--home", home, "--out", backup]) == 0
    later = sale.refund(1, "40", "after-the-backup")
    net.stop(1)
    assert net.log(1).endswith("stopped")
    assert main(["node", "restore", backup, "--home", home]) == 0
    net.start(1)
    net.wait_ready()
    assert "own block not in log" in net.log(1)

    # The quorum now needs its signature.
    net.partition([0])
    assert sale.refund(1, "40", "after-the-backup") == later
    assert sale.refund(1, "50", "after-the-backup").verdict == "IDEMPOTENCY_CONFLICT"
    net.heal()
    assert_all_agree(net)
    assert equivocations(net) == [0] * 4


async def dial_from_another_network(port):
    link = Link(await trio.open_tcp_stream("127.0.0.1", port), dialed=True)
    return await link.run(Identity(Key.generate().seed), Hello(b"o" * 32), None, None)


def test_a_follower_behind_a_follower_stays_current_and_another_network_is_turned_away(net, tmp_path, ports):
    net.heal()
    near = Operated(tmp_path, ports, 0, net.genesis_file, "--peer", net.nodes[0].p2p)
    far = Operated(tmp_path, ports, 1, net.genesis_file, "--peer", near.p2p)
    with near.running(until="started"), far.running("--no-discover"):
        sale = Sale(net)
        sale.apis = [*net.apis, far.api]
        assert sale.refund(4, "60", "from-afar").verdict == "REFUND_APPROVED"
        assert sale.refund(0, "60", "nearby").verdict == "AMOUNT_EXCEEDED"
        height = heights(net)[0]
        wait_until(lambda: get(far.api, "/v1/status")["height"] >= height)
        assert len({get(api, f"/v1/commits/{height}")["digest"] for api in (far.api, net.apis[0])}) == 1
        assert "another network" in trio.run(dial_from_another_network, ports.p2p(0))
        near.wait_for("peer turned away", "another network")
        assert get(far.api, "/v1/status")["peer_count"] == 1


@pytest.mark.parametrize("flood", ["held-connections", "operations", "peer-tiny-frames"])
def test_refunds_commit_while_their_node_is_flooded(net, flood):
    net.heal()
    outcome = endure(net, flood, 1.5)
    assert outcome.approved and not outcome.failed


def test_all_hold_the_same_digest_at_every_height(net):
    net.heal()
    assert_all_agree(net)
    height = min(heights(net))
    histories = []
    for api in net.apis:
        page, digests = {"next": 0}, []
        while len(digests) < height:
            page = get(api, f"/v1/commits?after={page['next']}")
            digests += [(commit["height"], commit["digest"]) for commit in page["items"]]
        histories.append(digests[:height])
    assert [at for at, _ in histories[0]] == list(range(1, height + 1))
    assert histories == [histories[0]] * 4


@pytest.mark.long
def test_readers_of_a_full_ledger_leave_a_node_within_its_memory():
    assert main(["testnet", "flood", "heavy-reads", "unread-pages", "--duration", "5s"]) == 0
