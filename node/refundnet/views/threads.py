"""The JSON shapes of refund requests."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from refundnet_protocol.ledger.cases.records import CaseState
from refundnet_protocol.ledger.requests.records import Guard, ThreadState


@dataclass(frozen=True)
class Escalation:
    """A thread's one case. `block` is what the guard found, and `ruling` what the panel decided."""

    case: str
    state: CaseState
    guard: Guard
    receipt: str
    block: dict[str, Any]
    ruling: dict[str, Any] | None


@dataclass(frozen=True)
class Thread:
    """A refund request, and where its conversation stands.

    `chain` runs from the first requester to the agent that can refund this trade. `asked` and `offered` are
    each side's latest figure, less what was refunded since. `note` is the opening request's.
    """

    id: str
    state: ThreadState
    trade: str
    asset: str
    requester: str
    responder: str
    waits_for: str | None
    asked: str
    offered: str
    refunded: str
    note: str
    chain: tuple[str, ...]
    parent: str | None
    delegations: tuple[str, ...]
    turn_count: int
    turns_without_progress: int
    deadline_ms: int | None
    escalation: Escalation | None
    receipt: str
    height: int


class Grouping(StrEnum):
    """Whether escalations are counted for each guard, or for each pair of agents and guard."""

    GUARD = "guard"
    PAIR = "pair"


@dataclass(frozen=True)
class EscalationCount:
    """How often a guard has escalated, in all or between two `agents`, and how those cases ended."""

    guard: Guard
    agents: tuple[str, ...]
    escalations: int
    open: int
    answered: int
    reassigned: int
    ended: int
    settled: int
    voided: int
    last_case: str


def thread_ruling_in_words(ruling: dict[str, Any]) -> str:
    """What a panel decided about an escalated request, on one line."""
    if ruling["answer"]:
        return f"the panel answered: {ruling['answer']}"
    if ruling["assignee"]:
        return f"the panel put {ruling['assignee']} in place of {ruling['replaced']}"
    return "the panel ended the thread"
