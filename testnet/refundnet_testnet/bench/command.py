"""`refundnet testnet bench`."""

import gc
import json
import os
import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.output import CommandError, JsonFlag, print_json, print_table, say, warn
from refundnet.files.documents import blaming
from refundnet.web.listeners import allow_open_files
from refundnet_testnet.bench import (
    ceiling,
    commands,
    comparing,
    cores,
    etcd,
    graphs,
    history,
    messages,
    networks,
    plot,
    proofs,
    report,
    sustained,
)
from refundnet_testnet.bench.networks import Effort
from refundnet_testnet.bench.rig import Figures

FORMAT = 1
QUICK = ("latency", "single", "batched", "etcd")
USUAL = (
    *QUICK,
    "sustained",
    "idle",
    "commands",
    "proofs",
    "overload",
    "dead",
    "cores",
    "sizes",
    "delay",
    "messages",
    "disk",
)
HEAVY = ("graphs", "history", "replay")
# A ratio's two figures must come from one run, so these parts are measured together.
_NEEDS = {"sustained": "single", "overload": "single", "dead": "latency"}
_ALONE: dict[str, Callable[[Effort], Figures]] = {
    "etcd": lambda effort: etcd.measure(effort.scale * (2 if effort.quick else 3), effort.quick),
    "proofs": lambda effort: proofs.measure(max(3, effort.scaled(100))),
    "cores": cores.measure,
    "sizes": networks.sizes,
    "delay": networks.delay,
    "messages": lambda effort: messages.measure(
        [n for n in (4, 7, 10, 20, 50) if n <= max(7, 50 * effort.scale)]
    ),
    "disk": lambda effort: history.disk(effort.scaled(10_000)),
    "graphs": lambda effort: graphs.measure(effort.scaled(100_000)),
    "history": lambda effort: {"history": [history.measure(effort.scaled(size)) for size in (10**5, 10**6)]},
    "replay": lambda effort: commands.replay(effort.scaled(10**6)),
}


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PART", help=f"By default {', '.join(USUAL)}. Only if named: {', '.join(HEAVY)}."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="The main figures, in under a minute.")] = False,
    scale: Annotated[
        float, typer.Option(metavar="1", help="Multiply every length and size, by up to 4.")
    ] = 1,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="VENV", help="Run the release in this virtual environment in turn with this one."
        ),
    ] = None,
    saved: Annotated[
        list[Path] | None,
        typer.Option(
            "--saved", metavar="FILE", help="Add what --json printed, and run only named parts. Repeatable."
        ),
    ] = None,
    plot_file: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="Draw latency against load, as SVG.")
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"Put the tables in this Markdown file, after {report.BEGIN}."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure real validators on this machine, beside its signature ceiling and, if installed, etcd.

    On two cores the usual parts take 9 minutes, the others 7, and --against 7. Run nothing else meanwhile.

    Example: refundnet testnet bench --quick --plot latency.svg
    """
    if unknown := set(names or ()) - {*USUAL, *HEAVY}:
        raise CommandError(f"there is no part {min(unknown)!r}; choose from {', '.join((*USUAL, *HEAVY))}")
    if not 0.001 <= scale <= 4:
        raise CommandError("--scale: must be from 0.001 to 4")
    if plot_file and not plot_file.absolute().parent.is_dir():
        raise CommandError(f"--plot: there is no folder {plot_file.parent}")
    other = _python_in(against, names or ()) if against else None
    if page:
        _around_figures(page)
    figures: Figures = {}
    for path in saved or ():
        # Keep the first file's ceiling, since its ratios were worked out from it.
        figures = _read_saved(path) | figures
    usual = [name for name in (QUICK if quick else USUAL) if not other or name in comparing.PARTS]
    if parts := names or (() if saved and not other else usual):
        figures |= _run([*parts, *(_NEEDS[name] for name in parts if name in _NEEDS)], scale, quick, other)
    if as_json:
        print_json(figures)
    else:
        for title, header, rows in report.tables(figures, bars=True):
            if title:
                say()
                say(title, "bold")
            print_table(header, rows)
    if plot_file:
        with blaming(plot_file):
            plot_file.write_text(plot.draw(figures), encoding="utf-8")
    if page:
        before, after = _around_figures(page)
        with blaming(page):
            page.write_text(
                f"{before}{report.BEGIN}\n\n{report.markdown(figures)}\n{report.END}{after}", "utf-8"
            )


def _python_in(environment: Path, parts: Sequence[str]) -> Path:
    if others := set(parts) - {*comparing.PARTS}:
        raise CommandError(
            f"--against: {min(others)} is not compared; choose from {', '.join(comparing.PARTS)}"
        )
    python = environment.absolute() / "bin" / "python"
    if not os.access(python, os.X_OK):
        raise CommandError(
            f"--against: {environment} is not a virtual environment, since it has no bin/python"
        )
    return python


def _run(parts: Sequence[str], scale: float, quick: bool, other: Path | None) -> Figures:
    started = time.monotonic()

    def tell(step: str) -> None:
        warn(f"[{time.monotonic() - started:3.0f} s] {step}")

    allow_open_files()
    # The generator holds many objects, and must not pause to look through them.
    gc.set_threshold(100_000, 50, 100)
    tell("the signature ceiling")
    effort = Effort(ceiling.checks_per_s(min(1, scale) * (1.5 if quick else 4)), scale, quick)
    figures: Figures = {
        "format": FORMAT,
        "machine": f"{ceiling.cores()} cores, {platform.machine()}, Python {platform.python_version()}",
        "ceiling_per_s": round(effort.checks_per_s / networks.VALIDATORS),
    }
    if other:
        figures |= comparing.measure(other, parts, effort, tell)
        tell("done")
        return figures
    figures |= networks.on_four_validators(parts, effort, tell)
    if "sustained" in parts:
        figures |= sustained.measure(figures["single_per_s"], scale, tell)
    for name, measure in _ALONE.items():
        if name == "etcd" and name in parts and not etcd.is_installed():
            tell("etcd is not installed, so it is left out")
        elif name in parts:
            tell(name)
            figures |= measure(effort)
    tell("done")
    return figures


def _read_saved(path: Path) -> Figures:
    with blaming(path):
        data = path.read_bytes()
    try:
        figures: Figures = json.loads(data)
        if figures["format"] != FORMAT:
            raise CommandError(f"{path} is in format {figures['format']}, and this release reads {FORMAT}")
        report.markdown(figures)
        plot.draw(figures)
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError):
        raise CommandError(f"{path} is not what `refundnet testnet bench --json` prints") from None
    return figures


def _around_figures(page: Path) -> tuple[str, str]:
    with blaming(page):
        before, _, rest = page.read_text(encoding="utf-8").partition(report.BEGIN)
    _, end, after = rest.partition(report.END)
    if not end:
        raise CommandError(
            f"{page} has no place for the tables; add the lines {report.BEGIN} and {report.END}"
        )
    return before, after
