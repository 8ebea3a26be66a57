"""Lengths of time: milliseconds inside, strings such as `"30d"` outside."""

import re

from refundnet_protocol.encoding import Malformed

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
# Over 70,000 years, yet twice this added to a clock still fits an integer field, and JavaScript's.
FOREVER_MS = 2**51

_UNITS_MS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS, "ms": 1}
_DURATION = re.compile(r"([0-9]{1,18}) ?(ms|[dhms])")


def parse_duration(text: str) -> int:
    """Milliseconds in `"500ms"`, `"5s"`, `"2m"`, `"1h"`, `"30d"`, `"0"` or `"forever"`."""
    spelling = text.strip()
    if spelling.lower() == "forever":
        return FOREVER_MS
    if spelling == "0":
        return 0
    match = _DURATION.fullmatch(spelling)
    if not match:
        raise Malformed(
            f'{text[:40]!r} is not a duration: write a whole number and ms, s, m, h or d, such as "30d"'
        )
    return min(int(match[1]) * _UNITS_MS[match[2]], FOREVER_MS)


def format_duration(duration_ms: int) -> str:
    if duration_ms >= FOREVER_MS:
        return "forever"
    if duration_ms == 0:
        return "0"
    unit = next(unit for unit, length_ms in _UNITS_MS.items() if duration_ms % length_ms == 0)
    return f"{duration_ms // _UNITS_MS[unit]}{unit}"
