"""The ledger's clock, on which every deadline and window runs.

It moves by each step forward in the commits' calendar time, and by `max_clock_gap` at most, so that an outage
runs no deadline out.

Calendar time has to be able to go back: if the validators' clocks jump a year ahead and are corrected, the
clock must not wait a year for its next step. But a time that can go back can be pumped. The commit's time is
a median, and a liar can swing it between the slowest honest clock and the fastest. Every swing forward would
count as time passing.

So the clock is also paced by each validator's own clock, taken alone. A validator's pace is the sum of the
steps forward between its own blocks' timestamps, which no skew against others can add to. The ledger's clock
never passes the pace of more validators than can lie. That gives the invariant: over any period, the ledger's
clock gains no more than one honest validator's clock did, plus a constant.

A liar can also hold the median still, anywhere between two honest clocks. So a pace that is well ahead pulls
the clock along by itself, in steps too small to be those of an outage.
"""

from collections.abc import Mapping

from refundnet_protocol.genesis import quorum_of
from refundnet_protocol.ledger.state import Pace, State
from refundnet_protocol.versions import Rules

# A pace can be this far ahead of the clock, and so make up for a calendar that stood still for as long. It
# can save up no more: time that the clock skipped in an outage must not be spent later.
LEAD_MS = 10_000
# A pace can be this far behind. A validator whose clock was set back while it was away has lost track of
# time, and the clock would otherwise wait for it to make that up.
LAG_MS = 60_000
# The longest step by which a pace pulls the clock. Even an idle network commits more often than this.
PULL_MS = 5000


def next_time_ms(rules: Rules, last_ms: int, median_ms: int) -> int:
    """A commit's calendar time. It waits out small skews, and follows clocks that were corrected back."""
    limit_ms = rules.time_goes_back_after_ms
    goes_back = limit_ms is not None and 0 < median_ms < last_ms - limit_ms
    return median_ms if goes_back else max(last_ms, median_ms)


def advance(state: State, timestamp_ms: int, block_times_ms: Mapping[int, int] | None) -> None:
    """Start a commit. `block_times_ms` holds the timestamp of each author's last block in it.

    None stands for validators whose clocks all show the commit's time.
    """
    # The first commits have no time yet, and carry 0.
    last_ms = state.timestamp_ms or timestamp_ms
    state.timestamp_ms = next_time_ms(state.rules, state.timestamp_ms, timestamp_ms)
    step_ms = min(max(0, timestamp_ms - last_ms), state.policy.max_clock_gap_ms)
    if not state.rules.paced_clock:
        state.clock_ms += step_ms
    elif timestamp_ms:
        # Replay runs a ledger with no validators.
        count = max(1, len(state.validators))
        paces = state.paces or (Pace(last_ms, state.clock_ms),) * count
        # A lone validator's block shows a step one commit before the median does. Its pace would be cut to
        # the lead in between, and an outage would count for that much, whatever the policy says.
        if block_times_ms is None or count == 1:
            block_times_ms = dict.fromkeys(range(count), timestamp_ms)
        _advance_paced(state, step_ms, paces, block_times_ms)


def _advance_paced(state: State, step_ms: int, paces: tuple[Pace, ...], times_ms: Mapping[int, int]) -> None:
    reached_ms = [
        pace.clock_ms + max(0, times_ms.get(author, 0) - pace.timestamp_ms)
        for author, pace in enumerate(paces)
    ]
    most_liars = len(paces) - quorum_of(len(paces))
    limit_ms = sorted(reached_ms, reverse=True)[most_liars]
    if (pull_ms := limit_ms - LEAD_MS - state.clock_ms) <= PULL_MS:
        step_ms = max(step_ms, min(pull_ms, state.policy.max_clock_gap_ms))
    clock_ms = state.clock_ms = max(state.clock_ms, min(state.clock_ms + step_ms, limit_ms))
    state.paces = tuple(
        Pace(times_ms[author], min(max(reached_ms[author], clock_ms - LAG_MS), clock_ms + LEAD_MS))
        if author in times_ms
        else pace
        for author, pace in enumerate(paces)
    )
