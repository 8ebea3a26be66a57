"""Reads the times in a history. One way of reading has to fit them all; a doubt is an error."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from enum import StrEnum

from refundnet.replay.header import TIME_PART, TIME_ZONE
from refundnet.replay.numbers import DecimalMark, plain_number
from refundnet.replay.sheet import Sheet
from refundnet.replay.zones import is_in_united_states, read_zones
from refundnet_protocol.durations import DAY_MS


class TimeFormat(StrEnum):
    UNIX = "unix"
    UNIX_MS = "unix-ms"
    # Days since the end of 1899: a date whose cell has lost its format.
    SPREADSHEET = "spreadsheet"
    YEAR_FIRST = "year-first"
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


_UNIX_ZERO = datetime(1970, 1, 1, tzinfo=UTC)
# The year 5138. A later time in seconds is surely in a finer unit.
_LAST_S = 10**11
_FIRST_S = -(10**10)
_SPREADSHEET_1970 = 25569
# Microseconds in one unit, and the number that stands for the start of 1970.
_NUMBER_SCALES = {
    TimeFormat.UNIX: (10**6, 0),
    TimeFormat.UNIX_MS: (1000, 0),
    TimeFormat.SPREADSHEET: (DAY_MS * 1000, _SPREADSHEET_1970),
}
# Numbers that are days of 2000 to 2050, rather than a few hours of 1970.
_SPREADSHEET_DAYS = (36526, 54789)
_LEAST_AMONG_DATES_S = 10**8
_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}")
_UNIX_SECONDS = re.compile(r"[1-9][0-9]{8,9}")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_SHORT_START = re.compile(
    r"(?:[A-Za-z]{3,9}\.?,?\s+(?=[0-9]+[-/.]))?[0-9]{1,2}(?P<gap>[-/.,\s])[-/.,\s]*[0-9]"
)
_SPELT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    r"(?P<first>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/.,\s]+)"
    r"(?P<second>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s]+(?P<third>[0-9]{1,4})"
    r"(?:(?:t|,?\s+(?:at\s+)?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<seconds>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?\s*(?:(?P<half>[ap])\.?m\.?)?)?"
    r"\s*(?P<utc>z|utc|gmt)?(?P<offset>[-+][0-9]{2}(?::?[0-9]{2})?)?"
)


def read_times(sheet: Sheet, given: TimeFormat | None) -> list[int]:
    """Unix microseconds. A time with no zone, in its cell or in a column beside it, is UTC."""
    if any(sheet.columns[TIME_PART]):
        _join_dates_and_times(sheet)
    cells = sheet.columns["time"]
    if given is None and all(map(_UNIX_SECONDS.fullmatch, cells)):
        # The usual form of a long history, and one that leaves no doubt.
        return [int(cell) * 10**6 for cell in cells]
    chosen = given or _infer_format(sheet)
    zones = read_zones(sheet)
    times = []
    for index, (cell, zone) in enumerate(zip(cells, sheet.columns[TIME_ZONE], strict=True)):
        time_us = _read(cell, chosen, zones.get(zone, UTC))
        if time_us is None:
            remedy = "write Unix seconds or ISO 8601 in every row, or pass --time-format"
            raise sheet.error(index, "time", f"cannot be read as a time; {remedy}")
        times.append(time_us)
    return times


def _join_dates_and_times(sheet: Sheet) -> None:
    cells = sheet.columns["time"]
    for index, (cell, other) in enumerate(zip(cells, sheet.columns[TIME_PART], strict=True)):
        date, time_of_day = (other, cell) if _TIME_OF_DAY.match(cell) else (cell, other)
        # A workbook's date is a midnight.
        date = date.removesuffix("T00:00:00")
        if _TIME_OF_DAY.match(time_of_day) and date and ":" not in date:
            # Beside a time of day, such a number can only be a date whose cell has lost its format.
            if date.isdecimal() and _SPREADSHEET_DAYS[0] <= int(date) <= _SPREADSHEET_DAYS[1]:
                date = show_time((int(date) - _SPREADSHEET_1970) * DAY_MS)[:10]
            cells[index] = f"{date} {time_of_day}"


def show_time(time_ms: int) -> str:
    """ISO 8601, in UTC."""
    moment = _UNIX_ZERO + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds").replace("+00:00", "Z")


def _infer_format(sheet: Sheet) -> TimeFormat:
    """Dates that only one order fits rule the others out."""
    cells = sheet.columns["time"]
    numbers = [index for index, cell in enumerate(cells) if _number(cell)]
    if len(numbers) == len(cells):
        return _infer_number_format(sheet)
    for index in numbers:
        # Among dates, a small number is a date whose cell has lost its format, not a moment of 1970.
        if Decimal(_number(cells[index]) or 0) < _LEAST_AMONG_DATES_S:
            raise sheet.error(
                index, "time", "is a number among dates; pass --time-format spreadsheet or unix"
            )
    orders = [TimeFormat.DAY_FIRST, TimeFormat.MONTH_FIRST, TimeFormat.YEAR_FIRST]
    for cell in sorted(sheet.other_dates):
        orders = [order for order in orders if _read(cell, order) is not None] or orders
    doubtful, pointed = [], True
    for index, cell in enumerate(cells):
        if not (match := _SHORT_START.match(cell)):
            continue
        # Only with dashes do people put a year of two digits first.
        tried = [order for order in orders if order is not TimeFormat.YEAR_FIRST or match["gap"] == "-"]
        orders = [order for order in tried if _read(cell, order) is not None] or orders
        if len(orders) == 1:
            return orders[0]
        doubtful.append(index)
        pointed = pointed and match["gap"] == "."
    # Dates with points are written day first.
    for index in () if pointed else doubtful:
        if len({_read(cells[index], order) for order in orders}) > 1:
            if sheet.export and is_in_united_states(sheet.columns[TIME_ZONE][index]):
                sheet.notes.append(
                    f"Dates such as {cells[index]!r} were read month first, as is usual in their time zone. "
                    "If the day comes first, pass --time-format day-first."
                )
                return TimeFormat.MONTH_FIRST
            remedy = f"pass --time-format {' or '.join(orders)}"
            raise sheet.error(index, "time", f"could be more than one date; {remedy}")
    return orders[0] if doubtful else TimeFormat.UNIX


def _infer_number_format(sheet: Sheet) -> TimeFormat:
    cells = sheet.columns["time"]
    if not cells:
        return TimeFormat.UNIX
    numbers = [Decimal(_number(cell) or 0) for cell in cells]
    if all(map(_COMPACT_DATE.fullmatch, cells)):
        raise sheet.error(0, "time", "could be a date or Unix seconds; pass --time-format year-first or unix")
    if _SPREADSHEET_DAYS[0] <= min(numbers) and max(numbers) <= _SPREADSHEET_DAYS[1]:
        raise sheet.error(
            0, "time", "could be a spreadsheet's day or Unix seconds; pass --time-format spreadsheet or unix"
        )
    return TimeFormat.UNIX_MS if min(numbers) >= _LAST_S else TimeFormat.UNIX


def _number(cell: str) -> str | None:
    if ":" in cell:
        return None
    return plain_number(cell, DecimalMark.POINT) or plain_number(cell, DecimalMark.COMMA)


def _read(cell: str, chosen: TimeFormat, zone: tzinfo = UTC) -> int | None:
    time_us = _read_unchecked(cell, chosen, zone)
    return time_us if time_us is not None and _FIRST_S <= time_us // 10**6 < _LAST_S else None


def _read_unchecked(cell: str, chosen: TimeFormat, zone: tzinfo) -> int | None:
    if chosen in _NUMBER_SCALES and (number := _number(cell)):
        scale_us, zero = _NUMBER_SCALES[chosen]
        time_us = round((Decimal(number[:40]) - zero) * scale_us)
        # A day's fraction is a float, whose last digits are noise.
        return round(time_us, -3) if chosen is TimeFormat.SPREADSHEET else time_us
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        if chosen in _NUMBER_SCALES and _SHORT_START.match(cell):
            return None
        try:
            moment = datetime.fromisoformat(_as_iso(cell.lower(), chosen))
        except ValueError:
            return None
    return (moment.replace(tzinfo=moment.tzinfo or zone) - _UNIX_ZERO) // timedelta(microseconds=1)


def _as_iso(cell: str, chosen: TimeFormat) -> str:
    """Raises `ValueError` if it is no date."""
    match = _SPELT.fullmatch(cell)
    if not match:
        raise ValueError(cell)
    first, second, third = match["first"], match["second"], match["third"]
    if first.isalpha():
        month, day, year = first, second, third
    elif len(first) == 4 or chosen is TimeFormat.YEAR_FIRST:
        year, month, day = first, second, third
    elif second.isalpha() or chosen is not TimeFormat.MONTH_FIRST:
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if len(day) > 2:
        raise ValueError(cell)
    if len(year) == 2:
        year = ("20" if int(year) < 69 else "19") + year
    hour = int(match["hour"] or 0)
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(cell)
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    clock = f"{hour:02}:{match['minute'] or '00'}:{match['seconds'] or '00'}.{match['fraction'] or '0'}"
    offset = match["offset"] or ("Z" if match["utc"] else "")
    return f"{year}-{_month_number(month):02}-{int(day):02}T{clock}{offset}"


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return [name.startswith(month) for name in _MONTHS].index(True) + 1
