"""Things that happen when the clock reaches a time, with nobody acting."""

from collections.abc import Callable, Mapping
from itertools import islice, takewhile

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.state import State, Table

# By a deadline's name, what to do with its subject's id.
Handlers = Mapping[str, Callable[[State, bytes], None]]

# time + subject + name, so that a scan gives (deadline, id) order.
_DEADLINES = Table("deadlines", str)


def schedule(state: State, at_ms: int, name: str, subject: bytes) -> None:
    state.put(_DEADLINES, ordered(at_ms) + subject + name.encode(), name)


def unschedule(state: State, at_ms: int, name: str, subject: bytes) -> None:
    state.delete(_DEADLINES, ordered(at_ms) + subject + name.encode())


def any_due(state: State) -> bool:
    first = state.scan(_DEADLINES, limit=1)
    return bool(first) and _time_ms(first[0][0]) <= state.clock_ms


def fire_due(state: State, handlers: Handlers) -> bool:
    """Handle due deadlines in order, as many as one commit may. Returns whether some are carried over.

    A handler may schedule or unschedule others; one that is already due fires in the next commit.
    """
    if not any_due(state):
        return False
    most_rows, rows_before = state.rules.deadline_rows_per_commit, state.rows_written
    due = takewhile(lambda row: _time_ms(row[0]) <= state.clock_ms, state.walk(_DEADLINES))
    # Each writes one row at least, so no more than this many can have their turn.
    for key, name in list(islice(due, most_rows)):
        if most_rows is not None and state.rows_written - rows_before >= most_rows:
            break
        if state.get(_DEADLINES, key) is not None:
            state.delete(_DEADLINES, key)
            handlers[name](state, key[8 : -len(name.encode())])
    return most_rows is not None and any_due(state)


def _time_ms(key: bytes) -> int:
    return int.from_bytes(key[:8])
