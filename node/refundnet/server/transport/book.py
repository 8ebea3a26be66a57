"""Where other nodes can be dialled, as each has signed it.

Peers pass these cards on, so a node finds those beyond its settings and follows one that moves. Nobody can
forge another's card, and the handshake proves who answers. A card could still aim a node's dials at its own
machine or its private network, so an address counts only if it is as public as the peer that told of it.
"""

import ipaddress
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Annotated, NamedTuple

from refundnet.files.documents import FileError, read_document, write_document
from refundnet.files.formats import headed, open_headed
from refundnet.web.addresses import Address, parse_multiaddr
from refundnet_protocol import fields
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.hashing import tagged
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.limits import MAX_VALIDATORS
from refundnet_protocol.schema import MAX_INT, Agent, Signature, Size, codec
from refundnet_protocol.signatures import verify

MAX_FOLLOWERS = 256
FOLLOWERS_PER_TELLER = 16
MAX_CARDS = MAX_VALIDATORS + FOLLOWERS_PER_TELLER + 1


class Reach(IntEnum):
    """Who can use an address."""

    NOBODY = 0
    MACHINE = 1
    SITE = 2
    WORLD = 3


def reach_of(host: str) -> Reach:
    address = ipaddress.ip_address(host.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback:
        return Reach.MACHINE
    if address.is_link_local or address.is_multicast or address.is_unspecified or address.is_reserved:
        return Reach.NOBODY
    return Reach.WORLD if address.is_global else Reach.SITE


class Card(NamedTuple):
    key: Agent
    # Of two cards of one key, that with the higher serial counts.
    serial: int
    multiaddr: Annotated[str, Size(1, 300)]
    signature: Signature

    def signed_bytes(self, network: bytes) -> bytes:
        return tagged(b"address/1", network + self.key + self.serial.to_bytes(8) + self.multiaddr.encode())


class Cards(NamedTuple):
    cards: Annotated[tuple[Card, ...], Size(1, MAX_CARDS)]


class Known(NamedTuple):
    card: Card
    teller: Agent
    teller_reach: int

    @property
    def address(self) -> Address:
        return replace(parse_multiaddr(self.card.multiaddr), key=self.card.key)


class Book:
    def __init__(self, key: SigningKey, network: bytes, is_validator: Callable[[bytes], bool]) -> None:
        self.known: dict[bytes, Known] = {}
        self.own: Card | None = None
        self._key = key
        self._network = network
        self._is_validator = is_validator
        self._saved: dict[bytes, Known] = {}

    def advertise(self, address: Address, now_ms: int) -> None:
        multiaddr = replace(address, key=None).multiaddr
        if self.own is None or self.own.multiaddr != multiaddr:
            self._issue(multiaddr, max(now_ms, self.own.serial + 1 if self.own else 0))

    def hear(self, card: Card, teller: bytes, teller_reach: Reach) -> None:
        """Raises `Malformed` for a card that no honest peer would pass on."""
        old = self.known.get(card.key)
        held = self.own if card.key == self._key.public else old and old.card
        if held is not None and card.serial <= held.serial:
            if old and held == card and teller_reach < old.teller_reach:
                self.known[card.key] = old._replace(teller_reach=int(teller_reach))
            return
        self._check(card)
        if card.key != self._key.public:
            self.known[card.key] = Known(card, teller, int(teller_reach))
            self._trim()
        elif self.own is not None:
            # This is our own card, signed before this machine's clock was set back.
            self._issue(self.own.multiaddr, min(card.serial + 1, MAX_INT))

    def offer(self, neighbours: Iterable[bytes]) -> list[Card]:
        """Ours, the validators', and those of some followers that we know to be alive."""
        validators = [key for key in self.known if self._is_validator(key)][:MAX_VALIDATORS]
        followers = [key for key in neighbours if key in self.known and not self._is_validator(key)]
        keys = validators + followers[:FOLLOWERS_PER_TELLER]
        return [*([self.own] if self.own else []), *(self.known[key].card for key in keys)]

    def any_follower(self, but: Iterable[bytes]) -> bytes | None:
        keys = [key for key in self.known.keys() - but if not self._is_validator(key)]
        return random.choice(keys) if keys else None

    def load(self, path: Path) -> None:
        """The file is only a cache of what peers can tell us again, so a bad one counts as empty."""
        with suppress(FileError, ValueError):
            document = open_headed("address book", read_document(path), ("known",))
            rows = document.data.get("known")
            for row in rows if isinstance(rows, list) else ():
                card, teller, reach = codec(Known).decode(fields.hexadecimal(row))
                self.hear(card, teller, Reach(reach))
        self._saved = dict(self.known)

    def save(self, path: Path) -> None:
        if self.known != self._saved:
            self._saved = dict(self.known)
            rows = [codec(Known).encode(known).hex() for known in self.known.values()]
            with suppress(FileError):
                write_document(path, headed("address book", {"known": rows}), replace=True)

    def _issue(self, multiaddr: str, serial: int) -> None:
        unsigned = Card(self._key.public, serial, multiaddr, b"")
        self.own = unsigned._replace(signature=self._key.sign(unsigned.signed_bytes(self._network)))

    def _check(self, card: Card) -> None:
        if not verify(card.key, card.signed_bytes(self._network), card.signature):
            raise Malformed("an address that its node did not sign")
        try:
            parse_multiaddr(card.multiaddr)
        except ValueError as error:
            raise Malformed(str(error)) from None

    def _trim(self) -> None:
        """Keys cost nothing, so drop a card from the peer that has told us of the most followers."""
        if len(self.known) <= MAX_FOLLOWERS:
            return
        told: dict[bytes, list[bytes]] = {}
        for key, known in self.known.items():
            if not self._is_validator(key):
                told.setdefault(known.teller, []).append(key)
        if sum(map(len, told.values())) > MAX_FOLLOWERS:
            del self.known[max(told.values(), key=len)[0]]
