"""The best rate of singly signed refunds that is held for 30 s with a p99 under one second.

The search halves a range around the peak. A trial ends as soon as it is certain to fail, and each starts
from the same data, so none inherits another's backlog.
"""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from refundnet_testnet.bench.releases import Release, installed
from refundnet_testnet.bench.rig import Figures

HOLD_S = 30
P99_LIMIT_S = 1.0
# As shares of the peak. A peak includes the wait for its last answer, so a little more may be held.
_LOWEST, _HIGHEST = 0.3, 1.1
_TRIALS = 4
# If none of those was held, the rate is halved this many times more.
_LAST_TRIALS = 3


class Search:
    def __init__(self, peak_per_s: float) -> None:
        self._low, self._high = _LOWEST * peak_per_s, _HIGHEST * peak_per_s
        self.trials: list[Figures] = []

    @property
    def best_per_s(self) -> int:
        """0 if no rate was held."""
        return max((trial["offered_per_s"] for trial in self.trials if trial["held"]), default=0)

    def next_rate(self) -> float | None:
        if len(self.trials) < _TRIALS:
            return (self._low + self._high) / 2
        return None if self.best_per_s or len(self.trials) == _TRIALS + _LAST_TRIALS else self._high / 2

    def note(self, per_s: float, refunds: int, trial: Figures) -> None:
        held = trial["final"] == refunds and trial["p99_ms"] < 1000 * P99_LIMIT_S
        self.trials.append({**trial, "held": held})
        self._low, self._high = (per_s, self._high) if held else (self._low, per_s)


def measure(peak_per_s: float, scale: float, tell: Callable[[str], None]) -> Figures:
    with installed(Path(sys.executable)) as release:
        return in_turn({release: peak_per_s}, scale, tell)[release]


def in_turn(
    peaks: Mapping[Release, float], scale: float, tell: Callable[[str], None]
) -> dict[Release, Figures]:
    """The releases alternate, so that a change in the machine's speed meets them alike."""
    hold_s = HOLD_S * scale
    searches = {release: Search(peak) for release, peak in peaks.items()}
    for release, peak in peaks.items():
        trades = _refunds(_HIGHEST * peak, hold_s)
        tell(f"{release.name}: four validators, and {trades:,} recorded trades")
        release.start(trades)
    while rates := {release: rate for release, search in searches.items() if (rate := search.next_rate())}:
        for release, rate in rates.items():
            tell(f"{release.name}: {rate:,.0f} a second for {hold_s:g} s")
            release.rewind()
            refunds = _refunds(rate, hold_s)
            searches[release].note(rate, refunds, release.measure(refunds, rate, p99_limit_s=P99_LIMIT_S))
    for release in peaks:
        release.stop()
    return {
        release: {"sustained_per_s": search.best_per_s, "sustained_s": hold_s, "trials": search.trials}
        for release, search in searches.items()
    }


def _refunds(per_s: float, hold_s: float) -> int:
    return max(2, round(per_s * hold_s))
