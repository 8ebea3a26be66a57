"""Takes pieces of sealed evidence from agents, copies them to validators, and finds them again for readers.

None of this is consensus. The ledger holds each piece's hash, so a piece is checked wherever it arrives, and
a peer can only withhold one. A piece stays on the node that was handed it and on two of its peers, validators
first. Any other node fetches it when asked, and keeps nothing.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from enum import StrEnum
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Annotated, NamedTuple

import structlog
import trio

from refundnet.server.evidence.store import NoSpace, PieceId, PieceStore
from refundnet.server.places import stepping_aside
from refundnet.server.runtime import Runtime, Unavailable
from refundnet.server.transport.frames import EVIDENCE_SINCE, Kind
from refundnet.server.transport.link import Link
from refundnet.server.transport.mesh import Mesh
from refundnet.server.transport.wire import LinkError
from refundnet.web.shares import Rate
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.ledger.cases import sealed
from refundnet_protocol.ledger.cases.records import MAX_PIECES, PIECE_BYTES
from refundnet_protocol.schema import Range, Size, codec

COPIES = 2
# The peers that are asked to ask theirs, when none has the piece itself.
RELAYS = 3
# For each address or validator. A piece is at most 256 KiB, so evidence cannot crowd out blocks.
PIECES_PER_S = 32
REQUESTS_PER_PEER = 16
ANSWER_S = 3.0
# A peer that has not answered by then is not waited for, and the next is asked as well.
_HEAD_START_S = 0.25
_CATCH_UP_S = 1.0
_MOST_QUEUED_BYTES = 4 << 20
_SWEEP_S = 5.0
# Between two pieces, so that a sweep takes little of the node's time.
_SWEEP_PAUSE_S = 0.02

log = structlog.get_logger()


class _Verb(StrEnum):
    FIND = "find"
    FIND_AMONG_PEERS = "find_among_peers"
    KEEP = "keep"
    YES = "yes"
    NO = "no"


class _Message(NamedTuple):
    verb: _Verb
    # An answer repeats its request's.
    ticket: int
    # The asker's, at which the ledger has the file.
    height: int = 0
    item: int = 0
    number: Annotated[int, Range(0, MAX_PIECES - 1)] = 0
    data: Annotated[bytes, Size(0, PIECE_BYTES)] = b""


class EvidenceExchange:
    def __init__(
        self, runtime: Runtime, folder: Path, wait_for_height: Callable[[int, float], Awaitable[bool]]
    ) -> None:
        settings = runtime.settings
        self._runtime, self._wait_for_height = runtime, wait_for_height
        self._store = PieceStore(folder, settings.evidence_mib << 20, settings.client_evidence_mib << 20)
        self._mesh: Mesh | None = None
        self._tickets = count()
        self._asked: dict[tuple[Link, int], trio.MemorySendChannel[_Message]] = {}
        self._answering: Counter[bytes | str] = Counter()
        self._client_rate, self._peer_rate = Rate(PIECES_PER_S), Rate(PIECES_PER_S)

    async def run(self, mesh: Mesh) -> None:
        """Answers peers, and drops what is past its time. Ends only by cancellation."""
        async with trio.open_nursery() as nursery:
            self._mesh = mesh
            mesh.on_evidence = lambda link, body: self._hear(link, body, nursery)
            while True:
                await trio.sleep(_SWEEP_S)
                try:
                    await self._sweep()
                except (Unavailable, OSError) as error:
                    log.debug("could not look over the evidence", cause=error)

    def piece_id(self, item: int, number: int) -> PieceId | None:
        """None unless the ledger has such a piece, and nodes are to keep it."""
        file = sealed.kept_file(self._runtime.readable.ledger.state, item)
        return PieceId(item, number, file.pieces[number]) if file and number < len(file.pieces) else None

    async def take(self, piece: PieceId, data: bytes, client: str, timeout_s: float) -> int:
        """Keep an agent's piece, and return how many peers keep it too. Raises `Malformed` or `NoSpace`."""
        self._check(piece, data)
        await _pace(self._client_rate, client)
        try:
            await self._store.keep(piece, data, self._store.of_address(client))
        except OSError as error:
            log.warning("could not store evidence", cause=error)
            raise NoSpace("this node could not store evidence") from None
        peers, copies = iter(self._peers(piece)), 0

        async def copy_once() -> None:
            nonlocal copies
            for link in peers:
                if await self._ask(link, _Verb.KEEP, piece, data) is not None:
                    copies += 1
                    return

        async with stepping_aside():
            with trio.move_on_after(timeout_s):
                async with trio.open_nursery() as nursery:
                    for _ in range(COPIES):
                        nursery.start_soon(copy_once)
        return copies

    async def find(self, piece: PieceId, client: str, timeout_s: float) -> bytes | None:
        """The piece, from this node's disk, its peers or theirs."""
        await _pace(self._client_rate, client)
        if (data := await self._read(piece)) is not None:
            return data
        async with stepping_aside():
            with trio.move_on_after(timeout_s):
                asks = [(link, _Verb.FIND) for link in self._peers(piece)]
                relays = [(link, _Verb.FIND_AMONG_PEERS) for link, _ in asks[:RELAYS]]
                return await self._first_found(piece, iter(asks + relays))
        return None

    async def _first_found(self, piece: PieceId, asks: Iterator[tuple[Link, _Verb]]) -> bytes | None:
        found = None

        async def ask(link: Link, verb: _Verb, missed: trio.Event) -> None:
            nonlocal found
            data = await self._ask(link, verb, piece)
            if data is not None and sha256(data).digest() == piece.sha256:
                found = data
                nursery.cancel_scope.cancel()
            missed.set()

        async with trio.open_nursery() as nursery:
            for link, verb in asks:
                nursery.start_soon(ask, link, verb, missed := trio.Event())
                with trio.move_on_after(_HEAD_START_S):
                    await missed.wait()
        return found

    def _peers(self, piece: PieceId) -> list[Link]:
        """Validators first, in the same order on every node, so that copies are sought where they lie.

        An older release would drop this node for a frame that it does not know.
        """
        links = self._mesh.links.values() if self._mesh else ()
        return sorted(
            (link for link in links if link.newest_version >= EVIDENCE_SINCE),
            key=lambda link: (
                not self._runtime.is_validator(link.key),
                not link.dialed and not self._runtime.is_validator(link.key),
                sha256(ordered(piece.item) + link.key).digest(),
            ),
        )

    async def _ask(self, link: Link, verb: _Verb, piece: PieceId, data: bytes = b"") -> bytes | None:
        """The data in the peer's yes. None for a no, or for silence."""
        ticket, height = next(self._tickets), self._runtime.replica.ledger.height
        self._asked[link, ticket], answers = trio.open_memory_channel[_Message](1)
        try:
            if self._send(link, _Message(verb, ticket, height, piece.item, piece.number, data)):
                with trio.move_on_after(ANSWER_S):
                    answer = await answers.receive()
                    return answer.data if answer.verb is _Verb.YES else None
            return None
        finally:
            self._asked.pop((link, ticket), None)

    def _send(self, link: Link, message: _Message) -> bool:
        """Blocks come first, so a link that is behind in reading carries no pieces."""
        assert self._mesh
        if self._mesh.links.get(link.key) is not link or link.queued_bytes > _MOST_QUEUED_BYTES:
            return False
        self._mesh.send(link.key, codec(_Message).encode(message), Kind.EVIDENCE)
        return True

    def _hear(self, link: Link, body: bytes, nursery: trio.Nursery) -> None:
        try:
            message = codec(_Message).decode(body)
        except Malformed as error:
            raise LinkError(f"a bad message about evidence: {error}") from None
        if message.verb in (_Verb.YES, _Verb.NO):
            if waiting := self._asked.pop((link, message.ticket), None):
                waiting.send_nowait(message)
            return
        asker = link.key if self._runtime.is_validator(link.key) else link.caller.client
        if self._answering[asker] >= REQUESTS_PER_PEER:
            self._send(link, _Message(_Verb.NO, message.ticket))
        else:
            self._answering[asker] += 1
            nursery.start_soon(self._answer, link, message, asker)

    async def _answer(self, link: Link, request: _Message, asker: bytes | str) -> None:
        try:
            await _pace(self._peer_rate, asker)
            data = await self._serve(link, request)
        except (Malformed, NoSpace, Unavailable, OSError):
            data = None
        finally:
            self._answering -= Counter([asker])
        self._send(link, _Message(_Verb.NO if data is None else _Verb.YES, request.ticket, data=data or b""))

    async def _serve(self, link: Link, request: _Message) -> bytes | None:
        if self.piece_id(request.item, request.number) is None:
            await self._wait_for_height(request.height, _CATCH_UP_S)
        piece = self.piece_id(request.item, request.number)
        if piece is None:
            return None
        if request.verb is _Verb.KEEP:
            self._check(piece, request.data)
            account = self._store.of_address(link.caller.client)
            if self._runtime.is_validator(link.key):
                account = self._store.of_validator(link.key, len(self._runtime.validators()))
            await self._store.keep(piece, request.data, account)
            return b""
        data = await self._read(piece)
        if data is None and request.verb is _Verb.FIND_AMONG_PEERS:
            others = [(other, _Verb.FIND) for other in self._peers(piece) if other is not link]
            with trio.move_on_after(ANSWER_S):
                return await self._first_found(piece, iter(others))
        return data

    def _check(self, piece: PieceId, data: bytes) -> None:
        file = sealed.kept_file(self._runtime.readable.ledger.state, piece.item)
        due_bytes = min(PIECE_BYTES, file.size_bytes - piece.number * PIECE_BYTES) if file else None
        if len(data) != due_bytes or sha256(data).digest() != piece.sha256:
            raise Malformed("data: this is not the piece whose size and hash the ledger holds")

    async def _read(self, piece: PieceId) -> bytes | None:
        try:
            return await self._store.read(piece)
        except OSError as error:
            log.warning("could not read evidence", cause=error)
            return None

    async def _sweep(self) -> None:
        for piece in self._store:
            # A node that is being repaired or restored has yet to hear of some files again.
            is_heard_of = piece.item < self._runtime.readable.ledger.state.log_length
            if is_heard_of and self.piece_id(piece.item, piece.number) != piece:
                await self._store.drop(piece)
            await trio.sleep(_SWEEP_PAUSE_S)


async def _pace(rate: Rate, spender: bytes | str) -> None:
    while wait_s := rate.wait_s(spender):
        async with stepping_aside():
            await trio.sleep(wait_s)
    rate.spend(1, spender)
