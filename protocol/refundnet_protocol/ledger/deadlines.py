"""Things that happen when the clock reaches a time, with nobody acting."""

from collections.abc import Callable, Mapping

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


def fire_due(state: State, handlers: Handlers) -> None:
    """A handler may schedule or unschedule others; one that is already due fires in the next commit."""
    first = state.scan(_DEADLINES, limit=1)
    if not first or int.from_bytes(first[0][0][:8]) > state.clock_ms:
        return
    due = []
    for key, name in state.walk(_DEADLINES):
        if int.from_bytes(key[:8]) > state.clock_ms:
            break
        due.append((key, name))
    for key, name in due:
        if state.get(_DEADLINES, key) is not None:
            state.delete(_DEADLINES, key)
            handlers[name](state, key[8 : -len(name.encode())])
