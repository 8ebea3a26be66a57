"""What became of an operation and of its actions, and the log's other entries."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from refundnet.views.codec import NEVER_READ
from refundnet.views.problems import Problem
from refundnet_protocol.durations import SECOND_MS, format_duration
from refundnet_protocol.ledger.verdicts import Verdict

MAX_WAIT_S = 60
MAX_BULK_OPERATIONS = 4096
MAX_BULK_ACTIONS = 16_384
MAX_BODY_BYTES = 4 * 1024 * 1024
# An event stream is never silent for longer than this. A node that is not ready says so each time.
HEARTBEAT_S = 5
NOT_READY_COMMENT = b": not ready"


class OperationStatus(StrEnum):
    """`unknown`: this node holds no trace of it. `expired`: it never took effect, and never can."""

    UNKNOWN = "unknown"
    PENDING = "pending"
    FINAL = "final"
    EXPIRED = "expired"


@dataclass(frozen=True)
class HeldOutcome:
    """How a held refund stands now. `state` is `held`, `released` or `dropped`."""

    state: str
    case: str
    case_state: str
    summary: str


@dataclass(frozen=True)
class Receipt:
    """The answer to one action. It has a verdict only once its status is `final`, and never changes then.

    `action` and `detail` depend on the kind and the verdict. `outcome` alone is read from the present state.
    `encoded` is the log entry that `digest` hashes, in base64. `timestamp_ms` is the calendar time of its
    commit; for protocol version 1 it is null where this node no longer knows it. `proved` is true only
    where this client has checked it against the validators' signatures.

    `signer` is the account that acted. `signing_key` is the key that signed, unless that is the account's
    first, and `granted_by` is the sequence of the entry that gave it its rights.
    """

    id: str
    status: OperationStatus
    waits_for: str | None = None
    verdict: Verdict | None = None
    cause: str | None = None
    directive: str | None = None
    accepted: bool = False
    retryable: bool = False
    retry_at_ms: int | None = None
    flagged: bool = False
    kind: str | None = None
    signer: str | None = None
    idempotency_key: str | None = None
    subject: str | None = None
    asset: str | None = None
    action: dict[str, Any] = field(default_factory=dict)
    detail: dict[str, Any] = field(default_factory=dict)
    outcome: HeldOutcome | None = None
    sequence: int | None = None
    height: int | None = None
    clock_ms: int | None = None
    epoch: int | None = None
    signed_epoch: int | None = None
    seen: int | None = None
    dag: int | None = None
    author: int | None = None
    round: int | None = None
    vector: tuple[int, ...] = ()
    digest: str | None = None
    encoded: str | None = None
    timestamp_ms: int | None = None
    proved: bool = field(default=False, compare=False, metadata=NEVER_READ)
    signing_key: str | None = None
    granted_by: int | None = None

    @property
    def signed_by(self) -> str | None:
        """The key that signed, whether or not it is the account's first."""
        return self.signing_key or self.signer

    @property
    def operation(self) -> str:
        """The id of the operation that carried the action."""
        return self.id.partition("-")[0]

    @property
    def retry_in(self) -> str | None:
        """How long after the verdict a retry can pass, on the ledger's clock, such as "45s"."""
        if self.retry_at_ms is None or self.clock_ms is None:
            return None
        return format_duration(-(min(0, self.clock_ms - self.retry_at_ms) // SECOND_MS) * SECOND_MS)

    @property
    def case(self) -> str | None:
        """The case that this opened, or that holds it or stands in its way."""
        return self.detail.get("case")

    @property
    def reason(self) -> str:
        """For a refund, why its sender made it."""
        return str(self.action.get("reason", "")) if self.kind == "refund" else ""

    @property
    def metadata(self) -> dict[str, str]:
        """For a refund, its sender's names and values."""
        return {tag["name"]: tag["value"] for tag in self.action.get("metadata", ())}

    @property
    def original_transaction_id(self) -> str | None:
        """For a refund, its trade's id."""
        return self.detail.get("original_transaction_id")

    @property
    def refund_epoch(self) -> int | None:
        """For a refund, the epoch in which it was judged."""
        return self.detail.get("refund_epoch")

    @property
    def refund_dependency_graph_hash(self) -> str | None:
        """For a refund, a hash of it and of every edge that had reached its sender."""
        return self.detail.get("refund_dependency_graph_hash")

    @property
    def network_liquidity_bound(self) -> str | None:
        """For a refund, its asset's liquidity bound."""
        return self.detail.get("network_liquidity_bound")


@dataclass(frozen=True)
class OperationResult:
    """`verdicts` has one item for each action, and so has `receipts` unless `brief` was asked for.

    In a bulk answer, `problem` says why the node did not take the operation. Its `id` is null if it was
    turned away unread. `height` and `epoch` are the node's, as it answered.
    """

    id: str | None
    status: OperationStatus
    waits_for: str | None = None
    height: int | None = None
    epoch: int | None = None
    verdicts: tuple[Verdict, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    problem: Problem | None = None


@dataclass(frozen=True)
class BulkResult:
    """One result for each operation, in the order sent."""

    results: tuple[OperationResult, ...]


@dataclass(frozen=True)
class DryRun:
    """What the actions would get at this height. These receipts are `unknown`, since nothing was sent."""

    height: int
    receipts: tuple[Receipt, ...]


@dataclass(frozen=True)
class Notice:
    """Something that happened and that its audience must hear of, such as a case opening."""

    sequence: int
    height: int
    clock_ms: int
    epoch: int
    kind: str
    meaning: str
    subject: str
    asset: str | None
    audience: tuple[str, ...]
    detail: dict[str, Any]
    digest: str
    encoded: str
    timestamp_ms: int | None = None


@dataclass(frozen=True)
class Event:
    """One entry of the log: a receipt or a notice. Its sequence is the same on every node."""

    sequence: int
    kind: str
    subject: str | None
    receipt: Receipt | None = None
    notice: Notice | None = None

    @property
    def digest(self) -> str | None:
        """The entry's hash. Store it with the sequence, and pass it to `events` as `after_digest`."""
        entry = self.receipt or self.notice
        return entry.digest if entry else None
