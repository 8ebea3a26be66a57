"""When to take up again a task that is still listed. Losing this costs only an early try."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from refundnet.views.receipts import Receipt
from refundnet.views.tasks import Task
from refundnet_protocol.durations import FOREVER_MS, SECOND_MS

_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 60.0
# Each try at a blocked task may add a refusal to the log, and news ends the pause early.
_LONGEST_BLOCKED_PAUSE_S = 600.0


@dataclass
class _Pause:
    tried_s: float
    length_s: float
    until_s: float
    is_blocked: bool


class Schedule:
    """Times are seconds on any clock that only goes forward. A task that has changed is a new one."""

    def __init__(self) -> None:
        self._pauses: dict[Task, _Pause] = {}

    @property
    def next_s(self) -> float | None:
        return min((pause.until_s for pause in self._pauses.values()), default=None)

    def keep_only(self, tasks: Iterable[Task]) -> None:
        self._pauses = {task: self._pauses[task] for task in tasks if task in self._pauses}

    def due(self, tasks: Sequence[Task], now_s: float) -> list[Task]:
        """New ones in the order given, then those that were tried longest ago, so that none is starved."""
        again = [task for task in tasks if task in self._pauses and self._pauses[task].until_s <= now_s]
        again.sort(key=lambda task: self._pauses[task].tried_s)
        return [task for task in tasks if task not in self._pauses] + again

    def put_off(self, task: Task, now_s: float, refusal: Receipt | None = None) -> None:
        """Each pause is twice the last, but takes at most half of the time to the task's deadline."""
        length_s = 2 * self._pauses[task].length_s if task in self._pauses else _FIRST_PAUSE_S
        if refusal and refusal.retry_at_ms is not None and refusal.clock_ms is not None:
            length_s = _seconds(refusal.retry_at_ms - refusal.clock_ms)
        if task.time_left_ms is not None:
            length_s = min(length_s, _seconds(task.time_left_ms) / 2)
        length_s = max(
            _FIRST_PAUSE_S, min(length_s, _LONGEST_BLOCKED_PAUSE_S if refusal else _LONGEST_PAUSE_S)
        )
        self._pauses[task] = _Pause(
            tried_s=now_s, length_s=length_s, until_s=now_s + length_s, is_blocked=refusal is not None
        )

    def hasten(self, *, only_blocked: bool) -> None:
        for pause in self._pauses.values():
            if pause.is_blocked or not only_blocked:
                pause.until_s = 0


def _seconds(duration_ms: int) -> float:
    """A node may give a number that is too large for a float."""
    return max(0, min(duration_ms, FOREVER_MS)) / SECOND_MS
