"""`refundnet replay`: what the rules would have made of a refund history."""

import gc
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from refundnet.cli.output import CommandError, Status, print_table, say, warn, working
from refundnet.files.documents import blaming
from refundnet.replay import summary
from refundnet.replay.alternatives import MAX_COMPARED_ROWS, alternatives
from refundnet.replay.header import COLUMNS, folded
from refundnet.replay.history import History, Judgement, ReadOptions, read_history
from refundnet.replay.numbers import DECIMALS, DecimalMark, show_amount
from refundnet.replay.offline import Rules, run_offline
from refundnet.replay.report.page import Findings, render
from refundnet.replay.times import TimeFormat, show_time
from refundnet.replay.verdicts import verdict_fields, write_verdicts
from refundnet.text import count_of
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.durations import format_duration
from refundnet_protocol.ledger.trades import MAX_REFUNDS
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT
from refundnet_protocol.policy import Policy, policy_from_dict

T = TypeVar("T")


def _option(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, JSON Lines or .xlsx.")],
    bound: Annotated[str | None, _option("AMOUNT", "Each asset's liquidity bound; by default none.")] = None,
    cycle_window: Annotated[str | None, _option("30d", "How long a refund counts toward loops.")] = None,
    bound_window: Annotated[str | None, _option("30d", "How long a refund counts toward the bound.")] = None,
    node: Annotated[str | None, _option("URL", "Send the rows through this node's network.")] = None,
    asset: Annotated[str | None, _option("NAME", "With --node: the network's asset to use.")] = None,
    timeout: Annotated[
        float, _option("SECONDS", "With --node: the wait for each verdict; by default 120.")
    ] = 120,
    column: Annotated[
        list[str] | None, _option("NAME=TITLE", "The file's title for a column. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None, _option("COLUMN=VALUE", "Keep only the rows with this value. Repeatable.")
    ] = None,
    negative_amounts: Annotated[
        bool, _option(None, "The refunds are the rows with a negative amount.", "--negative-amounts")
    ] = False,
    sender: Annotated[str | None, _option("NAME", "Who sent every refund, if no column says.")] = None,
    max_refunds: Annotated[
        int | None, _option("N", "The refunds that one transaction allows; by default 1.")
    ] = None,
    sheet: Annotated[str | None, _option("NAME", "The worksheet to read.")] = None,
    decimal_mark: Annotated[DecimalMark | None, _option(None, "Settles amounts such as 1,234.")] = None,
    time_format: Annotated[TimeFormat | None, _option("FORMAT", f"One of {', '.join(TimeFormat)}.")] = None,
    report: Annotated[Path | None, _option("FILE", "Write a report on one HTML page.")] = None,
    csv: Annotated[Path | None, _option("FILE", "Write each row's verdict as CSV.")] = None,
    as_json: Annotated[bool, _option(None, "Print only one line of JSON for each row.", "--json")] = False,
) -> None:
    """Run a refund history through the rules, and suggest a bound.

    The columns are time, original_transaction_id, sender_id, receiver_id and amount; trade_amount and asset
    are optional. An export of Stripe, PayPal, Shopify or Square needs only --sender. Refused refunds are
    results, so it exits 0.

    Example: refundnet replay refunds.csv --bound 600 --report report.html
    """
    if node is not None and (bound, cycle_window, bound_window) != (None, None, None):
        raise CommandError(
            "with --node the network's own bound and windows apply; leave out one or the other"
        )
    if node is None and asset is not None:
        raise CommandError("--asset names an asset of a running network; give --node too, or leave it out")
    policy = _policy({"cycle_window": cycle_window, "bound_window": bound_window})
    with blaming("--bound"):
        units = None if bound is None else parse_amount(bound, DECIMALS)
    if max_refunds is not None and not 1 <= max_refunds <= MAX_REFUNDS:
        raise CommandError(f"--max-refunds: a trade can allow from 1 to {MAX_REFUNDS} refunds")
    if sender is not None and not sender.strip():
        raise CommandError("--sender: give a name, such as --sender shop")
    options = ReadOptions(
        renamed=_renamed(column or []),
        where=_where(where or []),
        negative_amounts=negative_amounts,
        sender=sender and sender.strip(),
        worksheet=sheet,
        decimal_mark=decimal_mark,
        time_format=time_format,
        max_refunds=max_refunds,
    )
    _check_outputs(file, [path for path in (report, csv) if path])

    with ExitStack() as stack:
        stack.enter_context(_collecting_rarely())
        with working(f"Reading {file}"):
            history = read_history(file, options)
        if node is None:
            assets = sorted({row.trade.asset for row in history.rows})
            rules = Rules(policy, tuple((name, units) for name in assets if units))
            run = run_offline(history.rows, rules)
        else:
            rules, run = _live(stack, history, node, asset, timeout)
        judgements = []
        for judgement in _progress(run, len(history.rows), "Judging", hidden=as_json and sys.stdout.isatty()):
            judgements.append(judgement)
            if as_json:
                print(json.dumps(verdict_fields(judgement)), flush=node is not None)

        notes = summary.notes(history)
        needs_bounds = report or not as_json
        busiest = summary.busiest_agents(judgements, rules.policy.bound_window_ms) if needs_bounds else {}
        if not as_json:
            _print_summary(judgements, rules, busiest)
        for note in notes:
            warn(note)
        if csv:
            with (
                blaming(csv),
                csv.open("w", encoding="utf-8", newline="") as output,
                working(f"Writing {csv}"),
            ):
                write_verdicts(output, judgements)
        if report:
            others = alternatives(rules, busiest)
            rows = history.rows[:MAX_COMPARED_ROWS]
            each_run = _progress(others.distinct, len(others.distinct), "Trying other rules")
            outcomes = {each: summary.tally(list(run_offline(rows, each))) for each in each_run}
            page = render(Findings(file.name, node, rules, judgements, busiest, notes, others, outcomes))
            with blaming(report):
                report.write_text(page, encoding="utf-8")


def _live(
    stack: ExitStack, history: History, node: str, asset: str | None, timeout: float
) -> tuple[Rules, Iterator[Judgement]]:
    from refundnet.client.errors import Pending
    from refundnet.replay.live import LiveRun, SharedClient

    run = LiveRun(stack.enter_context(SharedClient(node, timeout=timeout)), history, asset)

    def judgements() -> Iterator[Judgement]:
        done = 0
        try:
            for judgement in run:
                done += 1
                yield judgement
        except Pending as error:
            receipt = error.receipt
            raise CommandError(
                f"row {history.rows[done].number} has no verdict ({receipt.waits_for or receipt.status}), "
                f"so the replay stopped; see `refundnet explain {receipt.id}`, or raise --timeout",
                Status.NOT_KNOWN_YET,
            ) from None

    return run.rules, judgements()


def _policy(windows: Mapping[str, str | None]) -> Policy:
    try:
        return policy_from_dict({name: given for name, given in windows.items() if given is not None})
    except ValueError as error:
        raise CommandError("--" + str(error).replace("_window", "-window", 1)) from None


def _renamed(given: Sequence[str]) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for pair in given:
        name, _, title = (part.strip() for part in pair.partition("="))
        if name not in COLUMNS or not title or name in renamed:
            raise CommandError(
                f'--column {pair!r}: write NAME="Its title", once for each NAME of {", ".join(COLUMNS)}'
            )
        renamed[name] = title
    return renamed


def _where(given: Sequence[str]) -> dict[str, list[str]]:
    """Values for one column are alternatives, however its title is spelt each time."""
    titles: dict[str, str] = {}
    where: dict[str, list[str]] = {}
    for pair in given:
        title, equals, value = (part.strip() for part in pair.partition("="))
        if not title or not equals:
            raise CommandError(f"--where {pair!r}: write COLUMN=VALUE, such as Type=refund")
        where.setdefault(titles.setdefault(folded(title), title), []).append(value)
    return where


def _check_outputs(source: Path, outputs: Sequence[Path]) -> None:
    """Before the work, which may be long."""
    for number, path in enumerate(outputs):
        for other in (source, *outputs[:number]):
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise CommandError(f"{path} would be written over {other}; choose another name")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CommandError(f"{path} cannot be written; name a file in a folder that you may write to")


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A long history is millions of objects and no garbage, which the collector would keep walking."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, 100, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _progress(items: Iterable[T], total: int, label: str, *, hidden: bool = False) -> Iterator[T]:
    if hidden or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield from progress.track(items, total, description=label)


def _print_summary(
    judgements: Sequence[Judgement], rules: Rules, busiest: Mapping[str, summary.Busiest]
) -> None:
    if not judgements:
        say("The history has no rows.")
        return
    counts = summary.tally(judgements)
    window = format_duration(rules.policy.bound_window_ms)
    say(
        f"{count_of(len(judgements), 'refund')} among {count_of(summary.count_agents(judgements), 'agent')}, "
        f"from {show_time(judgements[0].row.time_ms)} to {show_time(judgements[-1].row.time_ms)}",
        "bold",
    )
    bound = f"{rules.bounds_text} in {window}" if rules.bounds else "none"
    say(f"Bound: {bound}. Cycle window: {format_duration(rules.policy.cycle_window_ms)}.")
    say()
    width = len(f"{len(judgements):,}")
    lines = [
        (verdict, f"{count:>{width},}", f"{count / len(judgements):6.1%}", summary.MEANINGS.get(verdict, ""))
        for verdict, count in counts.verdicts.items()
    ]
    print_table(None, lines)
    say()
    if counts.flagged:
        say(f"Flagged {MALICIOUS_LOOP_ATTEMPT}: {count_of(counts.flagged, 'refund')}.")
    if counts.agents_halted:
        say(f"Halted at some time: {count_of(counts.agents_halted, 'agent')}.")
    for asset, each in busiest.items():
        say(
            f"Suggested bound: {show_amount(each.suggested_bound, asset)}, about {summary.HEADROOM} times "
            f"the {show_amount(each.volume)} that touched the busiest agent, {each.agent}, in {window}."
        )
