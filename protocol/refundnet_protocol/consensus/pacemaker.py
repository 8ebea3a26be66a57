"""Decides when a validator signs its next block.

The problem. The commit rule is safe whenever blocks are signed, but it commits a leader only if the next
round votes for that leader's block and the round after that certifies it. A validator that signs too early
leaves out a leader whose block is still on its way. One that waits without limit lets a dead leader stop the
network.

The idea. Once a validator holds a quorum of the last round, it waits for two more things: that round's
leader, and a quorum of votes or blames for the leader before. It stops waiting after a time-out, or as soon
as a quorum has signed the new round without it. A leader that has been silent for some rounds is not waited
for, so a dead validator costs little. If slots stay undecided all the same, every leader is waited for and
the time-out doubles, up to a limit, to outlast a slow network.

The invariant. A validator proposes in every round above the last committed leader's, however far ahead the
others are, and only when it holds a quorum of the round before. A validator that jumped to the newest round
would leave out the votes and certificates of the rounds between, and a schedule exists in which that stops
commits for ever (Qiu, Xiao and Shao, 2026).
"""

from typing import NamedTuple

from refundnet_protocol.consensus.commit_rule import has_quorum_of_blames, has_quorum_of_votes
from refundnet_protocol.consensus.dag import Dag

# A leader with no block in this many rounds is not waited for.
_SILENT_ROUNDS = 4
# This many rounds past the first undecided slot, every leader is waited for, and for longer and longer.
_OVERDUE_ROUNDS = 8
_ROUNDS_PER_DOUBLING = 4
_MAX_DOUBLINGS = 4


class Pacing(NamedTuple):
    """Local choices: validators that differ in them still agree."""

    leader_timeout_ms: int = 250
    # The time between blocks when there is nothing to decide. These blocks move the ledger's clock.
    heartbeat_ms: int = 1000
    # The least mean time between blocks when there is work, so that empty rounds cannot take a whole core.
    min_round_ms: int = 5
    # After a lull, this many rounds may run ahead of that mean. So a light load never waits for a pause.
    burst_rounds: int = 32
    # A round that only certifies receipts waits this long, so that their answers leave first.
    certificate_delay_ms: int = 15


class Pacemaker:
    def __init__(self, dag: Dag, author: int, pacing: Pacing) -> None:
        self._dag = dag
        self._author = author
        self._pacing = pacing
        self._proposed_ms = -pacing.heartbeat_ms
        # When the next block would be due if each so far had been followed by the least mean time.
        self._paced_ms = -pacing.heartbeat_ms
        # The round that we could last have proposed in, and since when.
        self._entered = (0, 0)

    def next_round(self, last_signed_round: int, committed_leader_round: int) -> int:
        return max(last_signed_round, committed_leader_round) + 1

    def due_ms(self, round: int, first_undecided: int, busy_from_ms: int | None, now_ms: int) -> int | None:
        """When to propose in this round if no other block comes. None until it has a quorum of parents."""
        dag = self._dag
        if round > 1 and not dag.has_quorum(round - 1):
            return None
        if dag.has_quorum(round):
            return now_ms
        if self._entered[0] != round:
            self._entered = (round, now_ms)
        if dag.highest_round >= round:
            busy_from_ms = now_ms
        if busy_from_ms is None:
            paced_ms = self._proposed_ms + self._pacing.heartbeat_ms
        else:
            paced_ms = max(
                busy_from_ms, self._paced_ms - self._pacing.burst_rounds * self._pacing.min_round_ms
            )
        if paced_ms > now_ms:
            return paced_ms
        overdue = round - first_undecided - _OVERDUE_ROUNDS
        if self._leaders_are_settled(round, wait_for_all=overdue >= 0):
            return now_ms
        doublings = min(_MAX_DOUBLINGS, max(0, overdue // _ROUNDS_PER_DOUBLING + 1))
        return self._entered[1] + (self._pacing.leader_timeout_ms << doublings)

    def proposed(self, now_ms: int) -> None:
        pacing = self._pacing
        self._proposed_ms = now_ms
        # Blocks that were signed to catch up with the others leave no debt.
        most_ms = now_ms + pacing.burst_rounds * pacing.min_round_ms
        self._paced_ms = min(max(self._paced_ms, now_ms), most_ms) + pacing.min_round_ms

    def _leaders_are_settled(self, round: int, wait_for_all: bool) -> bool:
        dag = self._dag

        def is_awaited(slot: int) -> bool:
            leader = dag.committee.leader(slot)
            return slot > 0 and (wait_for_all or dag.vector[leader] >= round - _SILENT_ROUNDS)

        leader = dag.committee.leader(round - 1)
        if leader != self._author and is_awaited(round - 1) and not dag.slot(round - 1, leader):
            return False
        return (
            not is_awaited(round - 2)
            or has_quorum_of_votes(dag, round - 2)
            or has_quorum_of_blames(dag, round - 2)
        )
