"""`refundnet request`: asking for a refund, and the turns of a thread."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from refundnet.cli.arguments import AmountArgument, NoteOption, file_hash
from refundnet.cli.commands import request_reading
from refundnet.cli.commands.request_reading import ThreadArgument, block_fields
from refundnet.cli.connection import (
    TIMEOUT_S,
    IdempotencyKeyOption,
    KeyOption,
    NodeOption,
    TimeoutOption,
    TradeArgument,
    connect,
    read_trade,
)
from refundnet.cli.output import JsonFlag
from refundnet.cli.receipts import finish
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.requests.records import TurnKind

app = typer.Typer(
    help="""Ask for a refund, and answer those who ask.

A request opens a thread on a trade, in which the two sides take turns. `refundnet refund` on that trade
closes it. Guards stop a thread that goes round in circles, and hand it to a panel.

Example: refundnet request inbox shop"""
)

# The turns that carry only words: each one's help, and the words of its example.
_SPOKEN = {
    TurnKind.ASK: ("Ask the other side a question.", "Which item was broken?"),
    TurnKind.CLARIFY: ("Answer a question, or explain what you meant.", "The blue vase."),
    TurnKind.DECLINE: (
        "Turn down the request, or the other side's offer. The thread stays open.",
        "Too late.",
    ),
    TurnKind.WITHDRAW: ("Take your request back, which ends its thread.", "It has arrived."),
}


@app.command("open")
def open_thread(
    trade: TradeArgument,
    amount: AmountArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    note: NoteOption = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Ask for a refund on a trade that you paid for, and print the new thread's id.

    Example: refundnet request open order.json 40 --note "It came broken." --as buyer -k ask-1
    """
    with connect(node, key, timeout) as client:
        receipt = client.request_refund(read_trade(trade), amount, note=note, idempotency_key=idempotency_key)
    _finish(receipt, as_json)


@app.command()
def delegate(
    thread: ThreadArgument,
    trade: TradeArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    amount: Annotated[
        str | None, typer.Argument(metavar="[AMOUNT]", help="By default, what the thread asks of you.")
    ] = None,
    note: NoteOption = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Pass a request on, along a trade that you paid for.

    Example: refundnet request delegate "$THREAD" supply.json --as shop -k pass-1
    """
    with connect(node, key, timeout) as client:
        receipt = client.delegate(
            thread, read_trade(trade), amount, note=note, idempotency_key=idempotency_key
        )
    _finish(receipt, as_json)


@app.command()
def offer(
    thread: ThreadArgument,
    amount: AmountArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    note: NoteOption = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Name the amount that you would refund, or would settle for. It moves no money.

    Example: refundnet request offer "$THREAD" 25 --as shop -k offer-1
    """
    with connect(node, key, timeout) as client:
        receipt = client.take_turn(
            thread, TurnKind.OFFER, note, amount=amount, idempotency_key=idempotency_key
        )
    _finish(receipt, as_json)


@app.command()
def evidence(
    thread: ThreadArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="It is not sent.")],
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    note: NoteOption = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Put a file's SHA-256 in the thread. Give the file itself to the other side.

    Example: refundnet request evidence "$THREAD" photo.jpg --as buyer -k photo-1
    """
    digest = file_hash(file)
    with connect(node, key, timeout) as client:
        receipt = client.take_turn(
            thread, TurnKind.EVIDENCE, note, file_hash=digest, idempotency_key=idempotency_key
        )
    _finish(receipt, as_json)


def _add_spoken_turn(kind: TurnKind, summary: str, example: str) -> None:
    def speak(
        thread: ThreadArgument,
        key: KeyOption,
        idempotency_key: IdempotencyKeyOption,
        note: NoteOption = "",
        node: NodeOption = None,
        timeout: TimeoutOption = TIMEOUT_S,
        as_json: JsonFlag = False,
    ) -> None:
        with connect(node, key, timeout) as client:
            receipt = client.take_turn(thread, kind, note, idempotency_key=idempotency_key)
        _finish(receipt, as_json)

    line = f'refundnet request {kind} "$THREAD" --note "{example}" --as alice -k {kind}-1'
    speak.__doc__ = f"{summary}\n\nExample: {line}"
    app.command(kind.value)(speak)


def _finish(receipt: Receipt, as_json: bool) -> NoReturn:
    if "guard" in receipt.detail and not as_json:
        receipt = replace(receipt, detail=block_fields(receipt.detail))
    finish(receipt, as_json)


for _kind, _help in _SPOKEN.items():
    _add_spoken_turn(_kind, *_help)
app.command()(request_reading.inbox)
app.command("list")(request_reading.list_threads)
app.command()(request_reading.show)
app.command()(request_reading.follow)
app.command()(request_reading.escalations)
