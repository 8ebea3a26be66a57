"""Past escalations, counted by guard and by pair of agents, so that a loop that recurs stands out."""

from typing import NamedTuple

from refundnet_protocol.ledger.cases.records import CaseState, Decision
from refundnet_protocol.ledger.requests.records import Escalation, Guard
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.schema import Agent, Digest


class Tally(NamedTuple):
    guard: Guard
    # The blocked sender and its target, sorted. Empty in a guard's total.
    agents: tuple[Agent, ...]
    last_case: Digest
    escalations: int = 0
    # How their cases ended. The rest are open.
    answered: int = 0
    reassigned: int = 0
    ended: int = 0
    settled: int = 0
    voided: int = 0

    @property
    def key(self) -> bytes:
        return b"".join(self.agents) + self.guard.encode()


# Both by a tally's `key`.
BY_GUARD = Table("escalations_by_guard", Tally)
BY_PAIR = Table("escalations_by_pair", Tally)
_COLUMNS: dict[Decision | CaseState, str] = {
    Decision.ANSWER: "answered",
    Decision.REASSIGN: "reassigned",
    Decision.END_THREAD: "ended",
    CaseState.SETTLED: "settled",
    CaseState.VOIDED: "voided",
}


def open_between(state: State, pair: tuple[bytes, ...]) -> int:
    """The open cases from blocks of either agent's action toward the other."""
    tallies = [tally for _, tally in state.walk(BY_PAIR, b"".join(sorted(pair)))]
    ended = sum(getattr(tally, column) for tally in tallies for column in _COLUMNS.values())
    return sum(tally.escalations for tally in tallies) - ended


def count_escalation(state: State, escalation: Escalation) -> None:
    for table, tally in _tallies(state, escalation):
        state.put(
            table, tally.key, tally._replace(escalations=tally.escalations + 1, last_case=escalation.case)
        )


def count_outcome(state: State, escalation: Escalation) -> None:
    column = _COLUMNS[escalation.ruling.decision if escalation.ruling else escalation.state]
    for table, tally in _tallies(state, escalation):
        state.put(table, tally.key, tally._replace(**{column: getattr(tally, column) + 1}))


def _tallies(state: State, escalation: Escalation) -> list[tuple[Table[Tally], Tally]]:
    total = Tally(escalation.block.guard, (), escalation.case)
    pair = total._replace(agents=tuple(sorted(escalation.block.path[-2:])))
    return [(table, state.get(table, new.key) or new) for table, new in ((BY_GUARD, total), (BY_PAIR, pair))]
