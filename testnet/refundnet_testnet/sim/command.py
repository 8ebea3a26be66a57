"""`refundnet testnet sim`."""

import multiprocessing
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from refundnet.cli.output import CommandError, JsonFlag, Status, print_fields, print_json, print_table, say
from refundnet_testnet.sim.paths import RarePath
from refundnet_testnet.sim.run import Result, simulate
from refundnet_testnet.sim.scenario import SIZES

_FAILURES_IN_FULL = 3
_VIOLATIONS_SHOWN = 5
_TRACE_LINES = 60
_RUNS_PER_PROGRESS_LINE = 50


def sim(
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The first run's seed.")] = 0,
    runs: Annotated[int, typer.Option(metavar="N", min=1, help="Runs, with seeds in a row.")] = 1,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Processes to run them in.")] = 1,
    validators: Annotated[int | None, typer.Option(metavar="N", help="This size, not a drawn one.")] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Print every run's whole trace.")] = False,
    soak: Annotated[bool, typer.Option("--soak", help="Fail also if a rare path is never reached.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the node's core under seeded faults, on a virtual clock, and check every invariant.

    A seed decides a run's size, topology, policy, faults, liars and agents, and gives the same run every
    time. Exits 1 if an invariant broke, and prints the command that repeats the run.

    Example: refundnet testnet sim --seed 1 --runs 20
    """
    if validators is not None and validators not in SIZES:
        raise CommandError(f"--validators must be one of {', '.join(map(str, SIZES))}, not {validators}")
    started = time.monotonic()
    results: list[Result] = []
    shown = 0
    for result in _simulate_all(range(seed, seed + runs), validators, jobs):
        shown += bool(result.violations)
        if not as_json and (trace or result.violations):
            _print_run(result, validators, in_full=trace or shown <= _FAILURES_IN_FULL, whole_trace=trace)
        results.append(result if trace or result.violations else result._replace(trace=[]))
        # A terminal has the progress bar.
        if len(results) % _RUNS_PER_PROGRESS_LINE == 0 and not sys.stderr.isatty():
            elapsed_s = time.monotonic() - started
            print(f"{len(results)} of {runs} runs in {elapsed_s:,.0f} s, {shown} failed", file=sys.stderr)
    reached = {path: sum(bool(result.paths[path]) for result in results) for path in RarePath}
    unreached = [path for path, count in reached.items() if not count]
    failed = [result for result in results if result.violations]
    real_s = time.monotonic() - started
    if as_json:
        rows = [_describe(result, validators) for result in results]
        print_json({"runs": rows, "failed": len(failed), "paths": reached, "real_ms": round(real_s * 1000)})
    else:
        _print_summary(results, reached, real_s)
        if soak and unreached:
            say(f"No run reached: {', '.join(unreached)}.", "bold red")
    if failed or (soak and unreached):
        raise typer.Exit(Status.REFUSED)


def _simulate_all(seeds: range, validators: int | None, jobs: int) -> Iterator[Result]:
    run = partial(simulate, validators=validators)
    console = Console(stderr=True)
    progress = partial(
        track, description="Simulating", total=len(seeds), console=console, disable=not sys.stderr.isatty()
    )
    if jobs == 1:
        yield from progress(map(run, seeds), transient=True)
        return
    # Ctrl-C is for this process alone, which then ends the workers.
    ignore_interrupts = (signal.SIGINT, signal.SIG_IGN)
    with multiprocessing.get_context("spawn").Pool(jobs, signal.signal, ignore_interrupts) as workers:
        yield from progress(workers.imap(run, seeds), transient=True)


def _repeat_command(result: Result, validators: int | None) -> str:
    size = f" --validators {validators}" if validators else ""
    return f"refundnet testnet sim --seed {result.scenario.seed}{size} --trace"


def _describe(result: Result, validators: int | None) -> dict[str, object]:
    return {
        "seed": result.scenario.seed,
        "scenario": str(result.scenario),
        "simulated_ms": result.simulated_ms,
        "refunds": result.refunds,
        "faults": result.faults,
        "height": result.height,
        "digest": result.digest,
        "violations": [{"invariant": name, "message": message} for name, message in result.violations],
        "repeat": _repeat_command(result, validators),
        "trace": [{"at_ms": at_ms, "event": event} for at_ms, event in result.trace],
    }


def _print_run(result: Result, validators: int | None, in_full: bool, whole_trace: bool) -> None:
    say(f"Seed {result.scenario.seed}: {result.scenario}", "bold")
    if in_full:
        lines = result.trace if whole_trace else result.trace[-_TRACE_LINES:]
        if len(lines) < len(result.trace):
            say(f"  ({len(result.trace) - len(lines)} earlier lines)")
        for at_ms, event in lines:
            say(f"  {at_ms / 1000:8.3f} s  {event}")
    for invariant, message in result.violations[: _VIOLATIONS_SHOWN if in_full else 1]:
        say(f"BROKEN: {invariant}: {message}", "bold red")
    if result.violations:
        say(f"To repeat it: {_repeat_command(result, validators)}")
    say()


def _print_summary(results: Sequence[Result], reached: dict[RarePath, int], real_s: float) -> None:
    simulated_s = sum(result.simulated_ms for result in results) / 1000
    sizes = Counter(result.scenario.validators for result in results)
    refunds = [result.refunds for result in results]
    faults = sum(len(result.faults) for result in results)
    print_table(("Rare path", "Runs"), reached.items())
    say()
    print_fields(
        [
            ("Runs", ", ".join(f"{sizes[size]} of size {size}" for size in sorted(sizes))),
            (
                "Simulated",
                f"{simulated_s:,.0f} s in {real_s:,.1f} s, {simulated_s / real_s:.0f} times real time",
            ),
            ("Refunds decided", f"{sum(refunds):,}, at least {min(refunds)} in each run"),
            ("Faults", f"{faults:,}, and {sum(len(result.scenario.liars) for result in results):,} liars"),
        ]
    )
    failed = [str(result.scenario.seed) for result in results if result.violations]
    if failed:
        say(f"{len(failed)} of {len(results)} runs broke an invariant. Seeds: {' '.join(failed)}", "bold red")
    else:
        say(f"Every invariant held in {len(results)} of {len(results)} runs.", "bold green")
