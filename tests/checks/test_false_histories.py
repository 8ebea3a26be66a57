"""Each checker of agreement, answers and progress catches a history that was falsified in one place."""

from copy import copy
from dataclasses import fields

import pytest

from refundnet_protocol.ledger.log import Receipt, encode_detail, encode_entry
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks import check
from refundnet_testnet.checks.history import Status, StoredLog, log_digest
from refundnet_testnet.checks.table import CHECKERS
from refundnet_testnet.workload import refunds
from refundnet_testnet.workload.solo import run_solo


@pytest.fixture(scope="module")
def true_history():
    history = run_solo(1, 10_000, refunds.STORIES)
    log = list(history.entries())
    history.streamed = log[:20]
    history.stored_logs = [StoredLog(0, log[-1].height, log_digest(map(encode_entry, log)))]
    history.checkpoints = {height: {b"agreed": 0} for height in history.by_height}
    history.signed = {(0, commit.blocks[0].ref) for commit in history.commits}
    history.advances = [(height * 200, height) for height in history.by_height]
    history.quorum_could_talk(0, 8000, patience_ms=1000)
    history.final_heights = {0: max(history.by_height)}
    return history


@pytest.fixture
def history(true_history):
    copied = copy(true_history)
    for field in fields(copied):
        if isinstance(value := getattr(copied, field.name), list | dict | set):
            setattr(copied, field.name, copy(value))
    return copied


def final_answer(history):
    return next(answer for answer in history.answers if answer.status is Status.FINAL)


def change_commit(history, height, **changes):
    history.by_height[height] = history.by_height[height]._replace(**changes)


def change_receipt(history, receipt, **changes):
    entries = history.by_height[receipt.height].entries
    changed = tuple(each._replace(**changes) if each == receipt else each for each in entries)
    change_commit(history, receipt.height, entries=changed)


def two_checkpoints(history):
    history.checkpoints[5] = {b"agreed": 0, b"forked": 1}


def a_height_nobody_holds(history):
    del history.by_height[5]


def twin_blocks(history):
    history.signed.add((0, history.by_height[5].blocks[0].ref._replace(digest=bytes(32))))


def a_child_before_its_parent(history):
    fourth, fifth = (history.by_height[height].blocks for height in (4, 5))
    change_commit(history, 4, blocks=fifth)
    change_commit(history, 5, blocks=fourth)


def operations_out_of_order(history):
    commit = next(each for each in history.commits if len(each.judged) > 1)
    change_commit(history, commit.height, entries=commit.entries[::-1])


def a_false_time(history):
    change_commit(history, 5, timestamp_ms=history.by_height[5].timestamp_ms + 1)


def a_false_vector(history):
    receipt = next(history.receipts())
    change_receipt(history, receipt, vector=(receipt.round + 1,))


def a_false_frontier(history):
    change_commit(history, 5, frontier=(4,))


def a_receipt_changes(history):
    change_receipt(
        history,
        final_answer(history).receipts[0],
        verdict=Verdict.UNKNOWN_TRANSACTION,
        cause="nothing_to_refund",
    )


def a_receipt_disappears(history):
    history.answers.append(final_answer(history)._replace(status=Status.UNKNOWN, receipts=()))


def another_operations_receipts(history):
    answer = final_answer(history)
    other = next(each for each in history.receipts() if each.operation != answer.operation)
    history.answers.insert(0, answer._replace(receipts=(other,)))


def the_stream_skips(history):
    del history.streamed[3]


def a_store_loses_its_last_entry(history):
    kept = log_digest(map(encode_entry, list(history.entries())[:-1]))
    history.stored_logs.append(history.stored_logs[0]._replace(node=1, digest=kept))


def expired_yet_judged(history):
    history.answers.append(final_answer(history)._replace(status=Status.EXPIRED, height=0, receipts=()))


def judged_twice(history):
    change_commit(history, max(history.by_height), judged=(final_answer(history).operation,))


def a_receipt_for_nothing(history):
    commit = next(each for each in history.commits if isinstance((each.entries or [None])[0], Receipt))
    change_commit(history, commit.height, entries=(*commit.entries, commit.entries[0]._replace(position=99)))


def a_false_read(history):
    history.reads[-1] = history.reads[-1]._replace(answer=-1)


def a_new_dag_without_a_vote(history):
    change_commit(history, max(history.by_height), dag=1)


def a_stall(history):
    del history.advances[10:20]


def an_operation_left_pending(history):
    operation = final_answer(history).operation
    history.answers = [answer for answer in history.answers if answer.operation != operation]


def a_node_left_behind(history):
    history.final_heights[1] = 3


LIES = [
    (two_checkpoints, "one_order"),
    (a_height_nobody_holds, "one_order"),
    (twin_blocks, "signs_once"),
    (a_child_before_its_parent, "causal_order"),
    (operations_out_of_order, "causal_order"),
    (a_false_time, "timestamps"),
    (a_false_vector, "vectors"),
    (a_false_frontier, "vectors"),
    (a_receipt_changes, "stable_receipts"),
    (a_receipt_disappears, "stable_receipts"),
    (another_operations_receipts, "stable_receipts"),
    (the_stream_skips, "whole_logs"),
    (a_store_loses_its_last_entry, "whole_logs"),
    (expired_yet_judged, "expired_is_final"),
    (judged_twice, "counted_once"),
    (a_receipt_for_nothing, "same_operations"),
    (a_false_read, "reads_agree"),
    (a_new_dag_without_a_vote, "changed_by_quorum"),
    (a_stall, "progress"),
    (an_operation_left_pending, "progress"),
    (a_node_left_behind, "progress"),
]


def test_the_true_history_passes(history):
    assert check(history) == []


@pytest.mark.parametrize(("lie", "invariant"), LIES)
def test_a_falsified_history_fails_its_checker(history, lie, invariant):
    lie(history)
    assert next(iter(CHECKERS[invariant](history)), None)


@pytest.mark.parametrize("excuse", ["liars", "lost_logs"])
def test_a_faulty_validator_may_sign_twice(history, excuse):
    twin_blocks(history)
    getattr(history, excuse).add(history.genesis.validators[0].key)
    assert list(CHECKERS["signs_once"](history)) == []


def test_more_returned_than_the_trade_is_caught(history):
    refund = next(each for each in history.receipts() if each.verdict is Verdict.REFUND_APPROVED)
    detail = refund.detail._replace(amount=refund.detail.amount + refund.detail.remaining + 1)
    change_receipt(history, refund, encoded_detail=encode_detail(detail))
    assert "returned 1 more" in next(iter(CHECKERS["never_over_refunded"](history)))


def test_a_log_that_contradicts_itself_is_a_violation_and_no_crash(history):
    for commit in history.commits:
        kept = tuple(each for each in commit.entries if each.kind != "record_trade")
        change_commit(history, commit.height, entries=kept)
    assert any("contradicts itself" in violation.message for violation in check(history))
