"""What two nodes write on their stream: a 4-byte big-endian length, a kind, and that many bytes.

Each side opens with a hello. Its first 36 bytes are the same in every version, so any two releases can
tell each other why they cannot talk.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum

from refundnet.server.transport.wire import LinkError
from refundnet_protocol.gossip.messages import MAX_FRAME_BYTES
from refundnet_protocol.ledger.cases.records import PIECE_BYTES
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION

MAX_CONTROL_BYTES = 512
# A peer that offers no such protocol version does not know the frames of evidence.
EVIDENCE_SINCE = 2

_HEADER = struct.Struct(">IB")
_HELLO = struct.Struct(">HH32s")


class Kind(IntEnum):
    HELLO = 0
    MESSAGE = 1
    KEEP_ALIVE = 2
    GOODBYE = 3
    ADDRESSES = 4
    EVIDENCE = 5


_LIMITS_BYTES = {
    Kind.MESSAGE: MAX_FRAME_BYTES,
    Kind.ADDRESSES: 64 << 10,
    Kind.EVIDENCE: PIECE_BYTES + MAX_CONTROL_BYTES,
}


def encode_frame(kind: Kind, body: bytes = b"") -> bytes:
    return _HEADER.pack(len(body), kind) + body


def encode_goodbye(reason: str) -> bytes:
    return encode_frame(Kind.GOODBYE, reason.encode(errors="replace")[:MAX_CONTROL_BYTES])


class FrameReader:
    """Finds whole frames in bytes that arrive in any pieces."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def is_empty(self) -> bool:
        return not self._buffer

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> tuple[Kind, bytes] | None:
        """The next whole frame. A bad header is refused at once, before its body is awaited."""
        if len(self._buffer) < _HEADER.size:
            return None
        length, number = _HEADER.unpack_from(self._buffer)
        try:
            kind = Kind(number)
        except ValueError:
            raise LinkError(f"a frame of unknown kind {number}") from None
        limit = _LIMITS_BYTES.get(kind, MAX_CONTROL_BYTES)
        if length > limit:
            raise LinkError(f"a frame of {length} bytes, over the limit of {limit}")
        end = _HEADER.size + length
        if len(self._buffer) < end:
            return None
        body = bytes(self._buffer[_HEADER.size : end])
        del self._buffer[:end]
        return kind, body


class Outdated(LinkError):
    """The peer speaks only versions that this release lacks."""

    def __init__(self, reason: str, version: int) -> None:
        super().__init__(reason)
        self.version = version


@dataclass(frozen=True, slots=True)
class Hello:
    """A node offers no version below the one that it knows to be in force."""

    network: bytes
    oldest_version: int = OLDEST_VERSION
    newest_version: int = NEWEST_VERSION

    def encode(self) -> bytes:
        return encode_frame(Kind.HELLO, _HELLO.pack(self.oldest_version, self.newest_version, self.network))

    def agree(self, kind: Kind, body: bytes) -> int:
        """The newest version of the peer whose first frame this is. Raises `LinkError` if we share none."""
        if kind is not Kind.HELLO or len(body) < _HELLO.size:
            raise LinkError("the first frame is not a hello")
        oldest, newest, network = _HELLO.unpack_from(body)
        if network != self.network:
            raise LinkError(
                f"another network: its genesis is {network.hex()[:16]}, ours is {self.network.hex()[:16]}"
            )
        if min(newest, self.newest_version) < max(oldest, self.oldest_version):
            reason = (
                f"no common protocol version: it speaks {oldest} to {newest}, "
                f"we speak {self.oldest_version} to {self.newest_version}; upgrade the older node"
            )
            raise Outdated(reason, oldest) if oldest > self.newest_version else LinkError(reason)
        return int(newest)
