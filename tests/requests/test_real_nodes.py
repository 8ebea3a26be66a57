"""A request that goes round three agents, on three processes that die between its steps."""

import json
from contextlib import ExitStack

import httpx
import pytest

from refundnet import Client, Key, Ruling
from refundnet_testnet.network import Plan, running
from tests.fixtures import PATIENCE_S, make_trade

ANSWER = "C bears the cost.\n\x1b[2J"


@pytest.mark.long
def test_circular_delegation_is_stopped_and_decided_across_restarts_while_others_go_on():
    plan = Plan(validators=1, followers=2, direct=True, node_settings={0: {"log_format": "json"}})
    with running(plan) as network, ExitStack() as closing:

        def client(node, key=None):
            return closing.enter_context(
                Client(network.apis[node], key or Key.generate(), timeout=PATIENCE_S)
            )

        def restart(node):
            network.kill(node)
            network.start(node)
            network.wait_ready(node)

        a, b, c, d, e = (client(node) for node in (0, 1, 2, 1, 2))
        a_b, b_c, c_a = make_trade(a, b), make_trade(b, c), make_trade(c, a)
        first = a.request_refund(a_b, "10", idempotency_key="r")
        restart(0)
        second = b.delegate(first, b_c, idempotency_key="d")
        restart(2)
        blocked = c.delegate(second, c_a, idempotency_key="d")
        assert (blocked.verdict, blocked.detail["path"]) == ("ANCESTOR_LOOP", [a.id, b.id, c.id, a.id])
        assert client(0, c.key).delegate(second, c_a, idempotency_key="d") == blocked

        d_e = make_trade(d, e)
        other = d.request_refund(d_e, "5", idempotency_key="r")
        assert e.refund(d_e, "5", idempotency_key="f").verdict == "REFUND_APPROVED"
        assert (e.thread(other).state, e.thread(second).state) == ("REFUNDED", "ESCALATED")

        case = c.case(blocked)
        for account in [each for each in network.arbiters if each.id in case.panel][:2]:
            arbiter = client(1, Key.load(account.key_file))
            arbiter.vote(case, Ruling("answer", answer=ANSWER), idempotency_key="v")
        resumed = next(a.events(after=first.sequence, agent=a.id, kind="thread_resumed"))
        assert resumed.notice.detail["ruling"]["answer"] == ANSWER
        assert a.thread(second).escalation.ruling["answer"] == ANSWER

        assert c.thread(a.thread(second)).state == "OPEN"

        metrics = httpx.get(f"{network.apis[0]}/metrics", trust_env=False, timeout=PATIENCE_S).text
        assert 'refundnet_guard_blocks_total{guard="ancestry"} 1.0' in metrics
        network.stop(2, 0)
        logged = [json.loads(line) for line in network.log(0).splitlines() if '"loop guard"' in line]
        assert [line["receipt"] for line in logged] == [blocked.id]
        assert all(agent.id in str(logged[0]["detail"]) for agent in (a, b, c))
        assert "C bears the cost." in network.log(2)
        assert "\x1b" not in network.log(0) + network.log(2)
