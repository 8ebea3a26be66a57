"""Finds the log entries of a period of calendar time.

Times rise along the log, so a search by halving needs no row for each entry. Two things break that order:
validators' clocks that were corrected back, and entries of version 1 whose time this node never knew. So the
index cuts the log into runs, within each of which times never fall. Most logs are one or two runs.

An undated entry counts as made at the last time known before it, or before all time if there is none.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.dates import DATES, timestamp_of
from refundnet_protocol.indexes.indexer import Build, Built, LocalIndex, Row, Sources
from refundnet_protocol.ledger.log import LOG, Entry, load_entry
from refundnet_protocol.ledger.state import State
from refundnet_protocol.schema import MAX_INT, codec


class _Start(NamedTuple):
    time_ms: int
    is_dated: bool


class Period(NamedTuple):
    """From `start_ms`, up to but not including `end_ms`."""

    start_ms: int = 0
    end_ms: int = MAX_INT


class Cut(NamedTuple):
    """One run of the log, by sequence, cut by a period."""

    before: range
    within: range
    # The whole run, if it is undated and the period may in truth begin or end inside it.
    in_doubt: range = range(0)


def cuts(state: State, period: Period, length: int) -> list[Cut]:
    """The first `length` entries, run by run. The index must cover them."""
    rows = state.store.scan(CALENDAR.table, b"", ordered(length), length)
    firsts = [int.from_bytes(key) for key, _ in rows] + [length]
    starts = [codec(_Start).load(value) for _, value in rows]
    found = []
    for at, start in enumerate(starts):
        run = range(firsts[at], firsts[at + 1])
        low, high = (_count_before(state, run, start, bound_ms) for bound_ms in period)
        latest_ms = starts[at + 1].time_ms if at + 1 < len(starts) else state.timestamp_ms
        is_in_doubt = not start.is_dated and any(start.time_ms < bound_ms <= latest_ms for bound_ms in period)
        found.append(Cut(run[:low], run[low:high], run if is_in_doubt else range(0)))
    return found


def _count_before(state: State, run: range, start: _Start, bound_ms: int) -> int:
    def time_ms(sequence: int) -> int:
        return timestamp_of(state.store, load_entry(state.need(LOG, ordered(sequence)))) or 0

    if bound_ms <= start.time_ms:
        return 0
    if not start.is_dated or time_ms(run[-1]) < bound_ms:
        return len(run)
    return bisect_left(run, bound_ms, key=time_ms)


def _time_ms(entry: Entry, sources: Sources) -> int | None:
    if entry.timestamp_ms is not None:
        return entry.timestamp_ms
    noted = sources.state.store.get(DATES.table, ordered(entry.height))
    return int.from_bytes(noted) if noted else sources.commit_time_ms(entry.height) or None


def _starts(entries: Sequence[Entry], sources: Sources) -> Iterator[Row]:
    height, last_ms = None, None
    if first := entries[0].sequence:
        previous = load_entry(sources.state.need(LOG, ordered(first - 1)))
        height, last_ms = previous.height, _time_ms(previous, sources)
    for entry in entries:
        if entry.height == height:
            continue
        time_ms = _time_ms(entry, sources)
        if time_ms is None:
            if last_ms is not None or height is None:
                yield ordered(entry.sequence), codec(_Start).encode(_Start(last_ms or 0, is_dated=False))
        elif last_ms is None or time_ms < last_ms:
            yield ordered(entry.sequence), codec(_Start).encode(_Start(time_ms, is_dated=True))
        height, last_ms = entry.height, time_ms


def _builder(sources: Sources) -> Build:
    return lambda entries: Built(list(_starts(entries, sources)), len(entries))


CALENDAR = LocalIndex("calendar", builder=_builder)
