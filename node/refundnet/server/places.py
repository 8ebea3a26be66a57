"""A bound on how many answers are under construction at once.

The problem: a request of fifty bytes can ask for megabytes. A route pauses now and then for consensus, and
in each pause another request could begin, until a thousand half-made answers filled the memory.

The idea: a request runs only while it holds one of a few places. It gives its place up when its answer is
ready, and while it waits for news. A route that never pauses has left its place before the next one comes.
"""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from weakref import WeakValueDictionary

import trio

PLACES = 4


class Place:
    """One request's claim, which it may take and leave many times."""

    def __init__(self, flow: trio.Semaphore, places: trio.Semaphore) -> None:
        self._wanted = flow, places
        self._held: list[trio.Semaphore] = []

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    async def take(self) -> None:
        for semaphore in self._wanted:
            try:
                # `acquire` pauses even if there is room, and so would make every route one that pauses.
                semaphore.acquire_nowait()
            except trio.WouldBlock:
                await semaphore.acquire()
            self._held.append(semaphore)

    def leave(self) -> None:
        while self._held:
            self._held.pop().release()


_PLACE: ContextVar[Place | None] = ContextVar("place", default=None)


class Places:
    """The requests of one flow take their turns singly, so a flood fills one place and no more."""

    def __init__(self) -> None:
        self._places = trio.Semaphore(PLACES)
        self._flows: WeakValueDictionary[Hashable, trio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(self, flow: Hashable) -> AsyncIterator[Place]:
        place = Place(self._flows.setdefault(flow, trio.Semaphore(1)), self._places)
        token = _PLACE.set(place)
        try:
            await place.take()
            yield place
        finally:
            place.leave()
            _PLACE.reset(token)


@asynccontextmanager
async def stepping_aside() -> AsyncIterator[None]:
    """Put it around any wait for news or for a peer, which would otherwise keep other requests waiting.

    The request must hold no part of its answer meanwhile.
    """
    place = _PLACE.get()
    if place is None or not place.is_held:
        yield
        return
    place.leave()
    yield
    await place.take()
