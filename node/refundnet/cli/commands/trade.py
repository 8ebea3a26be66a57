"""`refundnet trade`: both parties sign a trade, so that it can be refunded later."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from refundnet import Client, NotFound, Offer, Trade
from refundnet.cli.arguments import (
    AgentArgument,
    AssetOption,
    FromOption,
    NoteOption,
    OptionalKeyOption,
    ToOption,
    WhoseArgument,
    ZoneOption,
    only_asset,
)
from refundnet.cli.connection import (
    TIMEOUT_S,
    KeyOption,
    NodeOption,
    TimeoutOption,
    TradeArgument,
    agent_id,
    connect,
    read_trade,
)
from refundnet.cli.output import CommandError, JsonFlag, print_fields, print_json, print_table, say
from refundnet.cli.receipts import finish, local_names
from refundnet.views.escrow import escrow_terms_in_words
from refundnet.views.explanations import facts
from refundnet.views.ids import is_id
from refundnet.views.offers import ProposedOffer
from refundnet.views.trades import TradeRecord

app = typer.Typer(
    help="""Offer, accept and read trades.

One party writes an offer, and proposes it or sends its file. The other accepts it.

Example: refundnet trade offer --as alice --payer bob --amount 100 --reference order-7 --out offer.json"""
)

OutOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write it to this file.")]


class _Kind(StrEnum):
    EXTERNAL = "external"
    SWAP = "swap"


@app.command()
def offer(
    key: KeyOption,
    amount: Annotated[str, typer.Option("--amount", metavar="AMOUNT", help="In whole units, such as 4.02.")],
    reference: Annotated[str, typer.Option(help="Your name for the payment. A pair can use one once.")],
    payer: Annotated[str | None, typer.Option(metavar="AGENT", help="Who paid you.")] = None,
    payee: Annotated[str | None, typer.Option(metavar="AGENT", help="Whom you paid.")] = None,
    asset: AssetOption = None,
    kind: Annotated[_Kind, typer.Option(help="For an escrow, see `refundnet escrow`.")] = _Kind.EXTERNAL,
    max_refunds: Annotated[int, typer.Option(help="How many refunds it allows.")] = 1,
    note: Annotated[str, typer.Option(help="Terms in words. They are public.")] = "",
    paying_address: Annotated[str, typer.Option(help="Where it was paid from, on its own rail.")] = "",
    record_within: Annotated[
        str, typer.Option(metavar="DURATION", help="How long it can be recorded.")
    ] = "365d",
    propose: Annotated[bool, typer.Option("--propose", help="Put it among the other party's tasks.")] = False,
    out: OutOption = None,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Sign a trade for the other party to accept. With no --out or --propose, it is printed.

    Example: refundnet trade offer --as alice --payer bob --amount 100 --reference order-7 --out offer.json
    """
    with connect(node, key) as client:
        made = client.offer(
            payer=payer and agent_id(payer),
            payee=payee and agent_id(payee),
            amount=amount,
            asset=asset or only_asset(client),
            reference=reference,
            kind=kind,
            max_refunds=max_refunds,
            note=note,
            paying_address=paying_address,
            record_within=record_within,
        )
        if out:
            made.save(out)
        if propose:
            finish(client.propose(made), as_json)
    if as_json or not out:
        print_json(made.to_dict())
    else:
        _print_terms(made)
        say(f"Send {out} to the other party, who runs `refundnet trade accept`.")


@app.command("propose")
def propose_file(
    file: Annotated[Path, typer.Argument(metavar="OFFER", help="The file of an offer that you signed.")],
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Put an offer among the other party's tasks, for up to 7 days. Every member can read it.

    Example: refundnet trade propose offer.json --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.propose(Offer.load(file), idempotency_key=idempotency_key), as_json)


