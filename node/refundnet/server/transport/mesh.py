"""All of a node's connections: accepting them, sharing out the places, and keeping one link per peer."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import structlog
import trio

from refundnet.server.scheduler import FairScheduler
from refundnet.server.transport.dialer import Dialer
from refundnet.server.transport.discovery import Discovery
from refundnet.server.transport.frames import Hello, Kind
from refundnet.server.transport.link import FOLLOWER_BYTES_PER_S, VALIDATOR_BYTES_PER_S, Frame, Link
from refundnet.server.transport.stack import Identity
from refundnet.server.transport.wire import LinkError
from refundnet.web.addresses import Address, peer_id
from refundnet.web.shares import Rate
from refundnet_protocol.genesis import Validator
from refundnet_protocol.keys import to_did

MAX_HANDSHAKES = 32
HANDSHAKES_PER_S = 50
# For all the peers together that are not validators.
MAX_FOLLOWERS_QUEUED_BYTES = 64 << 20
REVIEW_S = 1.0
# A guest is a follower that dialled in. All guests together get this share of the node's time, because even
# a small request can take milliseconds to answer.
GUESTS_SHARE = 0.3
GUEST_MESSAGES_PER_TURN = 4
# The scheduler charges only the start of a very long turn. A turn longer than this is also charged in full
# to the host that caused it, so that only that host waits.
_HEAVY_TURN_S = 0.05
REFUSALS_LOGGED_PER_MINUTE = 20
GUEST_LINES_PER_S = 5
_NOT_A_MEMBER = "not a validator, an admitted key or one of allowed_peers"

log = structlog.get_logger()


class Receiver(Protocol):
    """For each key, `connected` and `disconnected` alternate, and messages come only between them."""

    def validators(self) -> Sequence[Validator]: ...

    def is_validator(self, key: bytes) -> bool: ...

    def required_version(self) -> int:
        """The oldest protocol version to offer."""

    def outdated(self, key: bytes, version: int) -> None:
        """That peer offers nothing below this version, which our release lacks."""

    def connected(self, key: bytes, newest_version: int) -> None: ...

    def disconnected(self, key: bytes) -> None: ...

    async def received(self, key: bytes, messages: list[bytes]) -> None:
        """That peer is not read from until this returns, which bounds its share of memory."""


class Mesh:
    def __init__(
        self,
        seed: bytes,
        network: bytes,
        receiver: Receiver,
        max_peers: int,
        discovery: Discovery | None = None,
        admits: Callable[[bytes], bool | None] = lambda key: True,
    ) -> None:
        """While `admits` gives None for a key, it gets no new link, but keeps one that it has."""
        self._admits = admits
        self.links: dict[bytes, Link] = {}
        self.on_evidence: Callable[[Link, bytes], None] = lambda link, body: None
        self._identity = Identity(seed)
        self._network = network
        self._receiver = receiver
        self._max_peers = max_peers
        self._discovery = discovery
        self._handshake_rate = Rate(HANDSHAKES_PER_S)
        self._followers_queued_bytes = 0
        self._handshakes: dict[Link, str] = {}
        self._refusals: set[tuple[str, str]] = set()
        self._refusals_until = 0.0
        self._guests = FairScheduler(GUESTS_SHARE)
        self._heavy_hosts = Rate(GUESTS_SHARE)
        self._guest_lines = Rate(GUEST_LINES_PER_S)

    async def run(self, listeners: Sequence[trio.SocketListener], peers: Iterable[Address] | None) -> None:
        """`peers` of None stands for the addresses in the list of validators."""
        discovery = self._discovery
        dialer = Dialer(
            self._identity.key, peers, discovery.book if discovery else None, self.links, self._serve
        )
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.serve_listeners, self._accept, list(listeners))
                while True:
                    for key in [key for key in self.links if self._admits(key) is False]:
                        self.drop(key, _NOT_A_MEMBER)
                    if discovery:
                        discovery.tell(self.links)
                    dialer.review(self._receiver.validators(), nursery)
                    await trio.sleep(REVIEW_S)
        finally:
            if discovery:
                discovery.save()

    def send(self, key: bytes, message: bytes, kind: Kind = Kind.MESSAGE) -> None:
        """Never waits. What a lost connection did not carry, gossip fetches again."""
        if link := self.links.get(key):
            link.send(message, kind)
            if not self._receiver.is_validator(key):
                self._followers_queued_bytes += len(message)
                if self._followers_queued_bytes > MAX_FOLLOWERS_QUEUED_BYTES:
                    self._recount_queues()

    def _recount_queues(self) -> None:
        """`send` only adds to the count, so count again. If it is still too high, drop the slowest reader."""
        links = [
            link for key, link in self.links.items() if not (link.reason or self._receiver.is_validator(key))
        ]
        self._followers_queued_bytes = sum(link.queued_bytes for link in links)
        if self._followers_queued_bytes > MAX_FOLLOWERS_QUEUED_BYTES:
            max(links, key=lambda link: link.queued_bytes).abort("it is the furthest behind in reading")

    def drop(self, key: bytes, reason: str) -> None:
        if link := self.links.get(key):
            link.close(reason)
            self._remove(link)

    async def _accept(self, socket: trio.SocketStream) -> None:
        try:
            link = Link(socket, dialed=False)
        except OSError:
            return
        host = link.caller.client
        if self._handshake_rate.wait_s(host):
            self._log_refusal(host, f"more than {HANDSHAKES_PER_S} connections a second")
            return
        self._handshake_rate.spend(1, host)
        if len(self._handshakes) >= MAX_HANDSHAKES:
            self._evict_handshake()
        self._handshakes[link] = host
        try:
            reason = await self._serve(link, None)
        finally:
            self._handshakes.pop(link, None)
        if not link.admitted and link.key not in self.links:
            self._log_refusal(host, reason)

    def _evict_handshake(self) -> None:
        """Ends the busiest host's oldest handshake, so that holding sockets open locks nobody else out."""
        [(busiest, _)] = Counter(self._handshakes.values()).most_common(1)
        link = next(link for link, host in self._handshakes.items() if host == busiest)
        del self._handshakes[link]
        link.abort(f"more than {MAX_HANDSHAKES} handshakes at once")

    async def _serve(self, link: Link, expected: bytes | None) -> str:
        hello = Hello(self._network, self._receiver.required_version())
        try:
            return await link.run(
                self._identity, hello, lambda link: self._admit(link, expected), self._deliver
            )
        finally:
            self._remove(link)
            if link.required_version is not None:
                self._receiver.outdated(link.key, link.required_version)

    def _admit(self, link: Link, expected: bytes | None) -> None:
        if expected not in (None, link.key):
            raise LinkError(f"{peer_id(link.key)} answered, not the peer that the address names")
        if link.key == self._identity.key:
            raise LinkError("both ends hold the same key")
        if not self._admits(link.key):
            raise LinkError(f"{to_did(link.key)} is {_NOT_A_MEMBER}")
        if (old := self.links.get(link.key)) is not None:
            # When both dial, each end must keep the same one: that which the lower key dialled.
            preferred = self._identity.key < link.key
            if old.dialed == preferred and link.dialed != preferred:
                raise LinkError("already connected")
            self.drop(link.key, "a newer connection replaced this one")
        elif self._is_guest(link):
            self._make_room(link)
        self._handshakes.pop(link, None)
        self.links[link.key] = link
        self._log_change("peer connected", link, address=link.address)
        self._receiver.connected(link.key, link.newest_version)

    def _make_room(self, newcomer: Link) -> None:
        """Keys cost nothing, so when the places are full, each host gets an equal number of them."""
        guests = [link for link in self.links.values() if self._is_guest(link)]
        if len(guests) < self._max_peers:
            return
        counts = Counter(link.caller.client for link in guests)
        reason = f"no room: max_peers is {self._max_peers}"
        if max(counts.values(), default=0) < counts[newcomer.caller.client] + 2:
            raise LinkError(reason)
        self.drop(max(reversed(guests), key=lambda link: counts[link.caller.client]).key, reason)

    def _is_guest(self, link: Link) -> bool:
        """Validators, and peers that we dialled, always have a place."""
        return not link.dialed and not self._receiver.is_validator(link.key)

    async def _deliver(self, link: Link, frames: list[Frame]) -> None:
        is_validator = self._receiver.is_validator(link.key)
        link.rate.per_s = VALIDATOR_BYTES_PER_S if is_validator else FOLLOWER_BYTES_PER_S
        for kind, body in frames:
            if kind is Kind.ADDRESSES and self._discovery:
                self._discovery.hear(link, body)
            elif kind is Kind.EVIDENCE:
                self.on_evidence(link, body)
        messages = [body for kind, body in frames if kind is Kind.MESSAGE]
        if self._is_guest(link):
            for start in range(0, len(messages), GUEST_MESSAGES_PER_TURN):
                await self._take_turn(link, messages[start : start + GUEST_MESSAGES_PER_TURN])
        elif messages:
            await self._hand_over(link, messages)

    async def _take_turn(self, guest: Link, messages: list[bytes]) -> None:
        while wait_s := self._heavy_hosts.wait_s(guest.caller.client):
            await trio.sleep(wait_s)
        spent_s = await self._guests.run(guest.caller, self._hand_over(guest, messages))
        if spent_s > _HEAVY_TURN_S:
            self._heavy_hosts.spend(spent_s, guest.caller.client)

    async def _hand_over(self, link: Link, messages: list[bytes]) -> None:
        # It may have been dropped while it waited for its turn.
        if link.reason is None:
            await self._receiver.received(link.key, messages)

    def _remove(self, link: Link) -> None:
        if self.links.get(link.key) is link:
            del self.links[link.key]
            self._log_change("peer disconnected", link, reason=link.reason)
            self._receiver.disconnected(link.key)

    def _log_change(self, event: str, link: Link, **details: object) -> None:
        if self._is_guest(link):
            if self._guest_lines.wait_s():
                return
            self._guest_lines.spend(1)
        log.info(event, peer=peer_id(link.key), **details)

    def _log_refusal(self, host: str, reason: str) -> None:
        """Anyone can cause a refusal, so the lines are limited to keep them from filling the disk."""
        if trio.current_time() >= self._refusals_until:
            self._refusals.clear()
            self._refusals_until = trio.current_time() + 60
        if (host, reason) not in self._refusals and len(self._refusals) < REFUSALS_LOGGED_PER_MINUTE:
            self._refusals.add((host, reason))
            log.warning("peer turned away", host=host, reason=reason)
