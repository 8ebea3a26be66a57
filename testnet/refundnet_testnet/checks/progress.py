"""Once a quorum can talk, commits go on, every operation is decided, and every honest node catches up."""

from collections.abc import Iterator
from itertools import pairwise

from refundnet_testnet.checks.history import History, Span, Status


def progress(history: History) -> Iterator[str]:
    """While a quorum can talk, commits go on, every operation ends as `final` or `expired`, and every honest
    node catches up.
    """
    for span in history.quorum_spans:
        start_ms, end_ms = longest_stall(history, span)
        if end_ms - start_ms > span.patience_ms:
            yield f"nothing was committed from {start_ms} to {end_ms} ms, though a quorum could talk"
    decided = {each.operation for each in history.answers if each.status in (Status.FINAL, Status.EXPIRED)}
    decided |= history.given_up
    if undecided := [operation for operation in history.sent if operation not in decided]:
        yield f"{len(undecided)} operations never became final or expired, such as {undecided[0].hex()[:12]}"
    needed = max((receipt.height for answer in history.answers for receipt in answer.receipts), default=0)
    for node, height in history.final_heights.items():
        if height is None:
            yield f"node {node} did not answer at the end"
        elif height < needed:
            yield f"node {node} ended at height {height}, and agents hold receipts of height {needed}"


def longest_stall(history: History, span: Span) -> tuple[int, int]:
    inside = [at_ms for at_ms, _ in history.advances if span.start_ms <= at_ms <= span.end_ms]
    return max(pairwise([span.start_ms, *inside, span.end_ms]), key=lambda gap: gap[1] - gap[0])


CHECKERS = {"progress": progress}
