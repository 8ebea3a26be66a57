"""This release and another, in turn, under one load generator."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean

from refundnet_testnet.bench import sustained
from refundnet_testnet.bench.market import BATCH
from refundnet_testnet.bench.networks import BATCHED, LIGHT_PER_S, SINGLE, Effort
from refundnet_testnet.bench.releases import Release, installed
from refundnet_testnet.bench.rig import Figures

PARTS = ("latency", "single", "batched", "sustained", "disk")
_LIGHT_S = 8


def measure(python: Path, parts: Sequence[str], effort: Effort, tell: Callable[[str], None]) -> Figures:
    """Our figures, with those of the release that `python` imports under `other`."""
    with installed(python, "the other release") as other, installed(Path(sys.executable)) as ours:
        figures = _light_and_peaks((other, ours), parts, effort, tell)
        if "sustained" in parts:
            peaks = {release: each["single_per_s"] for release, each in figures.items()}
            for release, found in sustained.in_turn(peaks, effort.scale, tell).items():
                figures[release] |= found
        if "disk" in parts:
            for release in figures:
                tell(f"{release.name}: disk")
                figures[release] |= release.disk(effort.scaled(10_000))
        return figures[ours] | {"other": figures[other] | {"version": other.version}}


def _light_and_peaks(
    releases: Sequence[Release], parts: Sequence[str], effort: Effort, tell: Callable[[str], None]
) -> dict[Release, Figures]:
    """Each figure is the mean of two runs. The order is A, B, B, A, which cancels a steady drift."""
    top = Effort(effort.checks_per_s, effort.scale, quick=True)
    [(singles, single_per_s)], [(batched, batched_per_s)] = top.steps(SINGLE), top.steps(BATCHED)
    loads = {
        "latency": (effort.scaled(LIGHT_PER_S * _LIGHT_S), LIGHT_PER_S, 1),
        "single": (singles, single_per_s, 1),
        "batched": (batched, batched_per_s, BATCH),
    }
    loads = {part: load for part, load in loads.items() if part in parts}
    figures: dict[Release, Figures] = {release: {} for release in releases}
    if not loads:
        return figures
    needs = [sum(2 * refunds for refunds, _, size in loads.values() if size == each) for each in (1, BATCH)]
    for release in releases:
        tell(f"{release.name}: four validators, and {sum(needs):,} recorded trades")
        release.start(*needs)
    for part, (refunds, per_s, per_signature) in loads.items():
        runs: dict[Release, list[Figures]] = {release: [] for release in releases}
        for release in (*releases, *reversed(releases)):
            tell(f"{release.name}: {part}")
            runs[release].append(release.measure(refunds, per_s, per_signature))
        for release, both in runs.items():
            figures[release][f"{part}_runs"] = both
            if part == "latency":
                figures[release] |= {name: mean(run[name] for run in both) for name in ("p50_ms", "p99_ms")}
            else:
                figures[release][f"{part}_per_s"] = round(mean(run["final_per_s"] for run in both))
    for release in releases:
        release.stop()
    return figures
