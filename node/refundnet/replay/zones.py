"""Reads a column of time zones, as PayPal and Square write one beside the date and the time."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from refundnet.replay.header import TIME_ZONE
from refundnet.replay.sheet import Sheet

# Hours ahead of UTC. Abbreviations that two parts of the world use, such as IST, are not here.
_US_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10}
_HOURS = {
    **_US_HOURS,
    "UTC": 0, "GMT": 0, "Z": 0, "BST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip
_US_REGIONS = {
    "Eastern Time (US & Canada)": "America/New_York",
    "Central Time (US & Canada)": "America/Chicago",
    "Mountain Time (US & Canada)": "America/Denver",
    "Pacific Time (US & Canada)": "America/Los_Angeles",
    "Arizona": "America/Phoenix",
    "Alaska": "America/Juneau",
    "Hawaii": "Pacific/Honolulu",
}
_OFFSET = re.compile(r"(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]?[0-9])(?::?(?P<minutes>[0-5][0-9]))?")


def read_zones(sheet: Sheet) -> dict[str, tzinfo]:
    """The zone for each name in the column. If one is unknown, none is used, and a note says so."""
    names = [name for name in dict.fromkeys(sheet.columns[TIME_ZONE]) if name]
    if not names:
        return {}
    # CST is China's too, but not beside CDT.
    hours = {**_HOURS, "CST": -6} if "CDT" in names else _HOURS
    keys = sorted(available_timezones())
    # Square names a zone outside the United States by its city alone.
    regions = {key.rpartition("/")[2].replace("_", " "): key for key in keys} | {key: key for key in keys}
    zones: dict[str, tzinfo] = {}
    for name in names:
        if name.upper() in hours:
            zones[name] = timezone(timedelta(hours=hours[name.upper()]))
        elif match := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
            zones[name] = timezone(-offset if match["sign"] == "-" else offset)
        elif key := regions.get(_US_REGIONS.get(name, name)):
            zones[name] = ZoneInfo(key)
        else:
            sheet.notes.append(
                f"The time zone {name[:60]!r} is unknown, so every time was read as UTC. "
                "To change that, write an offset in its place, such as +05:30."
            )
            return {}
    return zones


def is_in_united_states(name: str) -> bool:
    """Whether a zone's name is that of a place where dates are written month first."""
    return name in _US_HOURS or name in _US_REGIONS or name == "CST"
