"""`refundnet refund`."""

from typing import Annotated, Any

import typer

from refundnet.cli.arguments import AmountArgument
from refundnet.cli.connection import (
    TIMEOUT_S,
    KeyOption,
    NodeOption,
    TimeoutOption,
    TradeArgument,
    connect,
    read_trade,
)
from refundnet.cli.output import CommandError, JsonFlag, warn, working
from refundnet.cli.receipts import finish


def refund(
    trade: TradeArgument,
    amount: AmountArgument,
    key: KeyOption,
    idempotency_key: Annotated[
        str | None,
        typer.Option(
            "--idempotency-key",
            "-k",
            metavar="TEXT",
            help="Your name for this refund. With it, a retry is safe.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only ask what the verdict would be.")] = False,
    no_hold: Annotated[
        bool,
        typer.Option(
            "--no-hold", help="Past a bound, be refused, and told what bound would fit. Nobody is halted."
        ),
    ] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. Every member can read it.")] = "",
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Your own data, also public. Repeat it.")
    ] = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Refund a trade, and wait for the verdict. Exit status: 0 approved, 1 refused, 3 pending or held.

    Example: refundnet refund trade.json 60 --as alice --idempotency-key item-1
    """
    options: dict[str, Any] = {
        "hold": not no_hold,
        "reason": reason,
        "metadata": _read_metadata(metadata or []),
    }
    with connect(node, key, timeout) as client:
        if dry_run:
            receipt = client.dry_run(read_trade(trade), amount, idempotency_key=idempotency_key, **options)
            warn("This is a dry run: nothing was signed or sent.")
        elif idempotency_key is None:
            raise CommandError("name this refund with --idempotency-key, so that a retry cannot refund twice")
        else:
            with working("Waiting for the verdict"):
                receipt = client.refund(read_trade(trade), amount, idempotency_key=idempotency_key, **options)
    finish(receipt, as_json)


def _read_metadata(pairs: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise CommandError(f"--metadata takes NAME=VALUE, such as ticket=4711, not {pair[:60]!r}")
        if name in found:
            raise CommandError(f"--metadata has {name[:60]!r} twice; give each name once")
        found[name] = value
    return found
