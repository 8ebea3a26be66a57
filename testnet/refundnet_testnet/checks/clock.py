"""Calendar time is the validators' median, and the ledger's clock keeps to real time."""

from collections.abc import Iterator
from statistics import median_low

from refundnet_protocol.consensus.block import BlockRef
from refundnet_protocol.durations import MINUTE_MS
from refundnet_protocol.ledger.clock import LEAD_MS
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book

# While commits go on, the longest that the ledger's clock may stand still.
LONGEST_STANDSTILL_MS = 2 * MINUTE_MS


def timestamps(history: History) -> Iterator[str]:
    """A commit's time is the lower median of its leader's last parents. It goes back only by a long way."""
    times: dict[BlockRef, int] = {}
    expected_ms = 0
    for commit, rules in history.commits_with_rules():
        times.update((block.ref, block.timestamp_ms) for block in commit.blocks)
        leader = commit.blocks[-1]
        if votes := [times[parent] for parent in leader.parents if parent.round == leader.ref.round - 1]:
            median_ms, far_ms = median_low(votes), rules.time_goes_back_after_ms
            if median_ms > expected_ms or (far_ms is not None and expected_ms - median_ms > far_ms):
                expected_ms = median_ms
        if commit.timestamp_ms != expected_ms:
            yield f"height {commit.height} has the time {commit.timestamp_ms}; its blocks give {expected_ms}"


def entries_are_dated(history: History) -> Iterator[str]:
    """Where the rules date entries, each holds its commit's time. Elsewhere none holds any."""
    for commit, rules in history.commits_with_rules():
        expected_ms = commit.timestamp_ms if rules.dated_entries else None
        for entry in commit.entries:
            if entry.timestamp_ms != expected_ms:
                yield f"entry {entry.sequence} has the time {entry.timestamp_ms}, not {expected_ms}"


def clock_never_fast(history: History) -> Iterator[str]:
    """The ledger's clock gains no more than real time, and a bounded step for each wrong honest clock.

    A liar earns it nothing, however long it lies.
    """
    readings = list(_readings(history))
    if not readings:
        return
    step_ms = history.genesis.policy.max_clock_gap_ms + LEAD_MS
    # A skew looks like a step forward whenever a new DAG starts to follow each validator's clock.
    errors_ms = history.forward_steps_ms + history.skews_ms * len(history.dags())
    allowed_ms = step_ms + sum(min(error_ms, step_ms) for error_ms in errors_ms)
    (start_ms, _, first_clock_ms), *later = readings
    for at_ms, height, clock_ms in later:
        if clock_ms - first_clock_ms > at_ms - start_ms + allowed_ms:
            yield f"by height {height} the clock gained {clock_ms - first_clock_ms} ms in {at_ms - start_ms}"


def clock_resumes(history: History) -> Iterator[str]:
    """From version 2, once clocks are corrected, the clock stands still for at most 2 minutes of commits."""
    readings = list(_readings(history))
    paced = {commit.height for commit, rules in history.commits_with_rules() if rules.paced_clock}
    for span in history.quorum_spans:
        moved_at_ms, last_clock_ms = span.start_ms, None
        for at_ms, height, clock_ms in readings:
            if not (span.start_ms <= at_ms <= span.end_ms and height in paced):
                continue
            if clock_ms != last_clock_ms:
                moved_at_ms, last_clock_ms = at_ms, clock_ms
            elif at_ms - moved_at_ms > LONGEST_STANDSTILL_MS:
                yield f"the clock stood at {clock_ms} from {moved_at_ms} to {at_ms} ms, while commits went on"
                break


def _readings(history: History) -> Iterator[tuple[int, int, int]]:
    """When each new height was first seen, that height, and the clock that a node had at it."""
    book = Book(history)
    modelled = {commit.height: book.clock_ms for commit in book.after_each_commit()}
    for at_ms, height in history.advances:
        # A store does not keep the clock of each height, so a fault run has only the model's.
        if height in modelled:
            yield at_ms, height, history.clocks_ms.get(height, modelled[height])


CHECKERS: dict[str, Checker] = {
    "timestamps": timestamps,
    "entries_are_dated": entries_are_dated,
    "clock_never_fast": clock_never_fast,
    "clock_resumes": clock_resumes,
}
