"""The order in which queued work leaves, so that a flood delays only its own sender.

This is self-clocked fair queueing (Golestani, 1994), twice over. Each lane, which is a peer or a client, gets
an equal share of the weight that leaves. Within a lane an item goes after the earlier ones of its signer and
of its connection, and so passes a flood that comes from other keys on other connections.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)
# Items that left out of turn are cleared away once they outnumber the others by this many.
_SLACK = 64


class _Ticket(NamedTuple):
    finish: int
    arrival: int
    weight: int
    signer: bytes
    connection: Hashable


class _Lane(Generic[T]):
    def __init__(self, served: int) -> None:
        self.served = served
        self.tickets: dict[T, _Ticket] = {}
        # By arrival. The heap has tickets that are void, and must not keep their items in memory.
        self._items: dict[int, T] = {}
        self._heap: list[_Ticket] = []
        self._now = 0
        # By signer and by connection: when its last item finishes.
        self._finishes: dict[Hashable, int] = {}

    def push(self, item: T, arrival: int, weight: int, signer: bytes, connection: Hashable) -> None:
        if len(self._heap) + len(self._finishes) > 6 * len(self.tickets) + _SLACK:
            self._tidy()
        finish = weight + max(self._now, self._finishes.get(signer, 0), self._finishes.get(connection, 0))
        ticket = self.tickets[item] = _Ticket(finish, arrival, weight, signer, connection)
        self._items[arrival] = item
        self._note(ticket)
        heapq.heappush(self._heap, ticket)

    def remove(self, item: T) -> None:
        del self._items[self.tickets.pop(item).arrival]

    def head(self) -> tuple[_Ticket, T]:
        while self._heap[0].arrival not in self._items:
            heapq.heappop(self._heap)
        return self._heap[0], self._items[self._heap[0].arrival]

    def serve(self, ticket: _Ticket) -> None:
        self._now = ticket.finish
        self.served += ticket.weight

    def _note(self, ticket: _Ticket) -> None:
        self._finishes[ticket.signer] = ticket.finish
        if ticket.connection is not None:
            self._finishes[ticket.connection] = ticket.finish

    def _tidy(self) -> None:
        self._heap = sorted(self.tickets.values())
        self._finishes = {}
        for ticket in self._heap:
            self._note(ticket)


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._lanes: dict[Hashable, _Lane[T]] = {}
        self._now = 0
        self._arrivals = count()

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def push(self, item: T, lane: Hashable, weight: int, signer: bytes, connection: Hashable = None) -> None:
        if lane not in self._lanes:
            self._lanes[lane] = _Lane(self._now)
        self._lanes[lane].push(item, next(self._arrivals), weight, signer, connection)

    def remove(self, item: T, lane: Hashable) -> None:
        self._lanes[lane].remove(item)
        if not self._lanes[lane].tickets:
            del self._lanes[lane]

    def in_turn(self, most_weight: int, most_per_signer: int) -> Iterator[T]:
        """The caller removes each item before it asks for the next, or else stops. Any one item fits."""
        for lane in self._lanes.values():
            # One that its signer's limit held back must not save up turns.
            lane.served = max(lane.served, self._now - most_per_signer)
        turns = [(*_next_turn(lane), lane) for lane in self._lanes.values()]
        heapq.heapify(turns)
        # Counted for each lane, or a signer could use its limit in one lane to hold up the head of another.
        taken, by_signer = 0, Counter[tuple[Hashable, bytes]]()
        while turns:
            finish, _, lane = heapq.heappop(turns)
            ticket, item = lane.head()
            if taken and taken + ticket.weight > most_weight:
                return
            had = by_signer[lane, ticket.signer]
            if had and had + ticket.weight > most_per_signer:
                continue
            yield item
            taken += ticket.weight
            by_signer[lane, ticket.signer] = had + ticket.weight
            self._now = max(self._now, finish)
            lane.serve(ticket)
            if lane.tickets:
                heapq.heappush(turns, (*_next_turn(lane), lane))


def _next_turn(lane: _Lane[T]) -> tuple[int, int]:
    ticket, _ = lane.head()
    return lane.served + ticket.weight, ticket.arrival
