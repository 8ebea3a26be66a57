"""`refundnet payout`: refunds that are paid on another rail."""

from typing import Annotated

import typer

from refundnet import ApiError, Client
from refundnet.cli.arguments import NoteOption, WhoseArgument
from refundnet.cli.commands.gate_facts import finish_fact
from refundnet.cli.connection import (
    TIMEOUT_S,
    IdempotencyKeyOption,
    KeyOption,
    NodeOption,
    TimeoutOption,
    agent_id,
    connect,
)
from refundnet.cli.output import JsonFlag, print_json, print_table, say, warn
from refundnet.cli.receipts import local_names
from refundnet.views.books import Unclaimed

_Payout = Annotated[str, typer.Argument(metavar="PAYOUT", help="A payout's id.")]

app = typer.Typer(
    help="""Follow refunds that are paid on another rail. The debtor pays them with `refundnet gate open`.

    Example: refundnet payout list alice
    """
)


@app.command("list")
def list_debts(
    agent: WhoseArgument,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List what an agent owes and is owed. A refund is payable once it has been claimed.

    Example: refundnet payout list alice
    """
    did, named = agent_id(agent), local_names()
    with connect(node) as client:
        sides = {"owes": list(client.owes(did)), "owed": list(client.owed(did))}
        unclaimed = _unclaimed(client, did)
    rows = [
        (
            side,
            f"{debt.amount} {debt.asset}",
            named((debt.creditor if side == "owes" else debt.debtor) or debt.pay_to or "-"),
            debt.kind,
            debt.state,
            debt.decision,
            debt.payment,
        )
        for side, debts in sides.items()
        for debt in debts
    ]
    if as_json:
        print_json({**sides, **{f"{side}_unclaimed": found for side, found in unclaimed.items()}})
        return
    waiting = [
        (
            side,
            f"{each.amount} {each.asset}",
            named(each.creditor if side == "owes" else each.debtor),
            each.trade,
        )
        for side, found in unclaimed.items()
        for each in found
    ]
    if rows:
        print_table(("", "amount", "other side", "for", "state", "gate", "payment"), rows)
    if waiting:
        say("Approved, and not claimed yet:")
        print_table(("", "amount", "other side", "trade"), waiting)
    if not (rows or waiting):
        say(
            f"{named(did)} owes nothing, and is owed nothing{'' if unclaimed else ', that has been claimed'}."
        )


def _unclaimed(client: Client, agent: str) -> dict[str, list[Unclaimed]]:
    try:
        return {side: list(client.unclaimed(agent, side=side)) for side in ("owes", "owed")}
    except ApiError as error:
        if error.problem.code != "no_route":
            raise
        warn("This node's release does not list the refunds that are not claimed yet; upgrade it.")
        return {}


@app.command()
def address(
    payout: _Payout,
    pay_to: Annotated[str, typer.Argument(metavar="ADDRESS", help="Where on its rail to pay it.")],
    key: KeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the creditor, say where to pay it: before any attempt, or once all have failed.

    Example: refundnet payout address $PAYOUT $ADDRESS --as bob
    """
    with connect(node, key, timeout) as client:
        finish_fact(client.set_payout_address(payout, pay_to), as_json)


@app.command()
def acknowledge(
    payout: _Payout,
    key: KeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the creditor, say that the money came. This is final, and safe to repeat.

    Example: refundnet payout acknowledge $PAYOUT --as bob
    """
    with connect(node, key, timeout) as client:
        finish_fact(client.acknowledge(payout), as_json)


@app.command()
def dispute(
    payout: _Payout,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    note: NoteOption = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the creditor, say that the money has not come. This opens a case.

    The clock never closes the payout after that, so a debtor that has paid may then ask for a case too.

    Example: refundnet payout dispute $PAYOUT --as bob -k not-received
    """
    with connect(node, key, timeout) as client:
        finish_fact(client.dispute_payout(payout, note=note, idempotency_key=idempotency_key), as_json)
