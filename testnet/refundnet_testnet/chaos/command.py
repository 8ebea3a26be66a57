"""`refundnet testnet chaos`."""

import logging
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from refundnet.cli.output import CommandError, JsonFlag, Status, print_fields, print_json, say, warn
from refundnet.files.documents import blaming
from refundnet_protocol.durations import DAY_MS, SECOND_MS, format_duration, parse_duration
from refundnet_testnet.chaos.nemesis import Step
from refundnet_testnet.chaos.record import HISTORY_NAME, save_history
from refundnet_testnet.chaos.run import Options, Result, run_chaos


def chaos(
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="Decides the version, policy and faults.")
    ] = 0,
    duration: Annotated[
        str, typer.Option(metavar="DURATION", help="No fault begins after this long.")
    ] = "30s",
    docker: Annotated[bool, typer.Option("--docker", help="Run each node in a container.")] = False,
    validators: Annotated[int, typer.Option(metavar="N", min=1, max=10, help="Nodes that sign.")] = 4,
    load: Annotated[
        float, typer.Option(metavar="N", min=0.1, max=20, help="Agents' stories a second.")
    ] = Options.stories_per_s,
    directory: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Keep history and logs here, even on success.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run agents against real nodes under seeded faults, and check every invariant.

    Nodes are killed, wiped, paused, cut off, slowed and replaced. Their data is damaged, their disks fill
    and their clocks step, and a proxy lies to clients. Exits 1 if an invariant broke, and then keeps what
    each agent sent and was told, with the nodes' logs and stores.

    Example: refundnet testnet chaos --seed 1 --duration 30s
    """
    with blaming("--duration"):
        duration_ms = parse_duration(duration)
    if not SECOND_MS <= duration_ms <= DAY_MS:
        raise CommandError(f"--duration must be from 1s to 1d, not {duration}")
    # With no handler, Python would print each lie that a client catches. The report counts them.
    logging.getLogger("refundnet.client").addHandler(logging.NullHandler())
    options = Options(seed, duration_ms, docker, validators, load)
    folder = directory or Path(tempfile.mkdtemp(prefix="refundnet-chaos-"))
    keep = directory is not None
    try:
        result = run_chaos(options, folder, (lambda step: None) if as_json else _print_step)
        if keep := keep or bool(result.violations):
            save_history(folder, options, result)
    except Exception:
        if (folder / "logs").exists():
            keep = True
            warn(f"The nodes' logs are in {folder / 'logs'}.")
        raise
    finally:
        if not keep:
            shutil.rmtree(folder)
    report = _describe(options, result, folder if keep else None)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if result.violations:
        raise typer.Exit(Status.REFUSED)


def _print_step(step: Step) -> None:
    say(f"{step.at_ms / 1000:7.1f} s  {step}")


def _describe(options: Options, result: Result, kept: Path | None) -> dict[str, Any]:
    history = result.history
    repeat = [
        f"refundnet testnet chaos --seed {options.seed} --duration {format_duration(options.duration_ms)}",
        "--docker" if options.docker else "",
        f"--validators {options.validators}" if options.validators != Options.validators else "",
        f"--load {options.stories_per_s:g}" if options.stories_per_s != Options.stories_per_s else "",
    ]
    return {
        "seed": options.seed,
        "elapsed_ms": result.elapsed_ms,
        "height": max(history.by_height, default=0),
        "protocol_versions": sorted({rules.version for _, rules in history.commits_with_rules()}),
        "operations": len(history.sent),
        "expired": len({each.operation for each in history.answers if each.status == "expired"}),
        "refunds": result.refunds,
        "reads": len(history.reads),
        "streamed": len(history.streamed),
        "verdicts": dict(history.verdicts().most_common()),
        "faults": dict(Counter(step.action for step in result.steps)),
        "snapshots_taken": result.snapshots_taken,
        "own_repairs": result.own_repairs,
        "client_rounds": result.client_rounds,
        "lies": result.lies,
        "left_out": result.left_out,
        "longest_recovery_ms": max(result.recoveries_ms, default=None),
        "violations": [each._asdict() for each in result.violations],
        "repeat": " ".join(filter(None, repeat)),
        "kept": kept and str(kept),
    }


def _print_report(report: dict[str, Any]) -> None:
    recovery_ms = report["longest_recovery_ms"]
    say()
    print_fields(
        [
            ("Ran", f"{report['elapsed_ms'] / 1000:,.0f} s, to height {report['height']:,}"),
            ("Protocol version", ", then ".join(map(str, report["protocol_versions"]))),
            ("Faults", ", ".join(f"{count} {action}" for action, count in report["faults"].items())),
            ("Operations", f"{report['operations']:,}, of which {report['expired']:,} expired"),
            ("Refunds decided", f"{report['refunds']:,}"),
            ("Read back", f"{report['reads']:,} reads and {report['streamed']:,} events"),
            ("Joins by snapshot", report["snapshots_taken"]),
            ("Own repairs", report["own_repairs"]),
            (
                "Light clients",
                f"{report['client_rounds']:,} rounds finished, with {report['lies']:,} lies told",
            ),
            ("Not possible here", ", ".join(report["left_out"]) or None),
            ("Heal to next commit", None if recovery_ms is None else f"at most {recovery_ms / 1000:.1f} s"),
            ("History and logs", report["kept"] and f"{report['kept']} ({HISTORY_NAME}, logs/)"),
        ]
    )
    for violation in report["violations"]:
        say(f"BROKEN: {violation['invariant']}: {violation['message']}", "bold red")
    if report["violations"]:
        say(f"The same faults, though not the same timing: {report['repeat']}")
    else:
        say("Every invariant held.", "bold green")
