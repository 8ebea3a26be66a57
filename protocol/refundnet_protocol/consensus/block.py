"""Blocks: their format, and the checks that need nothing but the committee.

The signed header is small and holds the hash of the body. So a header alone serves as a vote for a
checkpoint, or as half of the evidence of an equivocation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from refundnet_protocol import keys
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.encoding import Malformed, pack
from refundnet_protocol.hashing import digest, tagged
from refundnet_protocol.ledger.actions import weight_of
from refundnet_protocol.limits import MAX_OPERATION_BYTES, MAX_VALIDATORS, MAX_WEIGHT
from refundnet_protocol.operation import Operation, read_operation
from refundnet_protocol.schema import MAX_INT, Digest, Range, Signature, Since, Size, codec
from refundnet_protocol.versions import OLDEST_VERSION, rules_of

MAX_BLOCK_OPERATIONS = 2048
MAX_BLOCK_WEIGHT = 8 * MAX_WEIGHT
# Decoded, operations take up to 15 times their bytes, and a commit of larger blocks would take seconds.
MAX_PAYLOAD_BYTES = MAX_OPERATION_BYTES
# The payload, with room for its length prefixes and the most parents.
_MAX_BODY_BYTES = MAX_PAYLOAD_BYTES + 32 * 1024
MAX_BLOCK_BYTES = _MAX_BODY_BYTES + 1024

Author = Annotated[int, Range(0, MAX_VALIDATORS - 1)]
Round = Annotated[int, Range(1, MAX_INT)]
RawOperation = Annotated[bytes, Size(1, MAX_OPERATION_BYTES)]

_HEADER = b"block/1"
_BODY = b"block-body/1"


class BlockRef(NamedTuple):
    """Names one block. References sort in the order in which a commit's blocks run."""

    round: Round
    author: Author
    digest: Digest


class Checkpoint(NamedTuple):
    height: int
    digest: Digest


class Header(NamedTuple):
    dag: int
    round: Round
    author: Author
    # The author's latest checkpoint.
    vote: Checkpoint
    body_digest: Digest
    signature: Signature
    # A release that lacks this version refuses the block, and so can never judge it by the wrong rules.
    version: Annotated[int, Since(2)] = OLDEST_VERSION

    def signed_bytes(self, network: bytes) -> bytes:
        fields = (self.dag, self.round, self.author, self.vote, self.body_digest)
        return network + pack(fields if self.version == OLDEST_VERSION else (*fields, self.version))


class _Body(NamedTuple):
    timestamp_ms: int
    parents: Annotated[tuple[BlockRef, ...], Size(0, MAX_VALIDATORS)]
    operations: Annotated[tuple[RawOperation, ...], Size(0, MAX_BLOCK_OPERATIONS)]


class Envelope(NamedTuple):
    """A block with its body still encoded, so that a copy of a known block costs little."""

    header: Header
    body: Annotated[bytes, Size(1, _MAX_BODY_BYTES)]


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    ref: BlockRef
    header: Header
    timestamp_ms: int
    parents: tuple[BlockRef, ...]
    operations: tuple[Operation, ...]
    raw: bytes
    # If not, its operations are in `raw` alone, which takes far less memory.
    is_decoded: bool = True

    @property
    def round(self) -> int:
        return self.ref.round

    @property
    def author(self) -> int:
        return self.ref.author

    @property
    def digest(self) -> bytes:
        return self.ref.digest

    def undecoded(self) -> "Block":
        return replace(self, operations=(), is_decoded=False) if self.operations else self

    def decoded(self, network: bytes) -> "Block":
        return self if self.is_decoded else load_block(network, self.ref, self.raw)


_ENVELOPES = codec(Envelope)
_BODIES = codec(_Body)


