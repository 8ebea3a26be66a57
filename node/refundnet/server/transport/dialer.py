"""Whom a node dials, and where: its settings' peers, the validators of the day, and nodes it hears of."""

import random
import socket
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import structlog
import trio

from refundnet.server.transport.book import Book, Reach, reach_of
from refundnet.server.transport.link import Link
from refundnet.web.addresses import Address, listed_address
from refundnet_protocol.genesis import Validator

CONNECT_S = 2.0
FIRST_REDIAL_S = 0.1
LAST_REDIAL_S = 1.0
# With fewer peers than this, a node also tries followers that it has heard of.
ENOUGH_PEERS = 3
# Dialling a dead host fails with two or three different errors in turn. Each is logged once.
_REASONS_REMEMBERED = 8

log = structlog.get_logger()

Serve = Callable[[Link, bytes | None], Awaitable[str]]


class _Place(NamedTuple):
    address: Address
    # An address from a peer must be at least this public.
    least_reach: int = Reach.NOBODY


class Dialer:
    def __init__(
        self,
        own_key: bytes,
        peers: Iterable[Address] | None,
        book: Book | None,
        links: Mapping[bytes, Link],
        serve: Serve,
    ) -> None:
        """`peers` of None stands for the addresses in the list of validators."""
        self._own_key = own_key
        self._peers = None if peers is None else tuple(peers)
        self._book = book
        self._links = links
        self._serve = serve
        # By key, or by address where the settings give no key.
        self._wanted: dict[bytes | Address, list[_Place]] = {}
        self._dialing: set[bytes | Address] = set()
        self._is_exploring = False

    def review(self, validators: Sequence[Validator], nursery: trio.Nursery) -> None:
        """Call it now and then. A peer that is no longer wanted stays connected, but is not redialled."""
        given = filter(None, map(listed_address, validators)) if self._peers is None else self._peers
        wanted: dict[bytes | Address, list[_Place]] = {}
        for address in given:
            wanted.setdefault(address.key or address, []).append(_Place(address))
        for validator in validators:
            if self._heard_of(validator.key):
                wanted.setdefault(validator.key, [])
        wanted.pop(self._own_key, None)
        self._wanted = wanted
        for target in wanted.keys() - self._dialing:
            self._dialing.add(target)
            nursery.start_soon(self._keep_dialing, target)
        if self._book and len(self._links) < ENOUGH_PEERS and not self._is_exploring:
            follower = self._book.any_follower(self._links)
            if follower not in wanted and (place := self._heard_of(follower)):
                self._is_exploring = True
                nursery.start_soon(self._explore, place)

    def _heard_of(self, key: bytes | None) -> _Place | None:
        known = self._book.known.get(key) if self._book and key else None
        return _Place(known.address, known.teller_reach) if known else None

    def _places(self, target: bytes | Address, key: bytes | None) -> list[_Place]:
        """Where it last said that it is, and where we were told to look. They are tried in turn."""
        if (given := self._wanted.get(target)) is None:
            return []
        heard = self._heard_of(key)
        return given if heard is None or _Place(heard.address) in given else [heard, *given]

    async def _explore(self, place: _Place) -> None:
        try:
            link, _ = await self._connect(place)
        finally:
            self._is_exploring = False
        if link:
            await self._serve(link, place.address.key)

    async def _keep_dialing(self, target: bytes | Address) -> None:
        key = target if isinstance(target, bytes) else None
        delay_s, logged = FIRST_REDIAL_S, deque[tuple[Address, str]](maxlen=_REASONS_REMEMBERED)
        for attempt in count():
            while key is not None and key in self._links:
                await self._links[key].ended.wait()
            places = self._places(target, key)
            if not places:
                self._dialing.remove(target)
                return
            if key == self._own_key:
                return
            place, started = places[attempt % len(places)], trio.current_time()
            link, reason = await self._connect(place)
            if link is not None:
                reason = await self._serve(link, place.address.key)
                key = place.address.key or link.key or key
            if link is not None and link.admitted and trio.current_time() - started > LAST_REDIAL_S:
                delay_s = FIRST_REDIAL_S
                logged.clear()
            elif (place.address, reason) not in logged and key not in self._links:
                log.warning("cannot connect", address=place.address.host_port, reason=reason)
                logged.append((place.address, reason))
            await trio.sleep_until(started + delay_s * random.uniform(0.5, 1))
            delay_s = min(2 * delay_s, LAST_REDIAL_S)

    async def _connect(self, place: _Place) -> tuple[Link | None, str]:
        host, port = place.address.host, place.address.port
        try:
            # The system's resolver, asked each time: it reads the hosts file, and names move.
            with trio.fail_after(CONNECT_S):
                if place.least_reach:
                    found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                    hosts = [str(where[0]) for *_, where in found]
                    if not (allowed := [each for each in hosts if reach_of(each) >= place.least_reach]):
                        return None, "a peer gave this address, which is more private than its own"
                    host = random.choice(allowed)
                return Link(await trio.open_tcp_stream(host, port), dialed=True), ""
        except trio.TooSlowError:
            return None, "no answer"
        except (OSError, UnicodeError) as error:
            return None, getattr(error, "strerror", None) or "nothing listens there, or there is no route"
