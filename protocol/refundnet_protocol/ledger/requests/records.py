"""A thread: one refund request on one trade, and where its conversation stands.

Its turns are not here. They are receipts, which `log.history` gives by the thread's id.
"""

from enum import StrEnum
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.cases.records import CaseState, Ruling
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.schema import Agent, Digest, Units

MAX_DELEGATIONS = 16
# One refund visits them all.
MAX_THREADS_PER_TRADE = 100


class ThreadState(StrEnum):
    OPEN = "OPEN"
    # It waits for a panel, and takes no turns.
    ESCALATED = "ESCALATED"
    REFUNDED = "REFUNDED"
    WITHDRAWN = "WITHDRAWN"
    # Nobody spoke in time.
    EXPIRED = "EXPIRED"
    # By its panel, or by looping again after its one case.
    STOPPED = "STOPPED"


# Every change of state that can happen. A state that is not a key is final.
TRANSITIONS: dict[ThreadState, tuple[ThreadState, ...]] = {
    ThreadState.OPEN: (
        ThreadState.ESCALATED,
        ThreadState.REFUNDED,
        ThreadState.WITHDRAWN,
        ThreadState.EXPIRED,
        ThreadState.STOPPED,
    ),
    ThreadState.ESCALATED: (
        ThreadState.OPEN,
        ThreadState.REFUNDED,
        ThreadState.WITHDRAWN,
        ThreadState.STOPPED,
    ),
}


class TurnKind(StrEnum):
    ASK = "ask"
    CLARIFY = "clarify"
    OFFER = "offer"
    DECLINE = "decline"
    EVIDENCE = "evidence"
    WITHDRAW = "withdraw"


class Guard(StrEnum):
    ANCESTRY = "ancestry"
    DEPTH = "depth"
    DUPLICATES = "duplicates"
    RATE = "rate"
    BREAKER = "breaker"
    FINGERPRINT = "fingerprint"
    BUDGET = "budget"
    REPEATS = "repeats"


class Step(NamedTuple):
    """All that the guards know of a turn. Its words are left out, since a loop can always find new ones."""

    receipt: int
    sender: Agent
    recipient: Agent
    kind: TurnKind


class Block(NamedTuple):
    """What a guard found."""

    guard: Guard
    # The threshold in force: a count, or for duplicates a window in milliseconds. Ancestry has none.
    limit: int | None
    # The agents that the request passed through, ending with the blocked sender and its target.
    path: tuple[Agent, ...]
    # The receipts of the earlier requests that count against this one.
    caused_by: tuple[int, ...] = ()
    # The turns that went nowhere, ending with the blocked one.
    turns: tuple[Step, ...] = ()
    fingerprint: Digest | None = None
    # For a duplicate, the thread that it repeats; otherwise the thread that is escalated, and its case.
    thread: Digest | None = None
    case: Digest | None = None


class Escalation(NamedTuple):
    case: Digest
    # The blocked action's.
    receipt: int
    block: Block
    state: CaseState = CaseState.OPEN
    ruling: Ruling | None = None


class Exhibit(NamedTuple):
    by_requester: bool
    file_hash: Digest


class Thread(NamedTuple):
    id: Digest
    state: ThreadState
    trade: Digest
    asset: str
    opened_by_receipt: int
    # Every agent from the first requester on. The last two are this trade's: who asks, and who can refund.
    chain: tuple[Agent, ...]
    # The threads that it was delegated from, first to last.
    ancestors: tuple[Digest, ...]
    # Who speaks for each side: the chain's last two, unless a panel has put another in.
    requester: Agent
    responder: Agent
    waits_for: Agent | None
    # When it expires, unless somebody speaks here or in a thread delegated from it.
    deadline_ms: int | None
    # Each side's latest figure, less what has been refunded since.
    asked: Units
    offered: Units
    # The gap between the two when an offer last made progress. It never widens.
    best_gap: Units
    refunded: Units = 0
    turn_count: int = 1
    # How often it has made progress: the "state" in a fingerprint.
    progress: int = 0
    # The turns since then.
    stalled: tuple[Step, ...] = ()
    # The evidence that counted as progress.
    exhibits: tuple[Exhibit, ...] = ()
    delegations: tuple[Digest, ...] = ()
    escalation: Escalation | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in TRANSITIONS

    @property
    def refunder(self) -> bytes:
        return self.chain[-1]

    @property
    def audience(self) -> tuple[bytes, ...]:
        return tuple(sorted({*self.chain[-2:], self.requester, self.responder}))

    def other_side(self, speaker: bytes) -> bytes:
        return self.responder if speaker == self.requester else self.requester

    def moved_to(self, state: ThreadState) -> "Thread":
        if state not in TRANSITIONS.get(self.state, ()):
            raise RuntimeError(f"a rule moved a thread from {self.state} to {state}")
        return self._replace(state=state)


THREADS = Table("threads", Thread)
# Each index maps a prefix + the opening receipt's sequence to the thread's id.
# By agent: every thread that it has had a part in.
ALL_THREADS = Table("all_threads", bytes)
# By agent: those that wait for it.
INBOX = Table("inbox", bytes)
# Those that have not ended: by trade, and by who asks + who can refund.
LIVE_BY_TRADE = Table("live_threads_by_trade", bytes)
LIVE_BY_PAIR = Table("live_threads_by_pair", bytes)


def threads_in(
    state: State, index: Table[bytes], prefix: bytes, *, after: int | None = None, limit: int
) -> list[Thread]:
    """Oldest first. `after` is the `opened_by_receipt` of the last one seen."""
    rows = state.scan(index, prefix, after=None if after is None else ordered(after), limit=limit)
    return [state.need(THREADS, thread) for _, thread in rows]
