"""`refundnet claim`: list what trades owe you, and pull it."""

from typing import Annotated

import typer

from refundnet import Client
from refundnet.cli.arguments import OptionalKeyOption, key_or_new
from refundnet.cli.connection import TIMEOUT_S, KeyOption, NodeOption, TimeoutOption, connect, read_trade
from refundnet.cli.output import CommandError, JsonFlag, Status, print_json, print_table, say
from refundnet.cli.receipts import exit_status, finish, print_receipt


def claim(
    key: KeyOption,
    trade: Annotated[str | None, typer.Argument(metavar="[TRADE]", help="A trade's id, or its file.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Claim on every trade that owes you.")] = False,
    pay_to: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where on its rail to pay it, if the trade names no address."),
    ] = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Pull what a trade owes you. With no trade, list all that you may claim.

    Ledger money goes to your balance. A refund of an external trade or a swap becomes payable on its own
    rail. There is no deadline, and nothing can be claimed twice.

    Example: refundnet claim trade.json --as bob
    """
    if everything and (trade is not None or idempotency_key is not None):
        raise CommandError("--all takes neither a trade nor an idempotency key; leave one of them out")
    if pay_to and trade is None:
        raise CommandError("--pay-to is for one trade, since each may be paid on another rail; name it")
    with connect(node, key, timeout) as client:
        if trade is not None:
            chosen = key_or_new(idempotency_key)
            finish(client.claim(read_trade(trade), pay_to=pay_to, idempotency_key=chosen), as_json)
        (_claim_all if everything else _list)(client, as_json)


def _list(client: Client, as_json: bool) -> None:
    owed = list(client.claimable())
    if as_json:
        print_json(owed)
    elif not owed:
        say("There is nothing to claim.")
    else:
        print_table(
            ("Trade", "Amount", "Asset", "Paid", "Reference"),
            (
                (
                    each.trade,
                    each.amount,
                    each.asset,
                    "here" if each.ledger_money else "on its rail",
                    each.reference,
                )
                for each in owed
            ),
        )


def _claim_all(client: Client, as_json: bool) -> None:
    receipts = []
    for owed in client.claimable():
        receipts.append(client.claim(owed.trade, idempotency_key=key_or_new(None)))
        if not as_json:
            print_receipt(receipts[-1])
        # A halt or a stalled network would stop every other claim too.
        if receipts[-1].verdict in (None, "SUBGRAPH_HALTED"):
            break
    if as_json:
        print_json(receipts)
    elif not receipts:
        say("There is nothing to claim.")
    raise typer.Exit(max(map(exit_status, receipts), default=Status.DONE))
