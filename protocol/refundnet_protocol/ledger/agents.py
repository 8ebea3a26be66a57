"""What the ledger knows of an agent: its halts, flags and sponsor, and the edges that have reached it."""

from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Digest, Since


class AgentRecord(NamedTuple):
    # The running hash of the edges that have reached it.
    dependency_hash: Digest = ZERO_DIGEST
    # The open cases that halt it, oldest first.
    halted_by: tuple[Digest, ...] = ()
    # When its own clock stopped, and how long it has stood still before.
    halted_since_ms: int = 0
    past_halts_ms: int = 0
    open_cases_started: int = 0
    # When the last case opened that halted it for another agent's refund.
    halted_for_another_ms: Annotated[int | None, Since(2)] = None
    # Those of `halted_by` that its own refunds caused.
    own_halts: Annotated[tuple[Digest, ...], Since(2)] = ()
    # Whether it has ever changed its keys. A refund reads this record anyway, so other agents pay nothing.
    has_account: Annotated[bool, Since(2)] = False

    @property
    def is_paused(self) -> bool:
        """Whether its own clock stands still. It cannot stop that clock by getting itself halted."""
        return len(self.halted_by) > len(self.own_halts)


class Flag(NamedTuple):
    """A `MALICIOUS_LOOP_ATTEMPT`. Its evidence is the receipt that earned it."""

    receipt: int
    cleared_by: Digest | None = None


class Admission(NamedTuple):
    """An agent's latest sponsorship."""

    sponsor: Agent
    # It was dismissed, or it left. On a sponsored network it then makes no new trades.
    dismissed: bool = False
    # The first log entry under this sponsor. Version 1 did not note it, so its admissions run from 0.
    since: Annotated[int, Since(2)] = 0
    # Whether the sponsorship has moved to the ended ones. A dismissal under version 1 ended none.
    ended: Annotated[bool, Since(2)] = False
    # Whether the agent itself ended it.
    left: Annotated[bool, Since(2)] = False
    earlier_legacy_sponsor: Annotated[Agent | None, Since(2)] = None

    @property
    def answering_sponsor(self) -> bytes | None:
        """The sponsor that the agent's new refunds count against."""
        return None if self.ended else self.sponsor

    @property
    def legacy_sponsor(self) -> bytes | None:
        """Its last sponsor under version 1, whose refunds do not name theirs. They all count against it."""
        return self.earlier_legacy_sponsor if self.since else self.sponsor


class _Sponsorship(NamedTuple):
    sponsor: Agent
    since: int


AGENTS = Table("agents", AgentRecord, cached=True)
# agent + the receipt's sequence
FLAGS = Table("flags", Flag)
# By agent. `membership.admission` writes it, and the graph reads it to fill each sponsor's subgraph.
ADMISSIONS = Table("admissions", Admission, cached=True)
# agent + the log entry that ended it
_ENDED_SPONSORSHIPS = Table("ended_sponsorships", _Sponsorship)
# agent + sponsor: the log entry that last parted them. It has one row however often they did.
_PARTINGS = Table("partings", int)
_UNSEEN = AgentRecord()

PARTY_HALTED = Reason(
    Verdict.SUBGRAPH_HALTED,
    "agent_halted",
    "An open case halts you or the other party; try again once that case has ended.",
    retryable=True,
)


def agent_record(state: State, agent: bytes) -> AgentRecord:
    return state.get(AGENTS, agent) or _UNSEEN


def is_halted(state: State, agent: bytes | None) -> bool:
    return agent is not None and bool(agent_record(state, agent).halted_by)


def halt(state: State, agent: bytes, case: bytes, *, is_own: bool = False) -> None:
    """`is_own` says that the agent's own refund caused the halt."""
    record = agent_record(state, agent)
    if is_own and state.rules.own_halts_pause_nothing:
        record = record._replace(own_halts=(*record.own_halts, case))
    elif not record.is_paused:
        record = record._replace(halted_since_ms=state.clock_ms)
    state.put(AGENTS, agent, record._replace(halted_by=(*record.halted_by, case)))


def lift_halt(state: State, agent: bytes, case: bytes) -> bool:
    """Returns whether the agent is free now: another case may halt it too."""
    record = agent_record(state, agent)
    assert case in record.halted_by, "a case lifts only its own halt, and only once"
    was_paused = record.is_paused
    record = record._replace(
        halted_by=tuple(other for other in record.halted_by if other != case),
        own_halts=tuple(other for other in record.own_halts if other != case),
    )
    if was_paused and not record.is_paused:
        past_ms = record.past_halts_ms + state.clock_ms - record.halted_since_ms
        record = record._replace(halted_since_ms=0, past_halts_ms=past_ms)
    state.put(AGENTS, agent, record)
    return not record.halted_by


def own_clock_ms(state: State, agent: bytes) -> int:
    """A clock that stands still while another's refund halts the agent. Its escrows' time locks run on it."""
    record = agent_record(state, agent)
    return (record.halted_since_ms if record.is_paused else state.clock_ms) - record.past_halts_ms


def flags_of(state: State, agent: bytes, *, after: int | None = None, limit: int) -> list[Flag]:
    rows = state.scan(FLAGS, agent, after=None if after is None else ordered(after), limit=limit)
    return [flag for _, flag in rows]


def end_sponsorship(state: State, agent: bytes, admission: Admission, sequence: int) -> Admission:
    """Note that a sponsorship ends at this log entry. Returns the admission as it then stands, unsaved."""
    if not admission.ended:
        ended = _Sponsorship(admission.sponsor, admission.since)
        state.put(_ENDED_SPONSORSHIPS, agent + ordered(sequence), ended)
        state.put(_PARTINGS, agent + admission.sponsor, sequence)
    return admission._replace(dismissed=True, ended=True)


def sponsors_since(state: State, agent: bytes, sequence: int) -> frozenset[bytes]:
    """Every sponsor that the agent has had at this log entry or after it, the present one too.

    Of version 1, only the agent's last sponsor is known.
    """
    admission = state.get(ADMISSIONS, agent)
    if admission is None:
        return frozenset()
    former = (sponsor for sponsor, parted in state.walk(_PARTINGS, agent) if parted >= sequence)
    return frozenset(filter(None, (admission.answering_sponsor, *former)))


def answering_sponsors(state: State, agent: bytes, recorded_at: int) -> tuple[bytes, ...] | None:
    """The sponsors that a refund counts against: the agent's now, and the one it had when it traded.

    The second keeps a sponsor from shedding what its agents owe by passing them on. The result is None for
    an agent that never had a sponsor.
    """
    admission = state.get(ADMISSIONS, agent)
    if admission is None:
        return None
    sponsors = {admission.answering_sponsor}
    if admission.ended or recorded_at < admission.since:
        next_ended = state.scan(_ENDED_SPONSORSHIPS, agent, after=ordered(recorded_at), limit=1)
        sponsors.update(then.sponsor for _, then in next_ended if then.since <= recorded_at)
    return tuple(sorted(filter(None, sponsors)))


def sponsor_of(state: State, agent: bytes) -> bytes | None:
    """None too if it was dismissed, or if the policy no longer lists its sponsor."""
    admission = state.get(ADMISSIONS, agent)
    if admission and not admission.dismissed and state.policy.is_sponsor(admission.sponsor):
        return admission.sponsor
    return None
