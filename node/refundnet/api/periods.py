"""The parameters that name a period, and the parts of the log that it covers."""

from typing import Annotated

from fastapi import Depends, Query

from refundnet.api.problems import Refusal
from refundnet.periods import Bounds, read_period
from refundnet_protocol.indexes.calendar import CALENDAR, Cut, Period, cuts
from refundnet_protocol.indexes.indexer import LocalIndex
from refundnet_protocol.ledger.state import State
from refundnet_protocol.schema import MAX_INT


async def _dates(
    start: Annotated[
        str | None, Query(alias="from", description="The first day, as 2026-12-01, or the first instant.")
    ] = None,
    end: Annotated[
        str | None, Query(alias="to", description="The last day, or the first instant that is left out.")
    ] = None,
    tz: Annotated[str, Query(description="The days' time zone, such as Europe/Paris or +05:30.")] = "UTC",
) -> Bounds:
    return read_period(start, end, tz)


Dates = Annotated[Bounds, Depends(_dates)]


def need_index(state: State, index: LocalIndex, length: int) -> None:
    """Refuse to answer from an index that does not yet cover this many entries."""
    if (cursor := index.cursor(state.store)) < length:
        detail = f"this node has indexed {cursor} of {length} log entries; wait, or use another"
        raise Refusal(503, "indexing", detail, 1)


def cuts_of(state: State, bounds: Bounds, length: int) -> list[Cut]:
    if bounds == Bounds():
        return [Cut(range(0), range(length))]
    need_index(state, CALENDAR, length)
    period = Period(bounds.start_ms or 0, MAX_INT if bounds.end_ms is None else bounds.end_ms)
    return cuts(state, period, length)


def entries_within(state: State, bounds: Bounds, after: int | None) -> list[range]:
    """The sequences of the period's entries that come after a cursor, in order."""
    first = 0 if after is None else after + 1
    parts = (cut.within for cut in cuts_of(state, bounds, state.log_length))
    return [rest for part in parts if (rest := range(max(part.start, first), part.stop))]
