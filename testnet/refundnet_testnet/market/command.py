"""`refundnet testnet market`."""

import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refundnet.cli.output import CommandError, JsonFlag, Status, print_json, print_table, say, warn, working
from refundnet_testnet.market import cast
from refundnet_testnet.rails.extras import need_chain

if TYPE_CHECKING:
    from refundnet_testnet.market.run import Report
    from refundnet_testnet.market.story import Line

_FAULTS_SHOWN = 10
_INTRODUCTION = f"""\
Thirty agents under four sponsors trade a test USDC, on four validators and a local chain.
Nobody is watching them. The bound is {cast.BOUND}, and the loop allowance {cast.LOOP_ALLOWANCE}.

  Books, Maps, Seeds, Tools  sell through worker keys, and refund only breakages
  Lamps                      runs twice, and has more to refund than the bound allows
  Baker, Miller              buy from each other, so their refunds make a loop
  Kettles                    recalls all that it sold, and asks nobody
  Ghost                      takes escrows, and delivers nothing
  Ring-1 to Ring-3           pass a refund round
  Buyer-1 to Buyer-18        pay, complain, dispute and collect

The sponsors, five arbiters and the issuer are unattended too. Whatever is killed is started again.
"""


def market(
    seed: Annotated[int, typer.Option(min=0, help="It picks the orders, the sponsors and the kills.")] = 1,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the network up afterwards, for its dashboard, until Ctrl-C.")
    ] = False,
    directory: Annotated[
        Path | None, typer.Option("--dir", help="Leave the keys, data and logs in this new folder.")
    ] = None,
    timeout: Annotated[
        int,
        typer.Option(min=1, max=86_400, help="Seconds after which it is audited, even if it is not at rest."),
    ] = 600,
    as_json: JsonFlag = False,
) -> None:
    """Run a market of thirty unattended agents, kill agents and nodes as it runs, and audit its books.

    It exits with 1 if a check fails. It needs the extra `chain`.

    Example: refundnet testnet market --seed 7 --keep
    """
    need_chain()
    if directory and directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise CommandError(f"{directory} is in use; give --dir a new or empty folder")
    with ExitStack() as closing:
        with working("Starting a chain and four validators, and admitting the agents"):
            from refundnet_testnet.market.run import opened

            day = closing.enter_context(opened(seed, directory))
        dashboard = f"The dashboard is at {day.desks[0].directory.nodes[0]}/"
        if not as_json:
            for line in (*_INTRODUCTION.splitlines(), dashboard, ""):
                say(line)
        report = day.run(timeout, (lambda line: None) if as_json else _tell)
        if as_json:
            print_json(report)
        else:
            _show(report)
        if keep:
            with suppress(KeyboardInterrupt):
                (warn if as_json else say)(f"{dashboard} until you press Ctrl-C.")
                threading.Event().wait()
    if not report.passed:
        raise typer.Exit(Status.REFUSED)


def _tell(line: "Line") -> None:
    say(f"{line.at_ms / 1000:5.1f} s  {line.topic:<7}  {line.text}", "dim" if line.topic == "kill" else None)


def _show(report: "Report") -> None:
    say()
    rows = [
        (each.name, each.sponsor, each.statement_rows, each.balance, each.tokens)
        for each in sorted(report.accounts, key=lambda each: (each.sponsor is None, each.sponsor, each.name))
        if each.statement_rows
    ]
    print_table(("agent", "sponsor", "rows", "ledger money", "tokens"), rows)
    say()
    say(
        f"Seed {report.seed}: {report.entries} log entries, {len(report.agents_killed)} kills of agents and "
        f"{len(report.nodes_killed)} of nodes. Each trader began with {cast.OPENING_TOKENS} tokens."
    )
    for check in report.checks:
        say(f"{'FAILED' if check.faults else 'ok':<6}  {check.claim}", "red" if check.faults else "green")
        for fault in check.faults[:_FAULTS_SHOWN]:
            say(f"        {fault}")
        if (more := len(check.faults) - _FAULTS_SHOWN) > 0:
            say(f"        and {more} more, which --json lists")
