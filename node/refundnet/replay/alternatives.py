"""What other bounds and windows would have done: the same history, run again with one change."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from refundnet.replay.rules import Rules
from refundnet.replay.summary import HEADROOM, Busiest, rounded_up
from refundnet_protocol.durations import DAY_MS, FOREVER_MS

# Each alternative is a whole run, so a longer history is compared on its first rows.
MAX_COMPARED_ROWS = 50_000
_CYCLE_WINDOWS_MS = (DAY_MS, 7 * DAY_MS, 30 * DAY_MS, 90 * DAY_MS, FOREVER_MS)
_BOUND_WINDOWS_MS = (7 * DAY_MS, 30 * DAY_MS, 90 * DAY_MS)
# The bounds to try, in quarters of the busiest agent's volume.
_BOUND_QUARTERS = (1, 2, 4, 4 * HEADROOM)


class Alternatives(NamedTuple):
    """Each list includes the rules as given."""

    bounds: Sequence[Rules]
    cycle_windows: Sequence[Rules]
    # Empty where there is no bound.
    bound_windows: Sequence[Rules]

    @property
    def distinct(self) -> list[Rules]:
        """The runs that the comparison needs."""
        return list(dict.fromkeys((*self.bounds, *self.cycle_windows, *self.bound_windows)))


def alternatives(given: Rules, busiest: Mapping[str, Busiest]) -> Alternatives:
    """The given rules with other bounds, and with other windows."""
    policy = given.policy
    scaled = (
        tuple(sorted((asset, rounded_up(-(-each.volume * quarters // 4))) for asset, each in busiest.items()))
        for quarters in _BOUND_QUARTERS
    )
    bounds = sorted({*scaled, given.bounds, ()}, key=lambda pairs: (not pairs, pairs))
    cycle_windows = sorted({*_CYCLE_WINDOWS_MS, policy.cycle_window_ms})
    bound_windows = sorted({*_BOUND_WINDOWS_MS, policy.bound_window_ms}) if given.bounds else []
    return Alternatives(
        [given._replace(bounds=each) for each in bounds],
        [given._replace(policy=policy._replace(cycle_window_ms=each)) for each in cycle_windows],
        [given._replace(policy=policy._replace(bound_window_ms=each)) for each in bound_windows],
    )
