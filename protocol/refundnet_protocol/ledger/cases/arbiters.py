"""Each arbiter's record, and the draw that it weighs.

Each arbiter draws a lot, and the lowest sit. One that has lately been silent draws several, and keeps its
worst. It is not simply put last. Cases are free, so an agent could bury honest arbiters in cases until each
had missed one, and leave its own friends as the only ones in good standing.
"""

from collections.abc import Iterable
from typing import NamedTuple

from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.cases.records import Case
from refundnet_protocol.ledger.state import State, Table

LOTS_AFTER_SILENCE = 4
# How long a silence weighs on the draw, unless the arbiter votes before then.
PANEL_TIMEOUTS_REMEMBERED = 10


class ArbiterRecord(NamedTuple):
    """It counts only what happened under a protocol version that keeps records."""

    drawn: int = 0
    votes: int = 0
    # From draw to vote, over all its votes.
    voting_ms: int = 0
    # The panels on which it had at least half a panel's time, and cast no vote.
    silences: int = 0
    # Its last silence, if it has not voted since.
    silent_since_ms: int | None = None
    # The rulings in whose majority it was, and how many of those an appeal changed.
    rulings: int = 0
    overturned: int = 0


_RECORDS = Table("arbiter_records", ArbiterRecord, cached=True)


def record_of(state: State, arbiter: bytes) -> ArbiterRecord:
    """All zeros for an agent that has never been drawn."""
    return state.get(_RECORDS, arbiter) or ArbiterRecord()


def is_lately_silent(state: State, arbiter: bytes) -> bool:
    """Whether draws now favour others over it."""
    since_ms = record_of(state, arbiter).silent_since_ms
    remembered_ms = PANEL_TIMEOUTS_REMEMBERED * state.policy.panel_timeout_ms
    return since_ms is not None and state.clock_ms < since_ms + remembered_ms


def place_in_draw(state: State, case: Case, arbiter: bytes) -> bytes:
    """Its lot. A panel is those with the lowest."""
    drawn = state.seed + case.id + arbiter
    if state.rules.arbiters_have_records and is_lately_silent(state, arbiter):
        return max(digest(b"draw/2", drawn + bytes([lot])) for lot in range(LOTS_AFTER_SILENCE))
    return digest(b"draw/1", drawn)


def note_draw(state: State, case: Case) -> Case:
    """Count a new panel, and return its case with the time of the draw."""
    if not state.rules.arbiters_have_records:
        return case
    for arbiter in case.panel:
        record = record_of(state, arbiter)
        state.put(_RECORDS, arbiter, record._replace(drawn=record.drawn + 1))
    return case._replace(drawn_ms=state.clock_ms)


def note_vote(state: State, case: Case, arbiter: bytes) -> None:
    """Count a vote and its time. It ends a silence."""
    if case.drawn_ms is not None:
        record = record_of(state, arbiter)
        voting_ms = record.voting_ms + state.clock_ms - case.drawn_ms
        record = record._replace(votes=record.votes + 1, voting_ms=voting_ms, silent_since_ms=None)
        state.put(_RECORDS, arbiter, record)


def note_silences(state: State, case: Case, sitting: Iterable[bytes]) -> None:
    """Call it as a panel rules or runs out of time. A quick majority leaves the rest no chance to vote."""
    if case.drawn_ms is None or 2 * (state.clock_ms - case.drawn_ms) < state.policy.panel_timeout_ms:
        return
    voted = {ballot.arbiter for ballot in case.ballots}
    for arbiter in sitting:
        if arbiter not in voted:
            record = record_of(state, arbiter)
            record = record._replace(silences=record.silences + 1, silent_since_ms=state.clock_ms)
            state.put(_RECORDS, arbiter, record)


def note_ruling(state: State, majority: Iterable[bytes]) -> None:
    """Count a ruling for those who made its majority."""
    for arbiter in majority if state.rules.arbiters_have_records else ():
        record = record_of(state, arbiter)
        state.put(_RECORDS, arbiter, record._replace(rulings=record.rulings + 1))


def note_overturned(state: State, majority: Iterable[bytes]) -> None:
    """Count against them a ruling that an appeal has changed."""
    for arbiter in majority:
        record = record_of(state, arbiter)
        state.put(_RECORDS, arbiter, record._replace(overturned=record.overturned + 1))