def sign_block(
    committee: Committee,
    key: keys.SigningKey,
    author: int,
    round: int,
    timestamp_ms: int,
    parents: Sequence[BlockRef],
    operations: Sequence[Operation],
    vote: Checkpoint,
) -> Block:
    body = pack((timestamp_ms, parents, [operation.raw for operation in operations]))
    header = Header(committee.dag, round, author, vote, digest(_BODY, body), b"", committee.version)
    header = header._replace(signature=key.sign(tagged(_HEADER, header.signed_bytes(committee.network))))
    ref = ref_of(committee.network, header)
    raw = _ENVELOPES.encode(Envelope(header, body))
    return Block(ref, header, timestamp_ms, tuple(parents), tuple(operations), raw)


def ref_of(network: bytes, header: Header) -> BlockRef:
    """The digest leaves out the signature, so signing the same block again is no equivocation."""
    return BlockRef(header.round, header.author, digest(_HEADER, header.signed_bytes(network)))


def open_envelope(network: bytes, raw: bytes) -> tuple[BlockRef, Envelope]:
    envelope = _ENVELOPES.decode(raw)
    return ref_of(network, envelope.header), envelope


def raw_operations(raw: bytes) -> tuple[bytes, ...]:
    """The operations that a block claims to carry. Nothing is verified. Raises `Malformed`."""
    return _BODIES.decode(_ENVELOPES.decode(raw).body).operations


def verify_header(committee: Committee, header: Header) -> None:
    if header.dag != committee.dag:
        raise Malformed(f"the block belongs to DAG {header.dag}, not {committee.dag}")
    if header.version != committee.version:
        raise Malformed(f"the block is of protocol version {header.version}, not {committee.version}")
    if header.author >= committee.size:
        raise Malformed(f"the block's author is {header.author}, but there are {committee.size} validators")
    message = tagged(_HEADER, header.signed_bytes(committee.network))
    if not committee.verify(committee.keys[header.author], message, header.signature):
        raise Malformed(f"the block is not signed by validator {header.author} for this network")


def verify_block(
    committee: Committee,
    ref: BlockRef,
    envelope: Envelope,
    raw: bytes,
    verified: Callable[[bytes], Operation],
) -> Block:
    """Raises `Malformed`. `verified` decodes and verifies one operation, or recalls having done so."""
    verify_header(committee, envelope.header)
    body = _checked_body(committee, envelope)
    operations = tuple(map(verified, body.operations))
    if sum([weight_of(operation.actions) for operation in operations]) > MAX_BLOCK_WEIGHT:
        raise Malformed(f"the block's actions weigh more than {MAX_BLOCK_WEIGHT}")
    return Block(ref, envelope.header, body.timestamp_ms, body.parents, operations, raw)


def load_block(network: bytes, ref: BlockRef, raw: bytes) -> Block:
    """Read a block that this node verified before storing it."""
    header, encoded = _ENVELOPES.load(raw)
    body = _BODIES.load(encoded)
    rules = rules_of(header.version)
    operations = tuple(read_operation(operation, network, rules) for operation in body.operations)
    return Block(ref, header, body.timestamp_ms, body.parents, operations, raw)


def _checked_body(committee: Committee, envelope: Envelope) -> _Body:
    if digest(_BODY, envelope.body) != envelope.header.body_digest:
        raise Malformed("the block's body is not the one that its author signed")
    body = _BODIES.decode(envelope.body)
    if sum(map(len, body.operations)) > MAX_PAYLOAD_BYTES:
        raise Malformed(f"the block's operations take more than {MAX_PAYLOAD_BYTES} bytes")
    _check_parents(committee, envelope.header, body.parents)
    return body


def _check_parents(committee: Committee, header: Header, parents: tuple[BlockRef, ...]) -> None:
    authors = [parent.author for parent in parents]
    if authors != sorted(set(authors), key=lambda author: (author != header.author, author)):
        raise Malformed("a block's parents must be one per author: its own first, then the others in order")
    if any(author >= committee.size for author in authors):
        raise Malformed("a parent's author is not a validator")
    if any(parent.round >= header.round for parent in parents):
        raise Malformed("a block's parents must be of lower rounds")
    recent = sum(parent.round == header.round - 1 for parent in parents)
    if header.round > 1 and recent < committee.quorum:
        raise Malformed(f"the block has {recent} parents from the round before, and needs {committee.quorum}")
