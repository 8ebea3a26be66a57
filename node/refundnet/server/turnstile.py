"""Keeps the API from starving consensus, which shares its thread, and one caller from starving the rest.

Trio runs every ready task before it looks at the network again, and in a flood there are hundreds. So once
requests have had more than their part of the time, new ones queue. Their order is that of fair queueing,
with a connection's last requests as the guess at its next, so a light caller passes a crowd of heavy ones.
"""

import heapq
import time
import types
from collections import Counter
from collections.abc import Coroutine, Generator
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import trio

from refundnet.server.shares import Caller

API_SHARE = 0.75
BURST_S = 0.1
# However much the API owes, a request goes this often.
_LONGEST_PAUSE_S = 0.025


@dataclass(slots=True)
class _Account:
    had_s: float = 0
    lately_s: float = 0


class Turnstile:
    def __init__(self) -> None:
        # The time at which the API will have had no more than its share.
        self._paid_until = 0.0
        self._virtual_s = 0.0
        self._accounts: WeakKeyDictionary[Caller, _Account] = WeakKeyDictionary()
        self._queue: list[tuple[float, int, trio.Event]] = []
        self._queued: Counter[str] = Counter()
        self._arrivals = count()
        self._is_held = False

    async def enter(self, caller: Caller) -> None:
        """Without a queue it does not yield, so a request's time is counted before the next one asks."""
        account = self._accounts.setdefault(caller, _Account())
        account.lately_s /= 2
        if not self._pause_s():
            return
        self._queued[caller.client] += 1
        start, turn = max(self._virtual_s, account.had_s), trio.Event()
        finish = start + account.lately_s * self._queued[caller.client]
        # A waiter that left would have to be taken out of the heap, and its turn is never far off.
        with trio.CancelScope(shield=True):
            if self._is_held:
                heapq.heappush(self._queue, (finish, next(self._arrivals), turn))
                await turn.wait()
            self._is_held = True
        try:
            self._virtual_s = max(self._virtual_s, start)
            await trio.sleep(min(self._pause_s(), _LONGEST_PAUSE_S))
        finally:
            self._queued[caller.client] -= 1
            if not self._queued[caller.client]:
                del self._queued[caller.client]
            if self._queue:
                heapq.heappop(self._queue)[2].set()
            else:
                self._is_held = False

    @types.coroutine
    def timed(self, caller: Caller, work: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
        """Awaits `work`, and counts the time that it runs for, without the time that it waits."""
        answer = None
        while True:
            started = time.monotonic()
            try:
                request = work.send(answer)
            except StopIteration:
                return
            finally:
                self._charge(caller, started, time.monotonic())
            answer = yield request

    def _charge(self, caller: Caller, started: float, ended: float) -> None:
        due = max(self._paid_until, started) + (ended - started) / API_SHARE
        self._paid_until = min(due, ended + 2 * BURST_S)
        # A client gains nothing by spreading its requests over many connections.
        weight = 1 + self._queued[caller.client]
        account = self._accounts[caller]
        account.lately_s += ended - started
        # What was had while nobody waited cost nobody anything.
        account.had_s = (
            max(self._virtual_s, account.had_s) + (ended - started) * weight if self._is_held else 0
        )

    def _pause_s(self) -> float:
        return max(0, self._paid_until - BURST_S - time.monotonic())
