"""Reads a period of calendar time, as people type it.

A date is a whole day in the time zone, and both the first and the last day count. A time is an instant: a
period holds its start, and not its end. So one period can start where another ended, and nothing is missed or
counted twice.
"""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from refundnet.times import format_time
from refundnet_protocol.encoding import Malformed

When = str | date | datetime

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_YEAR, _LAST_YEAR = 1970, 9000
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(_DATE.pattern + r"[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?(Z|[-+][0-9:]{2,5})?")
_OFFSET = re.compile(r"([-+])([01][0-9]|2[0-3]):([0-5][0-9])")


class Bounds(NamedTuple):
    """Milliseconds since 1970. None leaves that end open."""

    start_ms: int | None = None
    end_ms: int | None = None

    def may_hold(self, timestamp_ms: int | None) -> bool:
        """An undated entry may lie in any period."""
        if timestamp_ms is None:
            return True
        return (self.start_ms or 0) <= timestamp_ms and (self.end_ms is None or timestamp_ms < self.end_ms)


def read_period(start: When | None, end: When | None, zone: str = "UTC") -> Bounds:
    """Raises `Malformed`, which is a `ValueError`."""
    local = read_zone(zone)
    start_ms = None if start is None else _instant_ms("from", start, local, days_on=0)
    end_ms = None if end is None else _instant_ms("to", end, local, days_on=1)
    if start_ms is not None and end_ms is not None and end_ms <= start_ms:
        raise Malformed(f"the period from {start} to {end} is empty; its end must come after its start")
    return Bounds(start_ms, end_ms)


def period_query(bounds: Bounds) -> dict[str, str]:
    """As a route's parameters. They are instants, so the node's own table of time zones plays no part."""
    given = {"from": bounds.start_ms, "to": bounds.end_ms}
    return {name: format_time(at_ms) for name, at_ms in given.items() if at_ms is not None}


def read_zone(name: str) -> tzinfo:
    """`UTC`, an offset such as `+05:30`, or an IANA name such as `Europe/Paris`."""
    if not isinstance(name, str):
        raise TypeError(f"a time zone is named by a string, not {type(name).__name__}")
    if (name := name.strip()).upper() == "UTC":
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    problem = Malformed(f"{name[:60]!r} is not a time zone; give UTC, Europe/Paris, +05:30 or the like")
    # EST and its like are in the database too, and do not follow summer time as people expect.
    if "/" not in name:
        raise problem
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise problem from None


def local_time(timestamp_ms: int, zone: tzinfo) -> datetime:
    """A time that false clocks put past the calendar's end is shown as that end."""
    latest_ms = (datetime(9999, 12, 30, tzinfo=UTC) - _UNIX_EPOCH) // timedelta(milliseconds=1)
    return (_UNIX_EPOCH + timedelta(milliseconds=min(max(timestamp_ms, 0), latest_ms))).astimezone(zone)


def _instant_ms(name: str, when: When, zone: tzinfo, *, days_on: int) -> int:
    given = _parse(name, when) if isinstance(when, str) else when
    if not isinstance(given, date):
        raise TypeError(f"{name} is a date, a datetime or a string, not {type(when).__name__}")
    if not _FIRST_YEAR <= given.year <= _LAST_YEAR:
        raise Malformed(f"{name}: the year {given.year} is too far off; leave that end of the period out")
    if not isinstance(given, datetime):
        moment = datetime.combine(given + timedelta(days=days_on), datetime.min.time(), zone)
    elif given.tzinfo is None:
        moment = given.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1 - moment.fold).utcoffset():
            raise Malformed(f"{name}: the clocks change at {given} in {zone}; add an offset, such as +01:00")
    else:
        moment = given
    # Rounded up, so that comparing whole milliseconds gives what comparing the instants would.
    return max(0, -((_UNIX_EPOCH - moment) // timedelta(milliseconds=1)))


def _parse(name: str, text: str) -> date:
    text = text.strip()
    try:
        if _DATE.fullmatch(text):
            return date.fromisoformat(text)
        if _TIME.fullmatch(text):
            return datetime.fromisoformat(text)
    except ValueError as error:
        raise Malformed(f"{name}: {text} is not on the calendar: {error}") from None
    raise Malformed(f"{name}: {text[:60]!r} is not a date; write 2026-12-31, or 2026-12-31T18:00:00Z")
