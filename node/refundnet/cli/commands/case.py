"""`refundnet case`: what a party does. The arbiter's side is in `case_review.py`."""

import hashlib
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.arguments import NoteOption, OptionalKeyOption, file_hash, key_or_new
from refundnet.cli.commands import case_evidence, case_review
from refundnet.cli.commands.case_review import CaseArgument
from refundnet.cli.connection import (
    TIMEOUT_S,
    KeyOption,
    NodeOption,
    TimeoutOption,
    TradeArgument,
    connect,
    read_trade,
)
from refundnet.cli.output import JsonFlag
from refundnet.cli.receipts import finish

app = typer.Typer(
    help="""Open, read and decide cases.

Parties dispute, send evidence, settle and appeal. Arbiters list, show, fetch, preview and vote.

Example: refundnet case list arbiter"""
)
app.command("list")(case_review.list_cases)
for _command in (case_review.show, case_review.check, case_review.preview, case_review.vote):
    app.command()(_command)
app.command()(case_review.arbiters)
for _sealing in (case_evidence.publish_key, case_evidence.send, case_evidence.fetch, case_evidence.share):
    app.command()(_sealing)


@app.command()
def dispute(
    trade: TradeArgument,
    key: KeyOption,
    note: NoteOption = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Open a case on a trade, as a party or a depositor. Its escrow cannot end until the case has.

    Example: refundnet case dispute trade.json --note "Never delivered" --as bob
    """
    with connect(node, key, timeout) as client:
        chosen = key_or_new(idempotency_key)
        finish(client.dispute(read_trade(trade), note=note, idempotency_key=chosen), as_json)


@app.command()
def appeal(
    receipt: Annotated[str, typer.Argument(metavar="RECEIPT", help="The id of the refusal's receipt.")],
    key: KeyOption,
    note: NoteOption = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Open a case against a cycle refusal or a flag.

    Example: refundnet case appeal "$RECEIPT" --note "Two unrelated orders" --as bob
    """
    with connect(node, key, timeout) as client:
        finish(
            client.appeal(receipt.strip(), note=note, idempotency_key=key_or_new(idempotency_key)), as_json
        )


@app.command()
def evidence(
    case: CaseArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Only its SHA-256 leaves this machine.")],
    key: KeyOption,
    note: NoteOption = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Put a file's hash and a note in a case. `case send` also takes the file to the panel.

    Example: refundnet case evidence "$CASE" recall.pdf --note "The maker's recall" --as alice
    """
    hashed = file_hash(file)
    if idempotency_key is None:
        # So that running it again does not use up another of the party's items.
        item = f"{case.lower()} {hashed} {note}".encode(errors="backslashreplace")
        idempotency_key = f"evidence:{hashlib.sha256(item).hexdigest()}"
    with connect(node, key, timeout) as client:
        finish(client.add_evidence(case, hashed, note=note, idempotency_key=idempotency_key), as_json)


@app.command()
def settle(
    case: CaseArgument,
    amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="The refund, which may be 0.")],
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Offer to end a dispute with no arbiter. It ends when the other side signs the same amount.

    Example: refundnet case settle "$CASE" 30 --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.settle(case, amount, idempotency_key=key_or_new(idempotency_key)), as_json)


@app.command()
def appeal_ruling(
    case: CaseArgument,
    key: KeyOption,
    note: NoteOption = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Put a dispute that you lost before a larger panel, and seal its files for that panel.

    Example: refundnet case appeal-ruling "$CASE" --note "It was signed for" --as alice
    """
    with connect(node, key, timeout) as client:
        receipt = client.appeal_ruling(case, note=note, idempotency_key=key_or_new(idempotency_key))
        if receipt.accepted:
            case_evidence.share_after_appeal(client, case)
        finish(receipt, as_json)


@app.command()
def waive(
    case: CaseArgument,
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Give up your appeal against a ruling. It takes effect once every loser has.

    Example: refundnet case waive "$CASE" --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.waive_appeal(case, idempotency_key=key_or_new(idempotency_key)), as_json)