@app.command()
def decline(
    id: Annotated[str, typer.Argument(metavar="OFFER", help="The offer's id, from `refundnet tasks`.")],
    key: KeyOption,
    note: NoteOption = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Take an offer off your tasks, and tell its sender.

    Example: refundnet trade decline OFFER --as bob --note "Out of stock."
    """
    with connect(node, key, timeout) as client:
        finish(client.decline(id.strip(), note), as_json)


@app.command()
def welcome(
    agent: AgentArgument,
    key: KeyOption,
    shut_out: Annotated[bool, typer.Option("--shut-out", help="Refuse its later offers instead.")] = False,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Give an agent's offers to you places that no stranger can take.

    Example: refundnet trade welcome alice --as bob
    """
    with connect(node, key, timeout) as client:
        finish(client.welcome(agent_id(agent), not shut_out), as_json)


@app.command()
def accept(
    file: Annotated[Path, typer.Argument(metavar="OFFER", help="The offer's file, or a proposed one's id.")],
    key: KeyOption,
    record: Annotated[bool, typer.Option(help="Put it on the ledger now.")] = True,
    out: OutOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Sign an offer and record the trade. Read it first with `trade show`. Repeating this is safe.

    Example: refundnet trade accept offer.json --as bob --out trade.json
    """
    if is_id(str(file).strip()) and not file.exists():
        with connect(node, timeout=timeout) as client:
            offered = client.proposed(str(file).strip()).offer
    else:
        offered = Offer.load(file)
    if not (record or out or as_json):
        raise CommandError("a trade that is not recorded lives only in its file; add --out FILE")
    if out and out.exists() and not _holds(out, offered):
        raise CommandError(f"{out}: it exists already; move it away or choose another name")
    with connect(node, key, timeout) as client:
        trade = client.accept(offered, record=record)
    if out:
        trade.save(out, replace=True)
    _print_signed(trade, as_json)


@app.command()
def record(
    file: Annotated[Path, typer.Argument(metavar="TRADE", help="The file of a trade that both have signed.")],
    key: KeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Put a signed trade on the ledger. A refund of its file does this by itself.

    Example: refundnet trade record trade.json --as alice
    """
    with connect(node, key, timeout) as client:
        _print_signed(client.record(Trade.load(file)), as_json)


@app.command()
def show(trade: TradeArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show a recorded trade with what has gone back on it, a proposed offer, or what a file says.

    Example: refundnet trade show trade.json
    """
    given = read_trade(trade)
    if isinstance(given, Offer) or (isinstance(given, Trade) and given.height is None):
        _print_signed(given, as_json)
        return
    with connect(node) as client:
        found = _recorded_or_proposed(client, given)
    if as_json:
        print_json(found)
        return
    if isinstance(found, ProposedOffer):
        _print_terms(found.offer, ("offer", found.state.lower()), ("declined because", found.note))
        return
    _print_terms(
        found,
        ("returned", found.returned),
        ("held", found.held and found.held.amount),
        ("remaining", found.remaining),
        ("refunds left", found.refunds_left),
        ("open cases", found.open_cases),
    )


@app.command("list")
def list_trades(
    agent: WhoseArgument,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="Only with this reference.")] = None,
    start: FromOption = None,
    end: ToOption = None,
    tz: ZoneOption = "UTC",
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List an agent's recorded trades, oldest first.

    Example: refundnet trade list alice
    """
    with connect(node) as client:
        trades = list(client.trades(agent_id(agent), reference=reference, start=start, end=end, tz=tz))
    if as_json:
        print_json(trades)
    elif trades:
        named = local_names(trades)
        print_table(
            ("trade", "payer", "payee", "amount", "remaining", "reference"),
            (
                (
                    t.id,
                    t.payer and named(t.payer),
                    named(t.payee),
                    f"{t.amount} {t.asset}",
                    t.remaining,
                    t.reference,
                )
                for t in trades
            ),
        )
    else:
        say(f"{agent} has no {'such' if reference or start or end else 'recorded'} trades.")


def _recorded_or_proposed(client: Client, given: Trade | str) -> TradeRecord | ProposedOffer:
    try:
        return client.trade(given)
    except NotFound:
        with suppress(NotFound):
            return client.proposed(given if isinstance(given, str) else given.id)
        raise


def _holds(file: Path, offered: Offer) -> bool:
    try:
        earlier = Trade.load(file)
    except ValueError:
        return False
    return offered.payee_signature == earlier.payee_signature or offered.id == earlier.id


def _print_signed(document: Offer | Trade, as_json: bool) -> None:
    if as_json:
        print_json(document.to_dict())
    elif isinstance(document, Offer):
        _print_terms(document, ("recorded", "no: this is an offer"))
    else:
        _print_terms(
            document, ("recorded", "no" if document.height is None else f"at height {document.height}")
        )


def _print_terms(trade: Offer | Trade | TradeRecord, *more: tuple[str, object]) -> None:
    named = local_names()
    shown = facts(
        ("trade", trade.id),
        ("kind", trade.kind),
        ("payer", trade.payer and named(trade.payer)),
        ("payee", named(trade.payee)),
        ("amount", f"{trade.amount} {trade.asset}"),
        ("reference", trade.reference),
        *((name.replace("_", " "), value) for name, value in trade.terms.items() if name != "escrow"),
        *escrow_terms_in_words(trade.terms.get("escrow")),
        *more,
    )
    print_fields((fact.label, fact.value) for fact in shown)
