"""`refundnet statement`."""

from collections import defaultdict
from datetime import tzinfo
from decimal import MAX_PREC, Context, Decimal
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.arguments import FromOption, ToOption, WhoseArgument, ZoneOption
from refundnet.cli.connection import NodeOption, agent_id, connect
from refundnet.cli.output import CommandError, JsonFlag, print_json, print_table, say, warn, working
from refundnet.cli.receipts import local_names
from refundnet.files.documents import blaming
from refundnet.files.durable import write_whole
from refundnet.periods import local_time, read_zone
from refundnet.text import count_of
from refundnet.views.books import AssetFigures, Statement, StatementRow
from refundnet.views.statement_sheet import FIGURES, statement_csv

_EXACT = Context(prec=MAX_PREC, traps=[])


def statement(
    agent: WhoseArgument,
    start: FromOption = None,
    end: ToOption = None,
    tz: ZoneOption = "UTC",
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the rows for a spreadsheet.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace that file if it exists.")] = False,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show an agent's opening and closing figures in each asset, and every movement between them.

    Example: refundnet statement alice --from 2026-12-01 --to 2026-12-31 --csv december.csv
    """
    did, zone = agent_id(agent), read_zone(tz)
    if csv and csv.exists() and not force:
        raise CommandError(f"{csv} exists already; choose another name, or replace it with --force")
    with connect(node) as client, working("Reading the books"):
        found = client.statement(did, start=start, end=end, tz=tz)
    if csv:
        with blaming(csv):
            write_whole(csv, statement_csv(found, zone).encode(), replace=force)
    if as_json:
        print_json(found)
    else:
        _print(found, zone, with_rows=csv is None)
        if csv:
            say(f"Saved {count_of(len(found.rows), 'movement')} in {csv}.")
    if end is not None and not found.final:
        warn("The period is not over on the ledger yet, so these figures may still change.")
    if not found.exact:
        warn(
            "This node does not know the dates of some movements under protocol version 1, and they may "
            "belong to another period; ask a node that ran them."
        )


def _print(found: Statement, zone: tzinfo, *, with_rows: bool) -> None:
    start = "the beginning" if found.start_ms is None else _time(found.start_ms, zone)
    end = "now" if found.end_ms is None else _time(found.end_ms - 1, zone)
    say(f"Statement of {local_names()(found.agent)}, from {start} to {end} ({zone})", "bold")
    if not found.assets:
        say("Nothing was held, owed or moved.")
    for figures in found.assets:
        rows = [row for row in found.rows if row.asset == figures.asset]
        say()
        _print_figures(figures)
        if rows:
            say()
            _print_totals(rows)
        if rows and with_rows:
            say()
            _print_rows(rows, zone)


def _print_figures(figures: AssetFigures) -> None:
    pairs = {name: (getattr(figures.opening, name), getattr(figures.closing, name)) for name in FIGURES}
    print_table(
        (figures.asset, "opening", "closing"),
        ((name.replace("_", ", "), opening, closing) for name, (opening, closing) in pairs.items()),
    )


def _print_totals(rows: list[StatementRow]) -> None:
    totals: defaultdict[str, Decimal] = defaultdict(Decimal)
    for row in rows:
        totals[row.kind] = _EXACT.add(totals[row.kind], _EXACT.create_decimal(row.amount))
    print_table(("kind", "total"), ((kind, f"{total:f}") for kind, total in totals.items()))


def _print_rows(rows: list[StatementRow], zone: tzinfo) -> None:
    named = local_names()
    print_table(
        ("time", "kind", "amount", "counterpart", "reference", "reason", "receipt"),
        (
            (
                "undated" if row.timestamp_ms is None else _time(row.timestamp_ms, zone),
                row.kind,
                row.amount,
                row.counterpart and named(row.counterpart),
                row.reference,
                row.reason or None,
                row.receipt,
            )
            for row in rows
        ),
    )


def _time(timestamp_ms: int, zone: tzinfo) -> str:
    return f"{local_time(timestamp_ms, zone):%Y-%m-%d %H:%M:%S}"
