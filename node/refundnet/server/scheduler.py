"""A fair scheduler for the work that callers ask of a node.

The problem: callers share one thread with consensus. Trio runs every ready task before it looks at the
network again, and in a flood there are hundreds. A round of consensus takes dozens of such passes, so a flood
would stall it, and one heavy caller would starve the others.

The idea: time each caller's work. Once callers have worked for a short spell, or for more than their share of
the time, further work queues and the event loop gets some passes to itself. The queue is ordered as in fair
queueing. A flow is one client's work of one kind, and all flows get equal shares. The cost of a connection's
next piece of work is guessed from its last, so a light caller passes a crowd of heavy ones.

The invariant: queued work is let through one piece at a time, and the pause before each is bounded.
"""

import heapq
import time
import types
from collections import Counter
from collections.abc import Coroutine, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import trio

from refundnet.web.shares import Caller

BURST_S = 0.1
# However far the callers are over their share, one of them runs at least this often.
_LONGEST_PAUSE_S = 0.5
# Work that has run for this long queues again whenever it has waited for something.
_LONG_WORK_S = 0.02
# After a spell of work this long, callers wait until no other task is ready, or for this many passes.
_SPELL_S = 0.02
_CLEAR_PASSES = 64
# After a spell this long even light work queues, or a crowd that one commit wakes would all run at once.
_LONG_SPELL_S = 0.1
# The loop counts as idle once nothing has been seen ready for this many.
_IDLE_PASSES = 3


@dataclass(slots=True)
class _Account:
    flow: tuple[str, str] = ("", "")
    # The virtual time at which the work that it has done so far ends.
    finish_s: float = 0
    # Its recent processor time, which is halved at each new piece of work.
    recent_cost_s: float = 0
    may_queue: bool = True
    # It is queued, or holds the turn. Queued a second time, it would wait for itself, and all others for it.
    is_waiting: bool = False


class FairScheduler:
    """Holds all callers together to `share` of the time, and divides that evenly among their flows."""

    def __init__(self, share: float) -> None:
        self._share = share
        # The time at which the callers will have had no more than their share.
        self._paid_until = 0.0
        self._virtual_s = 0.0
        self._accounts: WeakKeyDictionary[Caller, dict[str, _Account]] = WeakKeyDictionary()
        # The account that each caller's present work is charged to.
        self._current: WeakKeyDictionary[Caller, _Account] = WeakKeyDictionary()
        self._spell_s = 0.0
        self._queue: list[tuple[float, int, trio.Event]] = []
        self._queued: Counter[tuple[str, str]] = Counter()
        self._arrivals = count()
        self._is_held = False

    @types.coroutine
    def run(
        self, caller: Caller, work: Coroutine[Any, Any, None], kind: str = ""
    ) -> Generator[Any, Any, float]:
        """Awaits `work` in its turn, and returns the processor time that it took.

        A client's work of each `kind` has an equal share, however many connections carry it.
        """
        account = self._current[caller] = self._accounts.setdefault(caller, {}).setdefault(kind, _Account())
        account.flow = caller.client, kind
        account.recent_cost_s /= 2
        answer, worked_s, is_first = None, 0.0, True
        while True:
            is_due = is_first or worked_s > _LONG_WORK_S or self._spell_s > _LONG_SPELL_S
            if is_due and account.may_queue and self._must_queue():
                yield from self.wait(caller).__await__()
            started, started_cpu = time.monotonic(), time.thread_time()
            try:
                request = work.send(answer)
            except StopIteration:
                break
            finally:
                # A cancellation that stayed here would be in a cycle with its own traceback, and would keep
                # all that the work held until the next full collection.
                answer, is_first = None, False
                worked_s += self._charge(account, started, time.thread_time() - started_cpu)
            answer = yield request
        return worked_s

    @contextmanager
    def unqueued(self, caller: Caller) -> Iterator[None]:
        """For a step under `run` that frees memory, such as sending an answer. It is still charged."""
        account = self._current[caller]
        account.may_queue = False
        try:
            yield
        finally:
            account.may_queue = True

    async def wait(self, caller: Caller) -> None:
        """Queues work under `run` again before a heavy step. Even a cancelled task waits for its turn."""
        account = self._current[caller]
        if account.is_waiting or not self._must_queue():
            return
        account.is_waiting = True
        self._queued[account.flow] += 1
        start = max(self._virtual_s, account.finish_s)
        with trio.CancelScope(shield=True):
            if self._is_held:
                finish, turn = start + account.recent_cost_s * self._queued[account.flow], trio.Event()
                heapq.heappush(self._queue, (finish, next(self._arrivals), turn))
                await turn.wait()
            self._is_held = True
            self._virtual_s = max(self._virtual_s, start)
            if self._spell_s > _SPELL_S:
                await _let_others_run()
                self._spell_s = 0
            await trio.sleep(self._pause_s())
        account.is_waiting = False
        self._queued[account.flow] -= 1
        if not self._queued[account.flow]:
            del self._queued[account.flow]
        if self._queue:
            heapq.heappop(self._queue)[2].set()
        else:
            self._is_held = False

    def _charge(self, account: _Account, started: float, cpu_s: float) -> float:
        now = time.monotonic()
        due = max(self._paid_until, started) + (now - started) / self._share
        self._paid_until = min(due, now + BURST_S + _LONGEST_PAUSE_S)
        # A busy machine, or a collection of garbage, must not send one caller to the back for minutes.
        spent_s = min(cpu_s, _LONG_WORK_S)
        account.recent_cost_s += spent_s
        self._spell_s += cpu_s
        if self._is_held:
            account.finish_s = max(self._virtual_s, account.finish_s) + spent_s * (
                1 + self._queued[account.flow]
            )
        else:
            account.finish_s = 0
        return cpu_s

    def _must_queue(self) -> bool:
        return self._spell_s > _SPELL_S or self._pause_s() > 0

    def _pause_s(self) -> float:
        return max(0, self._paid_until - BURST_S - time.monotonic())


async def _let_others_run() -> None:
    idle = 0
    for _ in range(_CLEAR_PASSES):
        await trio.lowlevel.checkpoint()
        idle = 0 if trio.lowlevel.current_statistics().tasks_runnable else idle + 1
        if idle == _IDLE_PASSES:
            return
