"""What waits for an agent."""

from dataclasses import dataclass, field
from enum import StrEnum


class TaskKind(StrEnum):
    """In the order in which tasks are listed. Offers come last, since strangers can make them."""

    DEBT = "debt"
    PAYOUT = "payout"
    CLAIM = "claim"
    VOTE = "vote"
    APPEAL = "appeal"
    CASE = "case"
    REQUEST = "request"
    REPLY = "reply"
    ESCROW = "escrow"
    BOUND = "bound"
    CHANGE = "change"
    KEYS = "keys"
    OFFER = "offer"


@dataclass(frozen=True)
class Task:
    """One thing that waits for an agent. It is a node's word: read its subject before you sign or pay.

    `id` names the subject, and `explain` takes it. `deadline_ms` is on the ledger's clock, and is null where
    there is none. `height` is when it was read. `step` changes whenever the subject asks something new.
    """

    kind: TaskKind
    id: str
    directive: str
    deadline_ms: int | None = None
    counterpart: str | None = None
    trade: str | None = None
    reference: str | None = None
    asset: str | None = None
    amount: str | None = None
    step: int = 0
    time_left_ms: int | None = field(default=None, compare=False)
    height: int = field(default=0, compare=False)


@dataclass(frozen=True)
class News:
    """The kinds of the log entries, up to `sequence`, that may have changed an agent's tasks.

    `missed` says that there were too many entries to read, so anything may have changed.
    """

    sequence: int
    kinds: tuple[str, ...] = ()
    missed: bool = False
