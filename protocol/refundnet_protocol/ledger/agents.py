"""What the ledger knows of an agent: its halts, flags and sponsor, and the edges that have reached it."""

from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Digest


class AgentRecord(NamedTuple):
    # The running hash of the edges that have reached it.
    dependency_hash: Digest = ZERO_DIGEST
    # The open cases that halt it, oldest first.
    halted_by: tuple[Digest, ...] = ()
    halted_since_ms: int = 0
    # The length of its halts that have ended.
    past_halts_ms: int = 0
    open_cases_started: int = 0


class Flag(NamedTuple):
    """A `MALICIOUS_LOOP_ATTEMPT`. Its evidence is the receipt that earned it."""

    receipt: int
    cleared_by: Digest | None = None


class Admission(NamedTuple):
    sponsor: Agent
    # A dismissed agent makes no new trades. Its refunds still count in its sponsor's subgraph.
    dismissed: bool = False


AGENTS = Table("agents", AgentRecord, cached=True)
# agent + the receipt's sequence
FLAGS = Table("flags", Flag)
# By agent. `membership.admission` writes it, and the graph reads it to fill each sponsor's subgraph.
ADMISSIONS = Table("admissions", Admission, cached=True)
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


def halt(state: State, agent: bytes, case: bytes) -> None:
    record = agent_record(state, agent)
    since_ms = record.halted_since_ms if record.halted_by else state.clock_ms
    state.put(AGENTS, agent, record._replace(halted_by=(*record.halted_by, case), halted_since_ms=since_ms))


def lift_halt(state: State, agent: bytes, case: bytes) -> bool:
    """Returns whether the agent is free now: another case may halt it too."""
    record = agent_record(state, agent)
    assert case in record.halted_by, "a case lifts only its own halt, and only once"
    record = record._replace(halted_by=tuple(other for other in record.halted_by if other != case))
    if not record.halted_by:
        past_ms = record.past_halts_ms + state.clock_ms - record.halted_since_ms
        record = record._replace(halted_since_ms=0, past_halts_ms=past_ms)
    state.put(AGENTS, agent, record)
    return not record.halted_by


def own_clock_ms(state: State, agent: bytes) -> int:
    """A clock that stands still while the agent is halted. Its escrows' time locks run on it."""
    record = agent_record(state, agent)
    return (record.halted_since_ms if record.halted_by else state.clock_ms) - record.past_halts_ms


def flags_of(state: State, agent: bytes, *, after: int | None = None, limit: int) -> list[Flag]:
    rows = state.scan(FLAGS, agent, after=None if after is None else ordered(after), limit=limit)
    return [flag for _, flag in rows]
