"""`refundnet escrow`: lock ledger money for a trade, and settle it."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.arguments import (
    AgentArgument,
    AmountArgument,
    AssetOption,
    OptionalKeyOption,
    key_or_new,
    only_asset,
)
from refundnet.cli.connection import (
    TIMEOUT_S,
    IdempotencyKeyOption,
    KeyOption,
    NodeOption,
    TimeoutOption,
    TradeArgument,
    agent_id,
    connect,
    read_trade,
)
from refundnet.cli.output import JsonFlag, print_fields, print_json, print_table, say
from refundnet.cli.receipts import finish, local_names, print_facts
from refundnet.views.codec import to_json
from refundnet.views.escrow import escrow_facts
from refundnet.views.explanations import facts
from refundnet_protocol.ledger.trades import EscrowMode

app = typer.Typer(
    help="""Lock ledger money for a trade, and settle it.

Settling moves nothing by itself: each party then pulls its share with `refundnet claim`.

Example: refundnet escrow confirm trade.json --as bob"""
)

_SHOWN_DEPOSITS = 50


@app.command()
def offer(
    key: KeyOption,
    amount: Annotated[str, typer.Option(help="The price; for an auction, the highest bid allowed.")],
    reference: Annotated[str, typer.Option(metavar="TEXT", help="Your own name for the trade.")],
    time_lock: Annotated[str, typer.Option(metavar="DURATION", help="When it ends by itself, such as 7d.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the offer.")],
    payer: Annotated[str | None, typer.Option(metavar="AGENT", help="Who pays you, and confirms.")] = None,
    payee: Annotated[str | None, typer.Option(metavar="AGENT", help="Whom you pay.")] = None,
    asset: AssetOption = None,
    mode: Annotated[EscrowMode, typer.Option(help="Who deposits.")] = EscrowMode.SINGLE,
    bond: Annotated[str, typer.Option(metavar="AMOUNT", help="What the payee locks too.")] = "0",
    payee_share_on_timeout: Annotated[
        str, typer.Option(metavar="PERCENT", help="The payee's part of the price if the time lock runs out.")
    ] = "0%",
    slash_on_cancel: Annotated[
        str, typer.Option(metavar="PERCENT", help="The depositors' part of the bond if the payee backs out.")
    ] = "0%",
    slash_on_timeout: Annotated[
        str, typer.Option(metavar="PERCENT", help="Their part of the bond if the time lock runs out.")
    ] = "0%",
    max_refunds: Annotated[int, typer.Option(metavar="N", help="How many refunds it allows.")] = 1,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Other terms, for arbiters to read.")] = "",
    record_within: Annotated[str, typer.Option(metavar="DURATION", help="How long the offer stands.")] = "7d",
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Sign an escrow's terms. The money is locked when the other party runs `refundnet trade accept`.

    An auction names no other party: accept it yourself.

    Example: refundnet escrow offer --as alice --payer bob --amount 80 --reference job-1 --time-lock 7d --out o.json
    """  # noqa: E501
    with connect(node, key) as client:
        signed = client.offer_escrow(
            amount=amount,
            asset=asset or only_asset(client),
            reference=reference,
            time_lock=time_lock,
            payer=None if payer is None else agent_id(payer),
            payee=None if payee is None else agent_id(payee),
            mode=mode,
            bond=bond,
            payee_share_on_timeout=payee_share_on_timeout,
            slash_on_cancel=slash_on_cancel,
            slash_on_timeout=slash_on_timeout,
            max_refunds=max_refunds,
            note=note,
            record_within=record_within,
        )
    signed.save(out)
    if as_json:
        print_json(signed.to_dict())
    else:
        say(f"The offer is in {out}. Nothing is locked until it is accepted, with `refundnet trade accept`.")
        print_fields([("trade", signed.id)])


@app.command()
def show(trade: TradeArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show an escrow's state, terms and deposits. Read it before you deposit.

    Example: refundnet escrow show trade.json
    """
    with connect(node) as client:
        escrow = client.escrow(read_trade(trade))
        deposits = list(islice(client.deposits(escrow.trade), None if as_json else _SHOWN_DEPOSITS))
    if as_json:
        print_json({**to_json(escrow), "deposits": deposits})
        return
    named = local_names()
    parties = facts(("trade", escrow.trade), ("payer", escrow.payer), ("payee", escrow.payee))
    price = facts(("amount", f"{escrow.amount} {escrow.asset}"), ("open cases", escrow.open_cases))
    print_facts((*parties, *price, *escrow_facts(escrow)))
    if deposits:
        say()
        rows = ((named(each.depositor), each.amount, each.claimable) for each in deposits)
        print_table(("Depositor", "Deposited", "Can claim"), rows)
    if escrow.depositor_count > len(deposits):
        say(f"And {escrow.depositor_count - len(deposits)} more; --json gives them all.")


@app.command()
def deposit(
    trade: TradeArgument,
    amount: AmountArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Join a group purchase, or bid in an auction. Your deposits add up, and stay until the escrow ends.

    Example: refundnet escrow deposit auction.json 25 --as bob -k bid-1
    """
    with connect(node, key, timeout) as client:
        finish(client.deposit(read_trade(trade), amount, idempotency_key=idempotency_key), as_json)


@app.command()
def confirm(
    trade: TradeArgument,
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the payer, finalize an escrow, so that its payee can claim the price.

    Example: refundnet escrow confirm trade.json --as bob
    """
    with connect(node, key, timeout) as client:
        finish(client.confirm(read_trade(trade), idempotency_key=key_or_new(idempotency_key)), as_json)


@app.command()
def vouch(
    trade: TradeArgument,
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a group's payer, say that its deposits are real, so that a time-out pays the payee's agreed share.

    Check the depositors with `escrow show` first: a payee can fill its own group under another key.

    Example: refundnet escrow vouch trade.json --as bob
    """
    with connect(node, key, timeout) as client:
        finish(client.vouch(read_trade(trade), idempotency_key=key_or_new(idempotency_key)), as_json)


@app.command()
def cancel(
    trade: TradeArgument,
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the payee, withdraw. With a single payer this is a refund of all that remains, and passes the gates.

    Example: refundnet escrow cancel trade.json --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.cancel(read_trade(trade), idempotency_key=key_or_new(idempotency_key)), as_json)


@app.command("name-winner")
def name_winner(
    trade: TradeArgument,
    winner: AgentArgument,
    price: Annotated[str, typer.Argument(metavar="PRICE", help="No more than the winner has deposited.")],
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the payee, finalize an auction. The winner pays the price, and the others take their bids back.

    Example: refundnet escrow name-winner auction.json bob 25 --as alice
    """
    with connect(node, key, timeout) as client:
        chosen = key_or_new(idempotency_key)
        finish(
            client.name_winner(read_trade(trade), agent_id(winner), price, idempotency_key=chosen), as_json
        )
