"""Rates and fair shares: how a node divides its time and memory among those who ask for them."""

import ipaddress
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

import trio

BURST_S = 2.0
_MAX_REMEMBERED = 10_000


@dataclass(frozen=True, eq=False)
class Caller:
    """One connection, to the API or from a peer."""

    client: str
    cut: Callable[[], None] = lambda: None


_IN_PROCESS = Caller("")
CALLER = ContextVar("caller", default=_IN_PROCESS)
"""Whose request the running task serves."""


def client_of(host: str) -> str:
    """Who counts as one client: an IPv4 address, or an IPv6 /64, which is what one subscriber gets."""
    address = ipaddress.ip_address(host.partition("%")[0])
    if isinstance(address, ipaddress.IPv4Address):
        return host
    return str(address.ipv4_mapped or ipaddress.ip_network((address, 64), strict=False))


class Rate:
    """Each spender may use `per_s`, and run ahead of that by two seconds' worth."""

    def __init__(self, per_s: float) -> None:
        self.per_s = per_s
        self._paid_until: OrderedDict[Hashable, float] = OrderedDict()

    def wait_s(self, spender: Hashable = None) -> float:
        """How long until it may spend again. 0 means now."""
        until = self._paid_until.get(spender)
        return 0 if until is None else max(0, until - BURST_S - trio.current_time())

    def spend(self, amount: float, spender: Hashable = None) -> None:
        now = trio.current_time()
        self._paid_until[spender] = max(self._paid_until.pop(spender, now), now) + amount / self.per_s
        if len(self._paid_until) > _MAX_REMEMBERED:
            self._paid_until.popitem(last=False)


class Shares:
    """Room in a queue, where nobody may hold more than it leaves free.

    So a lone client gets half, two greedy ones a third each, and a newcomer always finds some. The same rule
    divides a client's room among its parts, such as connections and keys, since many agents share an address.
    """

    def __init__(self, total: int) -> None:
        self.total = total
        self.used = 0
        self._held: Counter[Hashable] = Counter()

    def take(self, amount: int, client: str, parts: Sequence[Hashable] = ()) -> bool:
        room = self.total - self.used - self._held[client] - 2 * amount
        if room < 0 or any(self._held[client, part] + amount > room for part in parts):
            return False
        self._count(amount, client, parts)
        return True

    def give_back(self, amount: int, client: str, parts: Sequence[Hashable] = ()) -> None:
        self._count(-amount, client, parts)

    def _count(self, change: int, client: str, parts: Sequence[Hashable]) -> None:
        self.used += change
        for holder in (client, *((client, part) for part in parts)):
            self._held[holder] += change
            if not self._held[holder]:
                del self._held[holder]
