"""Exchanges address cards with peers, and keeps the book of them across restarts."""

import ipaddress
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

import trio

from refundnet.server.transport.book import Book, Card, Cards, Reach, reach_of
from refundnet.server.transport.frames import Kind
from refundnet.server.transport.link import Link
from refundnet.server.transport.wire import LinkError
from refundnet.web.addresses import Address
from refundnet.web.shares import Rate
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.schema import codec

# Each may cost a signature check.
CARDS_PER_S = 100
_SAVE_S = 10.0


class Discovery:
    def __init__(
        self,
        key: SigningKey,
        network: bytes,
        is_validator: Callable[[bytes], bool],
        own: Address,
        file: Path | None = None,
    ) -> None:
        """`own` is where this node is dialled. With a host of 0.0.0.0 or ::, its connections show which."""
        self.book = Book(key, network, is_validator)
        self._own = own
        self._host: str | None = None
        self._file = file
        self._saved_at = -_SAVE_S
        self._rate = Rate(CARDS_PER_S)
        self._told: WeakKeyDictionary[Link, set[Card]] = WeakKeyDictionary()
        if file:
            self.book.load(file)

    def hear(self, link: Link, body: bytes) -> None:
        if self._rate.wait_s(link.key):
            return
        try:
            cards = codec(Cards).decode(body).cards
            self._rate.spend(len(cards), link.key)
            for card in cards:
                self.book.hear(card, link.key, reach_of(link.host) or Reach.SITE)
        except Malformed as error:
            raise LinkError(f"bad addresses: {error}") from None

    def tell(self, links: Mapping[bytes, Link]) -> None:
        """Sends each peer what it has not had from us. Call it now and then."""
        if own := self._own_address(links):
            self.book.advertise(own, time.time_ns() // 1_000_000)
        offer = set(self.book.offer(links))
        for link in links.values():
            if news := offer - self._told.get(link, set()):
                link.send(codec(Cards).encode(Cards(tuple(news))), Kind.ADDRESSES)
            self._told[link] = offer
        if trio.current_time() >= self._saved_at + _SAVE_S:
            self._saved_at = trio.current_time()
            self.save()

    def save(self) -> None:
        if self._file:
            self.book.save(self._file)

    def _own_address(self, links: Mapping[bytes, Link]) -> Address | None:
        if self._own.host not in ("0.0.0.0", "::"):
            return self._own
        hosts = [link.local_host for link in links.values()]
        usable = [host for host in hosts if self._own.host == "::" or ipaddress.ip_address(host).version == 4]
        # Keep the address that we last announced, unless another is better.
        self._host = max(usable, key=lambda host: (reach_of(host), host == self._host), default=self._host)
        return replace(self._own, host=self._host) if self._host else None
