"""A case, its states, and the ruling that ends it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.limits import Note
from refundnet_protocol.schema import Agent, Digest, Range, Since, Size, Units

MAX_EXCUSED = 1000
# A named subgraph's case can have thousands of parties, and each receipt holds its audience.
MAX_PARTIES_TOLD_OF_EACH_STEP = 64
MAX_FILE_BYTES = 8 << 20
# What encryption adds to a file.
SEAL_BYTES = 16
PIECE_BYTES = 256 << 10
MAX_PIECES = MAX_FILE_BYTES // PIECE_BYTES + 1


class CaseKind(StrEnum):
    HALT = "halt"
    DISPUTE = "dispute"
    APPEAL = "appeal"
    LOOP = "loop"
    PAYOUT = "payout"


class CaseState(StrEnum):
    OPEN = "OPEN"
    DECIDED = "DECIDED"
    # The parties ended it themselves.
    SETTLED = "SETTLED"
    VOIDED = "VOIDED"


# Every change of state that can happen: a case ends exactly once.
TRANSITIONS: dict[CaseState, tuple[CaseState, ...]] = {
    CaseState.OPEN: (CaseState.DECIDED, CaseState.SETTLED, CaseState.VOIDED),
    CaseState.DECIDED: (),
    CaseState.SETTLED: (),
    CaseState.VOIDED: (),
}


class Decision(StrEnum):
    RELEASE = "release"
    REJECT = "reject"
    AWARD = "award"
    # A disputed payout is still owed.
    UPHOLD = "uphold"
    # For an escalated thread.
    ANSWER = "answer"
    REASSIGN = "reassign"
    END_THREAD = "end_thread"


# What a panel may decide in each kind of case.
DECISIONS: dict[CaseKind, tuple[Decision, ...]] = {
    CaseKind.HALT: (Decision.RELEASE, Decision.REJECT, Decision.AWARD),
    CaseKind.DISPUTE: (Decision.REJECT, Decision.AWARD),
    CaseKind.APPEAL: (Decision.REJECT, Decision.AWARD),
    CaseKind.LOOP: (Decision.ANSWER, Decision.REASSIGN, Decision.END_THREAD),
    CaseKind.PAYOUT: (Decision.UPHOLD, Decision.REJECT),
}


class EscrowEnd(StrEnum):
    FINALIZE = "finalize"
    CANCEL = "cancel"


class NoPanel(StrEnum):
    """Why a draw found no panel."""

    TOO_FEW_ARBITERS = "too_few_arbiters"
    # There would have been enough, but for those who have shared a sponsor with a party.
    SHARED_SPONSORS = "shared_sponsors"


class Ruling(NamedTuple):
    """It has one form for each meaning, so arbiters who mean the same sign the same bytes."""

    decision: Decision
    award: Units = 0
    # The sequences of refunds under review, rising.
    excuse: Annotated[tuple[int, ...], Size(0, MAX_EXCUSED)] = ()
    clear_flag: bool = False
    # Of the bond in the case's escrow.
    slash: Units = 0
    end_escrow: EscrowEnd | None = None
    answer: Note = ""
    # For a thread: who takes over, and from which of its two sides.
    assignee: Agent | None = None
    replaced: Agent | None = None
    # With a release: a bound of its own for the held refund's sender, in the case's asset.
    bound: Annotated[Units, Since(2)] = 0


class Ballot(NamedTuple):
    arbiter: Agent
    ruling: Ruling
    # It is no part of the ruling, so arbiters who agree need not agree on their words.
    reason: Annotated[Note, Since(2)] = ""


class FirstRuling(NamedTuple):
    """The ruling of a dispute that could be appealed: see `appeals.py`."""

    ruling: Ruling
    # Those of its majority.
    ballots: tuple[Ballot, ...]
    # The losers who have not waived their appeal, until one appeals.
    may_appeal: tuple[Agent, ...]
    appellant: Agent | None = None
    note: Note = ""
    # The appeal's panel had a majority, whose ruling took this one's place.
    was_reheard: bool = False


class SettlementOffer(NamedTuple):
    party: Agent
    amount: Units
    # What had gone back on the trade when the offer was made. The offer lapses if that changes, because
    # accepting it then could refund the same loss twice.
    returned: Units
    # The key that made it, unless that is the party's first.
    key: Annotated[Agent | None, Since(2)] = None


class Case(NamedTuple):
    id: Digest
    kind: CaseKind
    state: CaseState
    trade: Digest
    asset: str
    # The thread or the payout, for a case about one.
    subject: Digest | None
    # Whose allowance of open cases it uses. Nobody asks for a halt.
    started_by: Agent | None
    opened_by_receipt: int
    opened_ms: int
    # The side from which an award goes back.
    refunder: Agent
    # Whether the trade had no payer's signature as the case opened.
    was_one_sided: bool
    parties: tuple[Agent, ...]
    halted: tuple[Agent, ...]
    # The named subgraphs whose bounds were passed.
    named: tuple[str, ...]
    reviewed_count: int
    # The receipt that an appeal is against.
    appealed: int | None
    # Empty while too few arbiters are left. Panels count from 1, and a queued case has had none.
    panel: tuple[Agent, ...]
    panel_number: int
    # When this panel is replaced or, for the second, when the case is voided.
    deadline_ms: int
    voided_at_ms: int
    ballots: tuple[Ballot, ...] = ()
    offers: tuple[SettlementOffer, ...] = ()
    # What another case awarded on the trade, and could not take because this case held it.
    awarded_if_dropped: Units = 0
    ruling: Ruling | None = None
    # The notice that says how it ended.
    ended_by_notice: int | None = None
    # It has had no draw yet: see `queue.py`. Its two deadlines are then the latest that it can start and end.
    queued: Annotated[bool, Since(2)] = False
    # The dispute on the same trade that it was queued behind.
    follows: Annotated[Digest | None, Since(2)] = None
    # Whose allowance it uses, if that is not its starter's.
    charged_to: Annotated[Agent | None, Since(2)] = None
    # It was seated past that allowance, before the panel that hears all such cases of its pair.
    shares_panel: Annotated[bool, Since(2)] = False
    # A depositor has joined it, so the payer and the payee cannot settle it.
    for_depositors: Annotated[bool, Since(2)] = False
    # For an appeal, the refused refund that a ruling may still award. Against a flag alone it is zero.
    max_award: Annotated[Units | None, Since(2)] = None
    no_panel: Annotated[NoPanel | None, Since(2)] = None
    # When the present panel was drawn.
    drawn_ms: Annotated[int | None, Since(2)] = None
    # Those who sat on its earlier panels.
    earlier_arbiters: Annotated[tuple[Agent, ...], Since(2)] = ()
    # While it is open, its two deadlines are then the time at which this ruling takes effect.
    first_ruling: Annotated[FirstRuling | None, Since(2)] = None

    @property
    def is_open(self) -> bool:
        return self.state is CaseState.OPEN

    @property
    def is_in_appeal_window(self) -> bool:
        """Whether its panel has ruled, and the ruling waits for an appeal."""
        return self.is_open and self.first_ruling is not None and self.first_ruling.appellant is None

    @property
    def has_been_ruled(self) -> bool:
        """Whether a panel has ruled, even if the parties then settled instead of appealing."""
        return self.ruling is not None or self.first_ruling is not None

    def voters_for(self, ruling: Ruling, among: Iterable[bytes]) -> tuple[bytes, ...]:
        """Which of these arbiters have voted for this ruling, on the present panel."""
        voters = {ballot.arbiter for ballot in self.ballots if ballot.ruling == ruling}
        return tuple(arbiter for arbiter in among if arbiter in voters)

    @property
    def holds_trade(self) -> bool:
        """Whether the case pauses its trade's escrow.

        A loop's case does not. Its panel moves no money, and a party could open thread after thread to pause
        the time lock for ever. Nor does an appeal against a flag alone.
        """
        return self.kind is not CaseKind.LOOP and self.max_award != 0

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """What its panel may decide."""
        return (Decision.REJECT,) if self.max_award == 0 else DECISIONS[self.kind]

    @property
    def majority(self) -> int:
        """A majority of the panel as it was drawn, so that unseating arbiters never lets fewer decide."""
        return len(self.panel) // 2 + 1

    @property
    def audience(self) -> tuple[bytes, ...]:
        return (*self.parties, *self.panel)

    @property
    def step_audience(self) -> tuple[bytes, ...]:
        """Who hears of each piece of evidence and each vote."""
        return self.audience if len(self.parties) <= MAX_PARTIES_TOLD_OF_EACH_STEP else self.panel

    def moved_to(self, state: CaseState) -> "Case":
        if state not in TRANSITIONS[self.state]:
            raise RuntimeError(f"a rule moved a case from {self.state} to {state}")
        return self._replace(state=state)


class SealedFile(NamedTuple):
    """A file as nodes keep it: encrypted, and cut into pieces."""

    size_bytes: Annotated[int, Range(SEAL_BYTES, MAX_FILE_BYTES + SEAL_BYTES)]
    # The SHA-256 of each.
    pieces: Annotated[tuple[Digest, ...], Size(1, MAX_PIECES)]


class Evidence(NamedTuple):
    party: Agent
    file_hash: Digest
    note: str
    receipt: int
    sealed: Annotated[SealedFile | None, Since(2)] = None


CASES = Table("cases", Case)
# case + the receipt's sequence
EVIDENCE = Table("evidence", Evidence)
# An agent, or EVERYBODY, + the opening receipt's sequence: the case's id.
ALL_CASES = Table("all_cases", bytes)
OPEN_CASES = Table("open_cases", bytes)
# The same key. Under EVERYBODY these are the queued cases, which OPEN_CASES lists only under their parties.
# Under an agent they are those that wait for its turn, and some that no longer do.
QUEUES = Table("case_queues", bytes)
EVERYBODY = bytes(32)


def list_cases(
    state: State, agent: bytes | None = None, *, only_open: bool = False, after: int | None = None, limit: int
) -> list[Case]:
    """Oldest first: every case, or an agent's as party or arbiter. `after` is an `opened_by_receipt`."""
    table, cursor = OPEN_CASES if only_open else ALL_CASES, None if after is None else ordered(after)
    return [
        state.need(CASES, case)
        for _, case in state.scan(table, agent or EVERYBODY, after=cursor, limit=limit)
    ]


def queued_cases(state: State, *, after: int | None = None, limit: int) -> list[Case]:
    """The cases that wait for a panel, oldest first. `after` is an `opened_by_receipt`."""
    rows = state.scan(QUEUES, EVERYBODY, after=None if after is None else ordered(after), limit=limit)
    return [state.need(CASES, case) for _, case in rows]


def evidence_in(state: State, case: bytes, *, after: int | None = None, limit: int) -> list[Evidence]:
    """Oldest first. `after` is the `receipt` of the last one seen."""
    rows = state.scan(EVIDENCE, case, after=None if after is None else ordered(after), limit=limit)
    return [item for _, item in rows]
