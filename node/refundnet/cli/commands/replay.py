"""`refundnet replay`: what the rules would have made of a refund history."""

import gc
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from refundnet.cli.commands.replay_options import RuleFlags, check_outputs, read_columns, read_where
from refundnet.cli.output import CommandError, Status, print_table, say, warn, working
from refundnet.files.documents import blaming
from refundnet.replay import summary, wording
from refundnet.replay.alternatives import MAX_COMPARED_ROWS, alternatives
from refundnet.replay.history import History, Judgement, ReadOptions, read_history
from refundnet.replay.numbers import DecimalMark, show_amount
from refundnet.replay.offline import run_offline
from refundnet.replay.outlook import Outlook, suggest
from refundnet.replay.policy_file import decimals_of, write_rules
from refundnet.replay.report.page import Findings, render
from refundnet.replay.rules import Rules
from refundnet.replay.times import TimeFormat, show_time
from refundnet.replay.verdicts import verdict_fields, write_verdicts
from refundnet.text import count_of
from refundnet_protocol.durations import format_duration
from refundnet_protocol.ledger.trades import MAX_REFUNDS
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION

T = TypeVar("T")


def _option(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, JSON Lines or .xlsx.")],
    bound: Annotated[str | None, _option("AMOUNT", "Each asset's liquidity bound; by default none.")] = None,
    loop_allowance: Annotated[
        str | None, _option("AMOUNT", "What one agent may send round loops; by default 0.")
    ] = None,
    agent_bound: Annotated[
        list[str] | None, _option("NAME=AMOUNT", "An agent's own bound, in each asset. Repeatable.")
    ] = None,
    policy: Annotated[Path | None, _option("FILE", "Run this policy. Other flags override it.")] = None,
    suggestion: Annotated[
        Path | None, _option("FILE", "Write a policy that fits the history.", "--suggest")
    ] = None,
    protocol_version: Annotated[
        int | None, _option("N", "By default the newest with any of the four options above, and otherwise 1.")
    ] = None,
    cycle_window: Annotated[str | None, _option("30d", "How long a refund counts toward loops.")] = None,
    bound_window: Annotated[str | None, _option("30d", "How long a refund counts toward the bound.")] = None,
    node: Annotated[str | None, _option("URL", "Send the rows through this node's network.")] = None,
    asset: Annotated[str | None, _option("NAME", "With --node or --policy: its asset to use.")] = None,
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
    """Run a refund history through the rules, and suggest a policy.

    The columns are time, original_transaction_id, sender_id, receiver_id and amount; trade_amount and asset
    are optional. An export of Stripe, PayPal, Shopify or Square needs only --sender. Refused refunds are
    results, so it exits 0.

    Example: refundnet replay refunds.csv --suggest policy.toml --report report.html
    """
    flags = RuleFlags(
        policy=policy,
        bound=bound,
        loop_allowance=loop_allowance,
        agent_bounds=tuple(agent_bound or ()),
        cycle_window=cycle_window,
        bound_window=bound_window,
        protocol_version=protocol_version,
        suggests=suggestion is not None,
    )
    if node is not None and flags != RuleFlags():
        raise CommandError(
            "with --node the network's own bound and other rules apply; leave out --node, or the rules' flags"
        )
    if node is None and policy is None and asset is not None:
        raise CommandError("--asset names a network's or a policy's asset; give --node or --policy too")
    if protocol_version is not None and not OLDEST_VERSION <= protocol_version <= NEWEST_VERSION:
        raise CommandError(f"--protocol-version: this release has {OLDEST_VERSION} to {NEWEST_VERSION}")
    flags.check()
    if max_refunds is not None and not 1 <= max_refunds <= MAX_REFUNDS:
        raise CommandError(f"--max-refunds: a trade can allow from 1 to {MAX_REFUNDS} refunds")
    if sender is not None and not sender.strip():
        raise CommandError("--sender: give a name, such as --sender shop")
    options = ReadOptions(
        renamed=read_columns(column or []),
        where=read_where(where or []),
        negative_amounts=negative_amounts,
        sender=sender and sender.strip(),
        worksheet=sheet,
        decimal_mark=decimal_mark,
        time_format=time_format,
        max_refunds=max_refunds,
    )
    check_outputs([file, policy] if policy else [file], [path for path in (report, csv, suggestion) if path])

    with ExitStack() as stack:
        stack.enter_context(_collecting_rarely())
        with working(f"Reading {file}"):
            history = read_history(file, options)
        if suggestion and not history.rows:
            raise CommandError(" ".join((f"{file} has no refunds to suggest a policy from.", *history.notes)))
        notes = summary.notes(history)
        if node is None:
            rules, policy_notes = flags.rules(history, asset)
            notes += policy_notes
            run = run_offline(history.rows, rules)
        else:
            rules, run = _live(stack, history, node, asset, timeout)
        judgements = []
        for judgement in _progress(run, len(history.rows), "Judging", hidden=as_json and sys.stdout.isatty()):
            judgements.append(judgement)
            if as_json:
                print(json.dumps(verdict_fields(judgement)), flush=node is not None)

        needs_bounds = report or not as_json
        busiest = summary.busiest_agents(judgements, rules.policy.bound_window_ms) if needs_bounds else {}
        if not as_json:
            _print_summary(judgements, rules, {} if suggestion else busiest, is_live=node is not None)
        for note in notes:
            warn(note)
        outlook = _suggest(history, rules, suggestion, quietly=as_json) if suggestion else None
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
            findings = Findings(
                source=file.name,
                node=node,
                rules=rules,
                judgements=judgements,
                busiest=busiest,
                notes=notes,
                alternatives=others,
                outcomes=outcomes,
                outlook=outlook,
            )
            with blaming(report):
                report.write_text(render(findings), encoding="utf-8")


def _suggest(history: History, rules: Rules, path: Path, *, quietly: bool) -> Outlook:
    with working("Fitting a policy"):
        outlook = suggest(history.rows, rules.policy)
    for note in write_rules(path, outlook.rules, decimals_of(history.rows)):
        warn(note)
    if quietly:
        for line in () if outlook.own_history.meets_target else wording.about_trials(outlook):
            warn(line)
        return outlook
    say()
    say(f"Suggested policy, written to {path}", "bold")
    say()
    print_table(wording.ASSET_TITLES, map(wording.asset_cells, outlook.assets))
    say()
    print_table(wording.TRIAL_TITLES, wording.trial_cells(outlook))
    say()
    for line in (
        wording.about_assets(outlook),
        *wording.about_trials(outlook),
        *wording.about_rings(outlook),
    ):
        say(line)
    return outlook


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


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A long history is millions of objects that all stay alive, so collecting often only wastes time."""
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
    judgements: Sequence[Judgement], rules: Rules, busiest: Mapping[str, summary.Busiest], *, is_live: bool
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
    if rules.protocol_version != OLDEST_VERSION:
        say(
            f"Protocol version {rules.protocol_version}. Loop allowance: {rules.loop_allowances_text}. "
            f"Agents with their own bound: {len(rules.agents_with_own_bound):,}."
        )
    elif rules.bounds and not is_live:
        say(f"Protocol version 1. For the halts of a new network, pass --protocol-version {NEWEST_VERSION}.")
    say()
    width = len(f"{len(judgements):,}")
    lines = [
        (verdict, f"{count:>{width},}", f"{count / len(judgements):6.1%}", summary.MEANINGS.get(verdict, ""))
        for verdict, count in counts.verdicts.items()
    ]
    print_table(None, lines)
    if counts.loops_allowed or counts.flagged or counts.agents_halted or busiest:
        say()
    if counts.loops_allowed:
        say(f"Closed a loop, within the allowance: {count_of(counts.loops_allowed, 'refund')}.")
    if counts.flagged:
        say(f"Flagged {MALICIOUS_LOOP_ATTEMPT}: {count_of(counts.flagged, 'refund')}.")
    if counts.agents_halted:
        say(f"Halted at some time: {count_of(counts.agents_halted, 'agent')}.")
    for asset, each in busiest.items():
        say(
            f"Suggested bound: {show_amount(each.suggested_bound, asset)}, about {summary.HEADROOM} times "
            f"the {show_amount(each.volume)} that touched the busiest agent, {each.agent}, in {window}."
        )
