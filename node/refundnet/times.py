"""Calendar times as people read them."""

from datetime import UTC, datetime, timedelta

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_MS = (datetime.max.replace(tzinfo=UTC) - _UNIX_EPOCH) // timedelta(milliseconds=1)


def format_time(timestamp_ms: int) -> str:
    """Such as `2026-12-25T19:30:05.120Z`. Evidence packs hold it, so its form is frozen."""
    moment = _UNIX_EPOCH + timedelta(milliseconds=min(max(timestamp_ms, 0), _LAST_MS))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
