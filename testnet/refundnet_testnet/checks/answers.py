"""What an agent was told stays true, and nothing that it sent counts twice."""

from collections import Counter
from collections.abc import Iterator

from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.log import Receipt, encode_entry
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.history import Answer, History, Status, log_digest


def stable_receipts(history: History) -> Iterator[str]:
    """A receipt never changes, and every node that has reached its height gives it."""
    log = {entry.sequence: entry for entry in history.entries()}
    judged_at = _judged_at(history)
    first: dict[bytes, Answer] = {}
    for answer in history.answers:
        height = judged_at.get(answer.operation)
        if answer.status is not Status.FINAL:
            if height is not None and answer.height >= height:
                yield f"{_told(answer)} at height {answer.height}, though it was judged at {height}"
        elif height is None:
            yield f"{_told(answer)}, but no commit judged it"
        elif any(log.get(receipt.sequence) != receipt for receipt in answer.receipts):
            yield f"{_told(answer)}, with a receipt that is not the one in the log"
        elif answer.operation in first:
            if first[answer.operation].receipts != answer.receipts:
                yield f"{_told(answer)}, with other receipts than it had before"
        else:
            first[answer.operation] = answer
            operation = history.sent[answer.operation]
            asked = [(operation.signer, key, action) for key, action in operation.actions]
            if asked != [(each.signer, each.key, action_of(each)) for each in answer.receipts]:
                yield f"{_told(answer)}, with receipts for other actions than its own"


def whole_logs(history: History) -> Iterator[str]:
    """An event stream resumed on other nodes skips and repeats nothing. A node that pruned, or joined by
    snapshot, has the whole log.
    """
    log = list(history.entries())
    for place, entry in enumerate(history.streamed):
        if log[place : place + 1] != [entry]:
            yield f"the stream's event {place}, numbered {entry.sequence}, is not the log's entry {place}"
    encoded = [(entry.height, encode_entry(entry)) for entry in log] if history.stored_logs else []
    for node, height, digest in history.stored_logs:
        if digest != log_digest(raw for at, raw in encoded if at <= height):
            yield f"node {node} stored another log up to height {height} than the agreed one"


def expired_is_final(history: History) -> Iterator[str]:
    """An operation that any honest node called `expired` never takes effect."""
    judged_at = _judged_at(history)
    for answer in history.answers:
        if answer.status is Status.EXPIRED and answer.operation in judged_at:
            yield f"{_told(answer)}, yet it took effect at height {judged_at[answer.operation]}"
    for receipt in history.receipts():
        if receipt.epoch >= receipt.signed_epoch + history.genesis.policy.operation_epochs:
            yield f"receipt {receipt.sequence} of epoch {receipt.signed_epoch} ran in epoch {receipt.epoch}"


def counted_once(history: History) -> Iterator[str]:
    """No operation is judged twice, and no idempotency key is used twice."""
    judged = Counter(operation for commit in history.commits for operation in commit.judged)
    for operation, count in judged.items():
        if count > 1:
            yield f"operation {operation.hex()[:12]} was judged {count} times"
    by_id: dict[str, Receipt] = {}
    by_key: dict[tuple[bytes, str], Receipt] = {}
    for receipt in history.receipts():
        if (earlier := by_id.setdefault(receipt.id, receipt)) is not receipt:
            yield f"receipts {earlier.sequence} and {receipt.sequence} are for one action of one operation"
        used = by_key.get((receipt.signer, receipt.key))
        if used and receipt.verdict is not Verdict.IDEMPOTENCY_CONFLICT:
            yield f"receipt {receipt.sequence} ran under the key that receipt {used.sequence} had used up"
        elif not used and not receipt.retryable:
            by_key[receipt.signer, receipt.key] = receipt


def _judged_at(history: History) -> dict[bytes, int]:
    return {operation: commit.height for commit in reversed(history.commits) for operation in commit.judged}


def _told(answer: Answer) -> str:
    operation = answer.operation.hex()[:12]
    return f"at {answer.at_ms} ms node {answer.node} called operation {operation} {answer.status}"


CHECKERS = {
    "stable_receipts": stable_receipts,
    "whole_logs": whole_logs,
    "expired_is_final": expired_is_final,
    "counted_once": counted_once,
}
