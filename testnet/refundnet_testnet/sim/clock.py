"""Virtual time, and the trace of what happened in it."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any


class Clock:
    def __init__(self) -> None:
        self.now_ms = 0
        self.trace: list[tuple[int, str]] = []
        self._order = count()
        self._agenda: list[tuple[int, int, Callable[..., None], tuple[Any, ...]]] = []

    def after(self, delay_ms: int, action: Callable[..., None], *arguments: Any) -> None:
        """Actions due at the same time run in the order in which they were set."""
        heapq.heappush(self._agenda, (self.now_ms + delay_ms, next(self._order), action, arguments))

    def run_for(self, duration_ms: int) -> None:
        end_ms, agenda = self.now_ms + duration_ms, self._agenda
        while agenda and agenda[0][0] <= end_ms:
            self.now_ms, _, action, arguments = heapq.heappop(agenda)
            action(*arguments)
        self.now_ms = end_ms

    def run_until(self, condition: Callable[[], object], limit_ms: int, step_ms: int = 10) -> bool:
        end_ms = self.now_ms + limit_ms
        while not condition():
            if self.now_ms >= end_ms:
                return False
            self.run_for(step_ms)
        return True

    def note(self, text: str) -> None:
        self.trace.append((self.now_ms, text))
