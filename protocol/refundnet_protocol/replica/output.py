"""What a replica hands to its driver, and what it says about itself."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from refundnet_protocol.consensus.commit import CommitRecord
from refundnet_protocol.ledger.machine import Execution
from refundnet_protocol.store import Write


class Executed(NamedTuple):
    record: CommitRecord
    execution: Execution


class Event(NamedTuple):
    """Something that an operator should find in the log."""

    name: str
    details: dict[str, int | str]
    warning: bool = False


@dataclass
class Output:
    """Act on it in this order: store the writes in one transaction, sync if asked, then all the rest."""

    writes: list[Write] = field(default_factory=list)
    # The writes hold a block of our own. If it were sent and then lost, we could sign its round again.
    sync: bool = False
    # (peer, frame)
    sends: list[tuple[bytes, bytes]] = field(default_factory=list)
    # (peer, reason). The replica has forgotten these peers already.
    drops: list[tuple[bytes, str]] = field(default_factory=list)
    executed: list[Executed] = field(default_factory=list)
    # Ids of pending operations that can no longer take effect.
    expired: list[bytes] = field(default_factory=list)
    # The height of a snapshot that the ledger has jumped to. Any operation may have been judged below it.
    restored: int | None = None
    events: list[Event] = field(default_factory=list)
    # Call `flush` again after this long at the latest. It replaces any earlier timer.
    wake_after_ms: int = 0


class SubmitResult(StrEnum):
    """What became of a submitted operation. Only PENDING leaves anything with the replica."""

    PENDING = "pending"
    JUDGED = "judged"
    EXPIRED = "expired"
    TOO_FAR_AHEAD = "too_far_ahead"
    FORGED = "forged"
    FULL = "full"
    # It has an action that makes a block of this protocol version invalid.
    NOT_IN_FORCE = "not_in_force"
    NEEDS_UPGRADE = "needs_upgrade"


class ValidatorReport(NamedTuple):
    """What this node knows of one validator's node. None: it has no recent word."""

    name: str
    newest_version: int | None
    # Above zero if its clock is ahead of ours.
    skew_ms: int | None


class Status(NamedTuple):
    # Why the node is not ready, in words; None when it is.
    not_ready: str | None
    # Our place among this DAG's validators, or None for a follower.
    validator: int | None
    dag: int
    round: int
    height: int
    certified_height: int
    epoch: int
    frontier: tuple[int, ...]
    reachable: tuple[int, ...]
    validators: int
    needed: int
    peers: int
    pending: int
    # Commits at or below it are gone.
    pruned_height: int = 0
    # Of the latest certified snapshot.
    snapshot_height: int = 0
    # Of the DAG that this node is in.
    protocol_version: int = 1

    @property
    def ready(self) -> bool:
        return self.not_ready is None
