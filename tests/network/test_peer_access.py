"""Who may follow a node, and so read its whole ledger."""

import pytest
import trio

from refundnet import Client, Key
from refundnet.files.genesis import load_genesis
from refundnet.server.transport.frames import Hello
from refundnet.server.transport.link import Link
from refundnet.server.transport.stack import Identity
from refundnet.web.addresses import parse_address
from refundnet_testnet.network import Plan, running
from tests.fixtures import PATIENCE_S, make_trade
from tests.network.nodes import Operated, found_alone


def is_told_anything(port, network, key, then=None):
    """Joins as a peer. With `then`, it calls that once it hears something, and stays until dropped."""

    async def join():
        told = trio.Event()

        async def hear(*_):
            told.set()

        async def react():
            await told.wait()
            await trio.to_thread.run_sync(then) if then else nursery.cancel_scope.cancel()

        with trio.fail_after(PATIENCE_S):
            async with (
                await trio.open_tcp_stream("127.0.0.1", port) as stream,
                trio.open_nursery() as nursery,
            ):
                nursery.start_soon(react)
                await Link(stream, dialed=True).run(Identity(key.seed), Hello(network), lambda _: None, hear)
                nursery.cancel_scope.cancel()
        return told.is_set()

    return trio.run(join)


def test_only_listed_and_admitted_keys_may_follow_and_a_dismissed_one_is_dropped(tmp_path, ports):
    sponsor, listed, agent = (Key.generate() for _ in range(3))
    acme = {"sponsor": sponsor.id, "bounds": {"credit": "100"}}
    genesis, key = found_alone(tmp_path, admission="sponsored", named_subgraphs={"acme": acme})
    options = ("--key", key, "--peer-access", "members", "--allowed-peers", listed.id)
    node, at = Operated(tmp_path, ports, 0, genesis, *options), (ports.p2p(0), load_genesis(genesis).network)
    with node.running(), Client(node.api, sponsor, timeout=PATIENCE_S) as client:
        assert not is_told_anything(*at, agent)
        node.wait_for("peer turned away", agent.id)
        assert is_told_anything(*at, listed)
        assert client.admit(agent.id, idempotency_key="in").accepted
        assert is_told_anything(*at, agent, then=lambda: client.dismiss(agent.id, idempotency_key="out"))
        assert not is_told_anything(*at, agent)


@pytest.mark.long
def test_validators_need_not_be_listed():
    plan = Plan(direct=True, node_settings={at: {"peer_access": "members"} for at in range(4)})
    with (
        running(plan) as net,
        Client(net.apis[0], Key.generate(), timeout=PATIENCE_S) as payer,
        Client(net.apis[3], Key.generate(), timeout=PATIENCE_S) as payee,
    ):
        assert payee.refund(make_trade(payer, payee), "1", idempotency_key="k").accepted
        port = parse_address(net.nodes[0].p2p).port
        assert not is_told_anything(port, load_genesis(net.genesis_file).network, Key.generate())
