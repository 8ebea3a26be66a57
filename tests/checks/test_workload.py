from pathlib import Path

from refundnet_protocol.ledger.refunds.reasons import RefundDetail
from refundnet_protocol.policy import policy_from_dict, policy_to_dict
from refundnet_testnet.checks import History, check
from refundnet_testnet.checks.history import Answer, Status
from refundnet_testnet.checks.table import CHECKERS
from refundnet_testnet.workload import Workload, draw_policy, refunds
from refundnet_testnet.workload.solo import run_solo


def test_a_seed_gives_one_run():
    first, second, other = (list(run_solo(seed, 8000).entries()) for seed in (3, 3, 4))
    assert first == second != other


def test_every_drawn_policy_can_be_written_in_a_genesis_file():
    for policy in map(draw_policy, range(30)):
        assert policy_from_dict(policy_to_dict(policy)) == policy


def test_all_domains_together_hold_every_invariant():
    for seed in range(3):
        assert check(run_solo(seed)) == []


def test_the_refund_stories_reach_each_gate_and_each_end_of_an_operation():
    histories = [run_solo(seed, 60_000, refunds.STORIES) for seed in range(3)]
    receipts = [each for history in histories for each in history.receipts() if each.kind == "refund"]
    assert {receipt.verdict for receipt in receipts} == {
        "UNKNOWN_TRANSACTION",
        "NOT_A_PARTY",
        "DUPLICATE_REFUND",
        "WRONG_DIRECTION",
        "AMOUNT_EXCEEDED",
        "SUBGRAPH_HALTED",
        "CYCLE_DETECTED",
        "HELD_FOR_ARBITRATION",
        "BOUND_EXCEEDED",
        "REFUND_APPROVED",
        "IDEMPOTENCY_CONFLICT",
    }
    details = [each.detail for each in receipts if each.reason.detail is RefundDetail]
    assert {detail.flagged for detail in details if detail.path} == {True, False}
    statuses = {answer.status for history in histories for answer in history.answers}
    assert statuses >= {Status.PENDING, Status.FINAL, Status.EXPIRED}


def test_an_operation_is_sent_again_until_some_node_ends_it():
    workload = Workload(History(run_solo(0, 200).genesis), 0, [0, 1, 2], stories={refunds.batch: 1})
    first = workload.poll(0)
    workload.stop()
    again = [request for now_ms in range(100, 20_000, 100) for request in workload.poll(now_ms)]
    assert {(each.operation, each.submit) for each in again} == {(each.operation, True) for each in first}
    assert {each.node for each in again} == {0, 1, 2}
    for request in first:
        assert not workload.done
        workload.hear(Answer(20_000, 2, request.operation.id, Status.EXPIRED, 9))
    assert workload.done


def test_the_manual_states_the_promise_of_every_checker():
    manual = (Path(__file__).parents[2] / "docs" / "guarantees.md").read_text()
    assert [name for name in CHECKERS if f"`{name}`" not in manual] == []
