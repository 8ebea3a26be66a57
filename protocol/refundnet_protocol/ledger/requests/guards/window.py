"""The guards' memory: marks on the ledger's clock, which are deleted once they are too old to count."""

from collections.abc import Callable
from typing import NamedTuple

from refundnet_protocol.ledger import deadlines
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.policy import LoopPreventionConfig


class Mark(NamedTuple):
    at_ms: int
    receipt: int
    # Whatever else its guard must know.
    label: bytes = b""


class _Row(NamedTuple):
    marks: tuple[Mark, ...]


class Window:
    """Each row has exactly one deadline, which `sweep` handles under the window's name."""

    def __init__(self, name: str, length_ms: Callable[[LoopPreventionConfig], int]) -> None:
        self.name = name
        self.table = Table(name, _Row)
        self._length_ms = length_ms

    def marks(self, state: State, key: bytes) -> list[Mark]:
        """Those that still count, oldest first."""
        row = state.get(self.table, key)
        return [mark for mark in row.marks if state.clock_ms < self.ends_ms(state, mark)] if row else []

    def ends_ms(self, state: State, mark: Mark) -> int:
        return mark.at_ms + self._length_ms(state.policy.loop_prevention)

    def add(self, state: State, key: bytes, receipt: int, label: bytes = b"") -> None:
        mark = Mark(state.clock_ms, receipt, label)
        if state.get(self.table, key) is None:
            deadlines.schedule(state, self.ends_ms(state, mark), self.name, key)
        state.put(self.table, key, _Row((*self.marks(state, key), mark)))

    def sweep(self, state: State, key: bytes) -> None:
        if marks := self.marks(state, key):
            deadlines.schedule(state, self.ends_ms(state, marks[-1]), self.name, key)
        else:
            state.delete(self.table, key)
