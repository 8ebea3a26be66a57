"""What peers say to each other. A frame is one message: `[kind, fields]`."""

from typing import Annotated, Any, NamedTuple

from refundnet_protocol.consensus.block import MAX_BLOCK_BYTES, Author, BlockRef, Header, RawOperation
from refundnet_protocol.consensus.certificate import Certificate
from refundnet_protocol.consensus.commit import Commit, Link
from refundnet_protocol.consensus.handovers import Handover
from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.limits import MAX_VALIDATORS
from refundnet_protocol.schema import Range, Signature, Size, codec
from refundnet_protocol.snapshots.manifest import Snapshot
from refundnet_protocol.versions import MAX_VERSION

MAX_FRAME_BYTES = 4 * 1024 * 1024
MAX_FRAME_BLOCKS = 512
MAX_FRAME_OPERATIONS = 1024
# Of blocks or operations. Nothing else runs while their signatures are checked.
MAX_FRAME_SIGNED_BYTES = 1024 * 1024
MAX_FRAME_COMMITS = 128
MAX_FRAME_LINKS = 10_000
MAX_FRAME_HANDOVERS = 32
MAX_FRAME_PIECES = 256
NONCE_BYTES = 16
# A peer of an older release would drop whoever sent it a `Support`.
SUPPORT_SINCE_VERSION = 2

_Vector = Annotated[tuple[int, ...], Size(1, MAX_VALIDATORS)]
_Nonce = Annotated[bytes, Size(NONCE_BYTES, NONCE_BYTES)]
_RawBlock = Annotated[bytes, Size(1, MAX_BLOCK_BYTES)]


class Summary(NamedTuple):
    """What the sender holds."""

    # The DAG that it is in, which the vector and `hears` are of.
    dag: int
    # It holds the handovers that lead to this one.
    latest_dag: int
    pruned_height: int
    # It has run this commit, and can show a certificate for it.
    certified_height: int
    vector: _Vector
    # The validators that it hears directly. Nobody need relay their blocks to it.
    hears: Annotated[tuple[Author, ...], Size(0, MAX_VALIDATORS)]


class Blocks(NamedTuple):
    blocks: Annotated[tuple[_RawBlock, ...], Size(1, MAX_FRAME_BLOCKS)]


class Operations(NamedTuple):
    """Asks the receiver to carry these, or to pass them toward a validator."""

    operations: Annotated[tuple[RawOperation, ...], Size(1, MAX_FRAME_OPERATIONS)]


class FetchBlocks(NamedTuple):
    dag: int
    refs: Annotated[tuple[BlockRef, ...], Size(1, MAX_FRAME_BLOCKS)]


class FetchRounds(NamedTuple):
    """Asks for each validator's blocks above its round in the vector."""

    dag: int
    vector: _Vector


class FetchCommits(NamedTuple):
    first_height: int


class Commits(NamedTuple):
    """Certified commits. The links start at the first of them, and run on to the highest vote."""

    commits: Annotated[tuple[Commit, ...], Size(1, MAX_FRAME_COMMITS)]
    links: Annotated[tuple[Link, ...], Size(1, MAX_FRAME_LINKS)]
    certificate: Certificate


class RollCall(NamedTuple):
    """A starting validator asks the others what they hold. The nonce is new at each start."""

    dag: int
    caller: Author
    nonce: _Nonce
    attempt: int
    signature: Signature


class RollAnswer(NamedTuple):
    dag: int
    caller: Author
    nonce: _Nonce
    attempt: int
    author: Author
    highest_round: int
    # The highest of the caller's blocks that the author has seen.
    latest: Header | None
    signature: Signature


class FetchHandovers(NamedTuple):
    first_dag: int


class Handovers(NamedTuple):
    handovers: Annotated[tuple[Handover, ...], Size(1, MAX_FRAME_HANDOVERS)]


class FetchSnapshot(NamedTuple):
    """Asks for the latest that is certified."""


class FetchPieces(NamedTuple):
    """Asks for the pieces numbered from `lowest` to just under `below`."""

    lowest: int
    below: int


class Pieces(NamedTuple):
    """Encoded pieces, from the one just under `below` downward."""

    below: int
    pieces: Annotated[tuple[bytes, ...], Size(1, MAX_FRAME_PIECES)]


class Support(NamedTuple):
    """The newest protocol version that a validator's release has. One of a greater height replaces it."""

    dag: int
    author: Author
    newest_version: Annotated[int, Range(1, MAX_VERSION)]
    height: int
    signature: Signature


Request = FetchBlocks | FetchRounds | FetchCommits | FetchHandovers | FetchSnapshot | FetchPieces
Answer = Blocks | Commits | Handovers | Snapshot | Pieces
Message = Summary | Operations | RollCall | RollAnswer | Support | Request | Answer

KINDS: dict[type[Any], int] = {
    Summary: 1,
    Blocks: 2,
    Operations: 3,
    FetchBlocks: 4,
    FetchRounds: 5,
    FetchCommits: 6,
    Commits: 7,
    RollCall: 8,
    RollAnswer: 9,
    FetchHandovers: 10,
    Handovers: 11,
    FetchSnapshot: 12,
    Snapshot: 13,
    FetchPieces: 14,
    Pieces: 15,
    Support: 16,
}
_CODECS = {kind: codec(message) for message, kind in KINDS.items()}


def encode_message(message: Message) -> bytes:
    kind = KINDS[type(message)]
    return pack((kind, _CODECS[kind].to_wire(message)))


def decode_message(frame: bytes) -> Message:
    if len(frame) > MAX_FRAME_BYTES:
        raise Malformed(f"the frame has {len(frame)} bytes, and the limit is {MAX_FRAME_BYTES}")
    value = unpack(frame)
    if type(value) is not tuple or len(value) != 2 or type(value[0]) is not int or value[0] not in _CODECS:
        raise Malformed("the frame is no message of this protocol version")
    message: Message = _CODECS[value[0]].check(value[1])
    return message
