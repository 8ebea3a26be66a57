"""Dates as people type them, and text that must stay text in a spreadsheet."""

from datetime import UTC, date, datetime

import pytest

from refundnet.files.spreadsheets import verbatim
from refundnet.periods import period_query, read_period

HOUR_MS = 3_600_000


def utc(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 1000


@pytest.mark.parametrize(
    ("start", "end", "zone", "expected"),
    [
        ("2026-12-01", "2026-12-31", "UTC", (utc(2026, 12, 1), utc(2027, 1, 1))),
        (" 2026-12-01\r", date(2026, 12, 1), "utc", (utc(2026, 12, 1), utc(2026, 12, 2))),
        ("2026-03-29", "2026-03-29", "Europe/Paris", (utc(2026, 3, 28, 23), utc(2026, 3, 29, 22))),
        # That day has no midnight there.
        ("2026-09-06", None, "America/Santiago", (utc(2026, 9, 6, 4), None)),
        (None, "2026-12-31", "-03:30", (None, utc(2027, 1, 1, 3, 30))),
        ("2026-12-01 09:00", "2026-12-01T12:00:00Z", "+01:00", (utc(2026, 12, 1, 8), utc(2026, 12, 1, 12))),
        (datetime(2026, 1, 1, 0, 0, 0, 1, UTC), None, "Asia/Tokyo", (utc(2026, 1, 1) + 1, None)),
    ],
)
def test_a_period_is_read_the_same_by_a_client_and_by_its_node(start, end, zone, expected):
    bounds = read_period(start, end, zone)
    query = period_query(bounds)
    assert bounds == expected == read_period(query.get("from"), query.get("to"))


@pytest.mark.parametrize(
    ("start", "end", "zone", "cause"),
    [
        ("01/02/2026", None, "UTC", "write 2026-12-31"),
        ("", None, "UTC", "is not a date"),
        (None, "2026-02-30", "UTC", "not on the calendar"),
        (None, "9999-12-31", "UTC", "too far off"),
        ("2026-12-02", "2026-12-01", "UTC", "is empty"),
        ("2026-10-25T02:30", None, "Europe/Paris", "the clocks change"),
        ("2026-03-29T02:30", None, "Europe/Paris", "the clocks change"),
        *((None, None, zone, "not a time zone") for zone in ("EST", "Mars/Base", "../x", "Europe/", "a/\0")),
    ],
)
def test_an_unclear_period_is_refused_with_its_cause(start, end, zone, cause):
    with pytest.raises(ValueError, match=cause):
        read_period(start, end, zone)


@pytest.mark.parametrize(
    "text",
    ["=1+1", " @SUM(A1)", "\uff1dA1", "-2", "00123", "1E5", "12345678901234567890", "2026-12-01",
     "MAR-1", "3 PM", "$5", "(5)", "50%", "TRUE", "#N/A", "'quoted"],
)  # fmt: skip
def test_what_a_spreadsheet_would_run_or_convert_gets_one_apostrophe(text):
    assert verbatim(text) == "'" + text


@pytest.mark.parametrize("text", ["", "order-7", "0xab12", "pi_3Nx", "März 1 kaputt", "june" * 60 + "1x"])
def test_other_text_is_left_as_it_is(text):
    assert verbatim(text) == text


def test_no_text_starts_another_cell_or_line():
    assert verbatim("a;=1\n=2\t=3") == "a;'=1\\n=2\\t=3"
