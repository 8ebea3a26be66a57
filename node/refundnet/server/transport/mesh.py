"""All of a node's connections: accepting, dialling again and again, and keeping one link per peer."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

import structlog
import trio

from refundnet.server.addresses import Address, peer_id
from refundnet.server.transport.frames import Hello
from refundnet.server.transport.link import Link
from refundnet.server.transport.stack import Identity
from refundnet.server.transport.wire import LinkError

MAX_HANDSHAKES = 32
CONNECT_S = 2.0
FIRST_REDIAL_S = 0.1
LAST_REDIAL_S = 1.0
REFUSALS_LOGGED_PER_MINUTE = 20

log = structlog.get_logger()


class Receiver(Protocol):
    """For each key, `connected` and `disconnected` alternate, and messages come only between them."""

    def is_validator(self, key: bytes) -> bool: ...

    def connected(self, key: bytes) -> None: ...

    def disconnected(self, key: bytes) -> None: ...

    async def received(self, key: bytes, messages: list[bytes]) -> None:
        """That peer is not read from until this returns, which bounds its share of memory."""


class Mesh:
    def __init__(self, seed: bytes, network: bytes, receiver: Receiver, max_peers: int) -> None:
        self.links: dict[bytes, Link] = {}
        self._identity = Identity(seed)
        self._hello = Hello(network)
        self._receiver = receiver
        self._max_peers = max_peers
        self._handshakes: dict[Link, str] = {}
        self._refusals: set[tuple[str, str]] = set()
        self._refusals_until = 0.0

    async def run(self, listeners: Sequence[trio.SocketListener], peers: Iterable[Address]) -> None:
        async with trio.open_nursery() as nursery:
            for address in dict.fromkeys(peers):
                nursery.start_soon(self._keep_dialing, address)
            await trio.serve_listeners(self._accept, list(listeners))

    def send(self, key: bytes, message: bytes) -> None:
        """Never waits. What a lost connection did not carry, gossip fetches again."""
        if link := self.links.get(key):
            link.send(message)

    def drop(self, key: bytes, reason: str) -> None:
        if link := self.links.get(key):
            link.close(reason)
            self._remove(link)

    async def _accept(self, socket: trio.SocketStream) -> None:
        try:
            host, port = socket.socket.getpeername()[:2]
        except OSError:
            return
        if len(self._handshakes) >= MAX_HANDSHAKES:
            self._evict_handshake()
        link = Link(socket, Address(host, port).host_port, dialed=False)
        self._handshakes[link] = host
        try:
            reason = await self._serve(link, None)
        finally:
            self._handshakes.pop(link, None)
        if not link.admitted and link.key not in self.links:
            self._log_refusal(host, reason)

    def _evict_handshake(self) -> None:
        """The busiest host's oldest goes, so that one who holds sockets open cannot lock others out."""
        [(busiest, _)] = Counter(self._handshakes.values()).most_common(1)
        link = next(link for link, host in self._handshakes.items() if host == busiest)
        del self._handshakes[link]
        link.abort(f"more than {MAX_HANDSHAKES} handshakes at once")

    async def _keep_dialing(self, address: Address) -> None:
        key, delay_s, logged = address.key, FIRST_REDIAL_S, None
        while key != self._identity.key:
            while key in self.links:
                await self.links[key].ended.wait()
            started = trio.current_time()
            link, reason = await self._dial(address)
            if link is not None and link.key:
                key = address.key or link.key
            if link is not None and link.admitted and trio.current_time() - started > LAST_REDIAL_S:
                delay_s, logged = FIRST_REDIAL_S, None
            elif reason != logged and key not in self.links:
                log.warning("cannot connect", address=address.host_port, reason=reason)
                logged = reason
            await trio.sleep_until(started + delay_s * random.uniform(0.5, 1))
            delay_s = min(2 * delay_s, LAST_REDIAL_S)

    async def _dial(self, address: Address) -> tuple[Link | None, str]:
        try:
            # The system's resolver, asked each time: it reads the hosts file, and names move.
            with trio.fail_after(CONNECT_S):
                socket = await trio.open_tcp_stream(address.host, address.port)
        except trio.TooSlowError:
            return None, "no answer"
        except OSError as error:
            return None, error.strerror or "nothing listens there, or there is no route"
        link = Link(socket, address.host_port, dialed=True)
        return link, await self._serve(link, address.key)

    async def _serve(self, link: Link, expected: bytes | None) -> str:
        try:
            return await link.run(
                self._identity, self._hello, lambda link: self._admit(link, expected), self._deliver
            )
        finally:
            self._remove(link)

    def _admit(self, link: Link, expected: bytes | None) -> None:
        if expected not in (None, link.key):
            raise LinkError(f"{peer_id(link.key)} answered, not the peer that the address names")
        if link.key == self._identity.key:
            raise LinkError("both ends hold the same key")
        if (old := self.links.get(link.key)) is not None:
            # When both dial, each end must keep the same one: that which the lower key dialled.
            preferred = self._identity.key < link.key
            if old.dialed == preferred and link.dialed != preferred:
                raise LinkError("already connected")
            self.drop(link.key, "a newer connection replaced this one")
        elif self._is_guest(link) and sum(map(self._is_guest, self.links.values())) >= self._max_peers:
            raise LinkError(f"no room: max_peers is {self._max_peers}")
        self._handshakes.pop(link, None)
        self.links[link.key] = link
        log.info("peer connected", peer=peer_id(link.key), address=link.address)
        self._receiver.connected(link.key)

    def _is_guest(self, link: Link) -> bool:
        """Validators, and peers that our operator chose, always have a place."""
        return not link.dialed and not self._receiver.is_validator(link.key)

    async def _deliver(self, link: Link, messages: list[bytes]) -> None:
        await self._receiver.received(link.key, messages)

    def _remove(self, link: Link) -> None:
        if self.links.get(link.key) is link:
            del self.links[link.key]
            log.info("peer disconnected", peer=peer_id(link.key), reason=link.reason)
            self._receiver.disconnected(link.key)

    def _log_refusal(self, host: str, reason: str) -> None:
        """Anyone can cause one, so they must not fill the disk."""
        if trio.current_time() >= self._refusals_until:
            self._refusals.clear()
            self._refusals_until = trio.current_time() + 60
        if (host, reason) not in self._refusals and len(self._refusals) < REFUSALS_LOGGED_PER_MINUTE:
            self._refusals.add((host, reason))
            log.warning("peer turned away", host=host, reason=reason)
