"""Sealed evidence between real nodes."""

import os
from contextlib import ExitStack

import pytest

from refundnet import ApiError, Client, Key
from refundnet_protocol.ledger.cases.records import MAX_FILE_BYTES, PIECE_BYTES
from refundnet_testnet.network import Plan, running
from refundnet_testnet.network.layout import Layout
from tests.cases.test_sealed_files import fetch, keyed
from tests.fixtures import PATIENCE_S, make_trade, wait_until


def disputed(stack, network, node):
    """Light clients: the parties at one node, and a way to make an arbiter's at any."""

    def client(at, key):
        options = {"timeout": PATIENCE_S, "genesis": Layout(network.directory).genesis_file}
        return stack.enter_context(Client(network.apis[at], key, **options))

    keys = {each.id: Key.load(each.key_file) for each in network.arbiters}
    sealing_keys = {id: keyed(client(node, key)).sealing_key for id, key in keys.items()}
    buyer, seller = keyed(client(node, Key.generate())), keyed(client(node, Key.generate()))
    case = buyer.case(buyer.dispute(make_trade(buyer, seller), idempotency_key="dispute"))

    def arbiter(at, id):
        made = client(at, keys[id])
        made.sealing_key = sealing_keys[id]
        return made

    return buyer, case, arbiter


def wait_to_read(reader, case, number):
    """Its node may be a commit behind the giver's."""
    wait_until(
        lambda: any(
            each.kind == "share_evidence" and each.subject == case.id
            for each in reader.events(after=-1, agent=reader.id, follow=False)
        )
    )
    return fetch(reader, case, number)


def test_file_that_one_node_took_is_fetched_through_each(testnet):
    with ExitStack() as stack:
        buyer, case, arbiter = disputed(stack, testnet, 0)
        data = os.urandom(PIECE_BYTES + 1)
        sent = buyer.send_evidence(case, data, buyer.sealing_key)
        for node in (1, 2, 3):
            assert wait_to_read(arbiter(node, case.panel[node - 1]), case, sent.number) == data


@pytest.mark.long
def test_largest_file_outlives_its_node_reaches_a_second_panel_and_is_dropped_everywhere():
    # The arbiter's node is two links from every copy.
    links = [(one, other) for one in range(4) for other in range(one)] + [(0, 4), (1, 4), (3, 5)]
    plan = Plan(followers=2, links=links, policy={"panel_timeout": "25s", "evidence_retention": "1s"})
    with running(plan) as network, ExitStack() as stack:
        buyer, case, arbiter = disputed(stack, network, 4)
        data = os.urandom(MAX_FILE_BYTES)
        sent = buyer.send_evidence(case, data, buyer.sealing_key)
        assert sent.nodes == 3
        network.kill(4, 0)
        first = arbiter(5, case.panel[0])
        assert wait_to_read(first, case, sent.number) == data
        network.start(0, 4)

        wait_until(lambda: first.case(case).panel_number == 2)
        second = first.case(case)
        first.share_evidence(case, first.sealing_key)
        newcomer = arbiter(5, min(set(second.panel) - set(case.panel)))
        assert wait_to_read(newcomer, case, sent.number) == data

        def pieces():
            return list(network.directory.glob("**/data/evidence/*"))

        assert len(pieces()) == 3 * 33
        for each in second.panel[:2]:
            arbiter(5, each).vote(second, "reject", idempotency_key="vote")
        wait_until(lambda: not pieces())
        with pytest.raises(ApiError, match="dropped"):
            fetch(newcomer, case, sent.number)
