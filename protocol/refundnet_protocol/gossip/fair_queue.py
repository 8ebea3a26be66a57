"""The order in which queued work leaves, so that a flood delays only its own sender.

This is self-clocked fair queueing (Golestani, 1994), twice over. Each flow, which is a peer or a client, gets
an equal share of the weight that leaves. Within a flow an item goes after the earlier ones of its signer and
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


class _Flow(Generic[T]):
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
        self._flows: dict[Hashable, _Flow[T]] = {}
        self._now = 0
        self._arrivals = count()

    def __bool__(self) -> bool:
        return bool(self._flows)

    def push(self, item: T, flow: Hashable, weight: int, signer: bytes, connection: Hashable = None) -> None:
        if flow not in self._flows:
            self._flows[flow] = _Flow(self._now)
        self._flows[flow].push(item, next(self._arrivals), weight, signer, connection)

    def remove(self, item: T, flow: Hashable) -> None:
        self._flows[flow].remove(item)
        if not self._flows[flow].tickets:
            del self._flows[flow]

    def in_turn(self, most_weight: int, most_per_signer: int) -> Iterator[T]:
        """The caller removes each item before it asks for the next, or else stops. Any one item fits."""
        for flow in self._flows.values():
            # A flow that was held back by its signer's limit must not save up turns.
            flow.served = max(flow.served, self._now - most_per_signer)
        turns = [(*_next_turn(flow), flow) for flow in self._flows.values()]
        heapq.heapify(turns)
        # A signer's weight is counted separately in each flow. With one count for all, a signer could use up
        # its limit in one flow, and its item at the head of another would then block that whole flow.
        taken, by_signer = 0, Counter[tuple[Hashable, bytes]]()
        while turns:
            finish, _, flow = heapq.heappop(turns)
            ticket, item = flow.head()
            if taken and taken + ticket.weight > most_weight:
                return
            had = by_signer[flow, ticket.signer]
            if had and had + ticket.weight > most_per_signer:
                continue
            yield item
            taken += ticket.weight
            by_signer[flow, ticket.signer] = had + ticket.weight
            self._now = max(self._now, finish)
            flow.serve(ticket)
            if flow.tickets:
                heapq.heappush(turns, (*_next_turn(flow), flow))


def _next_turn(flow: _Flow[T]) -> tuple[int, int]:
    ticket, _ = flow.head()
    return flow.served + ticket.weight, ticket.arrival
