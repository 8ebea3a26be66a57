"""The log: one receipt for each action, and a notice for each thing that others must hear of.

Entries are numbered from 0 and never change. An entry's digest is its leaf in the Merkle tree of the
whole log, whose root each checkpoint holds.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.outcomes import REASONS, Reason
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Digest, Since, codec

_RECEIPT_ID = re.compile(r"([0-9a-f]{64})-(0|[1-9][0-9]{0,3})")
NOTICE_KINDS: dict[str, "NoticeKind"] = {}


class Receipt(NamedTuple):
    sequence: int
    height: int
    clock_ms: int
    epoch: int
    operation: Digest
    # The action's place in its operation.
    position: int
    # The account that acted.
    signer: Agent
    key: str
    signed_epoch: int
    seen: int
    # The block that carried it.
    dag: int
    author: int
    round: int
    vector: tuple[int, ...]
    # The action's name, and its fields encoded. `actions.action_of` decodes them.
    kind: str
    encoded_action: bytes
    verdict: Verdict
    cause: str
    retryable: bool
    retry_at_ms: int | None
    subject: Digest | None
    asset: str | None
    audience: tuple[Agent, ...]
    encoded_detail: bytes
    # The calendar time of its commit.
    timestamp_ms: Annotated[int | None, Since(2)] = None
    # The key that signed, unless it is the account's first, and the entry that gave that key its rights.
    signing_key: Annotated[Agent | None, Since(2)] = None
    granted_by: Annotated[int | None, Since(2)] = None

    @property
    def id(self) -> str:
        return receipt_id(self.operation, self.position)

    @property
    def reason(self) -> Reason:
        return REASONS[self.verdict, self.cause]

    @property
    def detail(self) -> Any:
        return _decode_detail(self.reason.detail, self.encoded_detail)

    def is_before(self, other: "Receipt") -> bool:
        """Whether this action ran before the other, in the other's block or in that block's causal past.

        If this is false both ways round, the two are concurrent: neither's block had seen the other.
        """
        if self.sequence >= other.sequence:
            return False
        return self.dag < other.dag or self.round <= other.vector[self.author]


@dataclass(frozen=True, eq=False)
class NoticeKind:
    """Declare each once, at the top level of a module."""

    name: str
    # One plain sentence, like a receipt's directive.
    meaning: str
    detail: type[Any] | None = None

    def __post_init__(self) -> None:
        if NOTICE_KINDS.setdefault(self.name, self) is not self:
            raise ValueError(f"{self.name} is declared twice")


class Notice(NamedTuple):
    sequence: int
    height: int
    clock_ms: int
    epoch: int
    kind: str
    subject: Digest
    asset: str | None
    audience: tuple[Agent, ...]
    encoded_detail: bytes
    timestamp_ms: Annotated[int | None, Since(2)] = None

    @property
    def meaning(self) -> str:
        return NOTICE_KINDS[self.kind].meaning

    @property
    def detail(self) -> Any:
        return _decode_detail(NOTICE_KINDS[self.kind].detail, self.encoded_detail)


Entry = Receipt | Notice
_RECEIPTS = codec(Receipt)

# Encoded entries, by sequence.
LOG = Table("log", bytes)
# subject + sequence: the entries that make up the story of a case, a thread or a payment.
HISTORY = Table("history", bool)


def receipt_id(operation: bytes, position: int) -> str:
    """Known as soon as the operation is signed, so a pending action can be asked after."""
    return f"{operation.hex()}-{position}"


def parse_receipt_id(text: str) -> tuple[bytes, int]:
    match = _RECEIPT_ID.fullmatch(text.lower())
    if not match:
        raise Malformed(f"{text[:80]!r} is not a receipt's id, which is 64 hex digits, a dash and a number")
    return bytes.fromhex(match[1]), int(match[2])


def encode_entry(entry: Entry) -> bytes:
    """One byte for the entry's type, then its fields."""
    if isinstance(entry, Receipt):
        return b"R" + _RECEIPTS.encode(entry)
    return b"N" + codec(Notice).encode(entry)


def decode_entry(data: bytes) -> Entry:
    """Read an entry from outside, such as an evidence pack. Raises `Malformed`."""
    if data[:1] == b"R":
        receipt = _RECEIPTS.decode(data[1:])
        if (receipt.verdict, receipt.cause) in REASONS:
            return receipt
    elif data[:1] == b"N":
        notice = codec(Notice).decode(data[1:])
        if notice.kind in NOTICE_KINDS:
            return notice
    raise Malformed("not a receipt or notice that this release knows")


def load_entry(data: bytes) -> Entry:
    """Read an entry from this node's own log."""
    return _RECEIPTS.load(data[1:]) if data[:1] == b"R" else codec(Notice).load(data[1:])


def entry_digest(encoded: bytes) -> bytes:
    return digest(b"entry/1", encoded)


def encode_detail(detail: Any) -> bytes:
    return b"" if detail is None else codec(type(detail)).encode(detail)


def entry_at(state: State, sequence: int) -> Entry | None:
    data = state.get(LOG, ordered(sequence))
    return None if data is None else load_entry(data)


def entries_from(state: State, sequence: int, limit: int) -> list[Entry]:
    after = ordered(sequence - 1) if sequence else None
    return [load_entry(data) for _, data in state.scan(LOG, after=after, limit=limit)]


def notify(
    state: State,
    kind: NoticeKind,
    subject: bytes,
    audience: tuple[bytes, ...],
    detail: Any = None,
    asset: str | None = None,
) -> int:
    """Append a notice, as part of its subject's history. Returns its sequence."""
    sequence = state.log_length
    state.log_length += 1
    notice = Notice(
        sequence=sequence,
        height=state.height,
        clock_ms=state.clock_ms,
        epoch=state.epoch,
        kind=kind.name,
        subject=subject,
        asset=asset,
        audience=tuple(sorted(set(audience))),
        encoded_detail=encode_detail(detail),
        timestamp_ms=state.entry_timestamp_ms,
    )
    state.put(LOG, ordered(sequence), encode_entry(notice))
    remember(state, subject, sequence)
    return sequence


def remember(state: State, subject: bytes, sequence: int) -> None:
    state.put(HISTORY, subject + ordered(sequence), True)


def history(state: State, subject: bytes, *, after: int | None = None, limit: int) -> list[Entry]:
    rows = state.scan(HISTORY, subject, after=None if after is None else ordered(after), limit=limit)
    return [load_entry(state.need(LOG, key)) for key, _ in rows]


def walk_history(state: State, subject: bytes, *, after: int | None = None) -> Iterator[Entry]:
    """A subject's entries, each read only when it is wanted, since one can be hundreds of kilobytes."""
    for key, _ in state.walk(HISTORY, subject, after=None if after is None else ordered(after)):
        yield load_entry(state.need(LOG, key))


def _decode_detail(kind: type[Any] | None, data: bytes) -> Any:
    return codec(kind).load(data) if kind and data else None
