"""The measurements that are taken on running networks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from refundnet_testnet.bench import commands
from refundnet_testnet.bench.market import BATCH
from refundnet_testnet.bench.rig import Figures, Rig, cpu_s, rigged

VALIDATORS = 4
LIGHT_PER_S = 20
DELAY_MS = 50
_IDLE_S = 10
_SETTLE_S = 2
_STEP_S, _QUICK_STEP_S = 3, 2
_OVERLOAD = 3


class _Ladder(NamedTuple):
    """Rates as shares of the ceiling. The last is past what the nodes can do."""

    per_signature: int
    shares: tuple[float, ...]


SINGLE = _Ladder(1, (0.05, 0.1, 0.15, 0.25, 0.6))
BATCHED = _Ladder(BATCH, (0.1, 0.2, 0.3, 0.5, 1.2))


@dataclass(frozen=True)
class Effort:
    # Signature checks a second, on all cores.
    checks_per_s: float
    # Multiplies every length and size.
    scale: float = 1.0
    # Only the top of each ladder, and fewer refunds under light load.
    quick: bool = False

    def scaled(self, count: float, unit: int = 1) -> int:
        return max(2, round(count * self.scale / unit)) * unit

    @property
    def light_refunds(self) -> int:
        return self.scaled(LIGHT_PER_S * (5 if self.quick else 15))

    def steps(self, ladder: _Ladder, validators: int = VALIDATORS) -> list[tuple[int, float]]:
        """How many refunds to offer, and how many a second."""
        rates = [share * self.checks_per_s / validators for share in ladder.shares]
        rates, step_s = (rates[-1:], _QUICK_STEP_S) if self.quick else (rates, _STEP_S)
        return [(self.scaled(rate * step_s, ladder.per_signature), rate) for rate in rates]


class _Job(NamedTuple):
    run: Callable[[Rig, Figures], Figures]
    # The trades that it refunds, singly and in batches.
    singles: int = 0
    batched: int = 0


def on_four_validators(parts: Sequence[str], effort: Effort, tell: Callable[[str], None]) -> Figures:
    """These parts share one network, and run in this order."""
    singles, batches = effort.steps(SINGLE), effort.steps(BATCHED)
    light, flood, runs = effort.light_refunds, 2 * singles[-1][0], effort.scaled(7)
    jobs = {
        "idle": _Job(partial(_idle, effort.scale * _IDLE_S)),
        "latency": _Job(partial(_latency, light), light),
        "commands": _Job(lambda rig, _: commands.measure(rig, runs), 2 * runs),
        "single": _Job(partial(_climb, "single", singles, 1), sum(count for count, _ in singles)),
        "batched": _Job(partial(_climb, "batched", batches, BATCH), 0, sum(count for count, _ in batches)),
        "overload": _Job(partial(_overload, flood), flood),
        "dead": _Job(partial(_dead, light), light),
    }
    chosen = {name: job for name, job in jobs.items() if name in parts}
    figures: Figures = {}
    if chosen:
        needs = sum(job.singles for job in chosen.values()), sum(job.batched for job in chosen.values())
        tell(f"four validators, and {sum(needs):,} recorded trades")
        with rigged(*needs) as rig:
            for name, job in chosen.items():
                tell(name)
                figures |= job.run(rig, figures)
    return figures


def sizes(effort: Effort) -> Figures:
    return {"sizes": [_other_network(effort, validators, 0) for validators in (7, 10)]}


def delay(effort: Effort) -> Figures:
    return {"delay": _other_network(effort, VALIDATORS, DELAY_MS)}


def _other_network(effort: Effort, validators: int, delay_ms: int) -> Figures:
    brief = Effort(effort.checks_per_s, effort.scale, quick=True)
    [singles], [batches] = brief.steps(SINGLE, validators), brief.steps(BATCHED, validators)
    with rigged(brief.light_refunds + singles[0], batches[0], validators, direct=not delay_ms) as rig:
        if delay_ms:
            rig.network.slow(delay_ms)
        light = rig.measure(brief.light_refunds, LIGHT_PER_S)
        return {
            "validators": validators,
            "delay_ms": delay_ms,
            "ceiling_per_s": round(effort.checks_per_s / validators),
            "p50_ms": light["p50_ms"],
            "p99_ms": light["p99_ms"],
            "single_per_s": rig.measure(*singles)["final_per_s"],
            "batched_per_s": rig.measure(*batches, BATCH)["final_per_s"],
        }


def _idle(duration_s: float, rig: Rig, _: Figures) -> Figures:
    processes = rig.processes()
    time.sleep(min(_SETTLE_S, duration_s))
    used_s = cpu_s(processes)
    time.sleep(duration_s)
    share = (cpu_s(processes) - used_s) / len(processes) / duration_s
    resident_mb = max(process.memory_info().rss for process in processes) >> 20
    return {"idle_cpu_percent": round(100 * share, 2), "idle_mb": resident_mb}


def _latency(refunds: int, rig: Rig, _: Figures) -> Figures:
    light = rig.measure(refunds, LIGHT_PER_S)
    return {"p50_ms": light["p50_ms"], "p99_ms": light["p99_ms"], "light": light}


def _climb(
    name: str, steps: Sequence[tuple[int, float]], per_signature: int, rig: Rig, _: Figures
) -> Figures:
    curve = [rig.measure(refunds, per_s, per_signature) for refunds, per_s in steps]
    return {f"{name}_per_s": max(step["final_per_s"] for step in curve), f"{name}_curve": curve}


def _overload(refunds: int, rig: Rig, figures: Figures) -> Figures:
    return {"overload": rig.measure(refunds, _OVERLOAD * figures["single_per_s"])}


def _dead(refunds: int, rig: Rig, _: Figures) -> Figures:
    rig.network.kill(VALIDATORS - 1)
    return {"dead": rig.measure(refunds, LIGHT_PER_S)}
