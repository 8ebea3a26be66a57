"""The commands of `refundnet gate` that state a fact."""

from typing import Annotated, Any, NoReturn

import typer

from refundnet.cli.arguments import AssetOption, NoteOption, OptionalKeyOption, only_asset
from refundnet.cli.connection import TIMEOUT_S, KeyOption, NodeOption, TimeoutOption, agent_id, connect
from refundnet.cli.output import JsonFlag, print_fields, print_json, say
from refundnet.cli.receipts import exit_status, finish, local_names
from refundnet.views.facts import judge_detail
from refundnet.views.gate import GateAnswer, describe
from refundnet.views.receipts import Receipt

PaymentArgument = Annotated[str, typer.Argument(metavar="PAYMENT", help="A purchase's or a payout's id.")]
_Attempt = Annotated[int, typer.Argument(metavar="ATTEMPT", help="Its number; 0 for one outside the gate.")]
_Spenders = Annotated[
    list[str] | None,
    typer.Option("--spender", metavar="AGENT", help="Who may pay, by default you. Repeatable."),
]
_Sources = Annotated[
    list[str] | None,
    typer.Option("--source", metavar="AGENT", help="Whose reports prevail, best first. Repeatable."),
]
_Required = Annotated[
    list[str] | None,
    typer.Option("--required", metavar="AGENT", help="A source without which no failure counts. Repeatable."),
]
_Provisional = Annotated[
    list[str] | None,
    typer.Option("--provisional", metavar="AGENT", help="A source whose word is never final. Repeatable."),
]
_ValidFor = Annotated[
    str | None, typer.Option("--valid-for", metavar="DURATION", help="Such as 15m; by default until revoked.")
]
_Correction = Annotated[bool, typer.Option("--correction", help="Withdraw what you reported before.")]


def declare(
    reference: Annotated[str, typer.Argument(metavar="REFERENCE", help="Your name for the purchase.")],
    amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="The most that it may cost.")],
    key: KeyOption,
    asset: AssetOption = None,
    spenders: _Spenders = None,
    valid_for: _ValidFor = None,
    sources: _Sources = None,
    required: _Required = None,
    provisional: _Provisional = None,
    seller: Annotated[str | None, typer.Option(metavar="AGENT", help="Who is paid, if it has a key.")] = None,
    pay_to: Annotated[str, typer.Option(metavar="ADDRESS", help="Where on the rail it is paid.")] = "",
    needs_delivery: Annotated[bool, typer.Option(help="Whether something must be delivered for it.")] = True,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Declare a purchase, and print its id. Safe to repeat.

    Example: refundnet gate declare order-7 25 --as alice --valid-for 1h
    """
    with connect(node, key, timeout) as client:
        purchase = client.declare_purchase(
            reference=reference,
            amount=amount,
            asset=asset or only_asset(client),
            spenders=_agents(spenders),
            valid_for=valid_for,
            sources=_agents(sources),
            needs_delivery=needs_delivery,
            seller=seller and agent_id(seller),
            pay_to=pay_to,
            required_sources=_agents(required) or (),
            provisional_sources=_agents(provisional) or (),
        )
    if as_json:
        print_json(purchase)
    else:
        say(purchase.id)


def observe(
    payment: PaymentArgument,
    attempt: _Attempt,
    status: Annotated[str, typer.Argument(metavar="STATUS", help="paid, failed, pending or unknown.")],
    key: KeyOption,
    rail_reference: Annotated[
        str, typer.Option(metavar="TEXT", help="The rail's name for the transfer.")
    ] = "",
    note: NoteOption = "",
    correction: _Correction = False,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Report what the rail says of an attempt. Say failed only if its key can never pay.

    Example: refundnet gate observe $PAYMENT 1 paid --rail-reference tr_123 --as alice
    """
    said: dict[str, Any] = {"rail_reference": rail_reference, "note": note, "correction": correction}
    with connect(node, key, timeout) as client:
        finish_fact(
            client.observe(payment, attempt, status, **said, idempotency_key=idempotency_key), as_json
        )


def retry(
    payment: PaymentArgument,
    attempt: _Attempt,
    key: KeyOption,
    grant: Annotated[bool, typer.Option("--grant/--refuse", help="Whether one new attempt may open.")],
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the owner, grant or refuse a retry after an attempt that has failed for good.

    Example: refundnet gate retry $PAYMENT 1 --grant --as alice
    """
    with connect(node, key, timeout) as client:
        finish_fact(
            client.decide_retry(payment, attempt, granted=grant, idempotency_key=idempotency_key), as_json
        )


def fulfillment(
    payment: PaymentArgument,
    status: Annotated[
        str,
        typer.Argument(metavar="STATUS", help="delivered, not_delivered, unknown, refunded or compensated."),
    ],
    key: KeyOption,
    note: NoteOption = "",
    correction: _Correction = False,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Report whether a purchase was delivered, or that its money came back.

    Example: refundnet gate fulfillment $PAYMENT delivered --as alice
    """
    said: dict[str, Any] = {"note": note, "correction": correction, "idempotency_key": idempotency_key}
    with connect(node, key, timeout) as client:
        finish_fact(client.report_fulfillment(payment, status, **said), as_json)


def authorize(
    payment: PaymentArgument,
    key: KeyOption,
    spenders: _Spenders = None,
    valid_for: _ValidFor = None,
    sources: _Sources = None,
    required: _Required = None,
    provisional: _Provisional = None,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the owner, say anew who may pay and for how long.

    Example: refundnet gate authorize $PAYMENT --spender worker --valid-for 1h --as alice
    """
    terms: dict[str, Any] = {
        "valid_for": valid_for,
        "sources": _agents(sources),
        "required_sources": _agents(required) or (),
        "provisional_sources": _agents(provisional) or (),
        "idempotency_key": idempotency_key,
    }
    with connect(node, key, timeout) as client:
        finish_fact(client.authorize(payment, _agents(spenders) or [client.id], **terms), as_json)


def revoke(
    payment: PaymentArgument,
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As the owner, let no more attempts open.

    Example: refundnet gate revoke $PAYMENT --as alice
    """
    with connect(node, key, timeout) as client:
        finish_fact(client.revoke(payment, idempotency_key=idempotency_key), as_json)


def record(
    payment: PaymentArgument,
    key: KeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Put the gate's present decision in the log, so that an evidence pack can prove it.

    Example: refundnet gate record $PAYMENT --as alice
    """
    with connect(node, key, timeout) as client:
        finish_fact(client.record_decision(payment), as_json)


def finish_fact(receipt: Receipt, as_json: bool) -> NoReturn:
    """Like `finish`, but with the gate's decision in place of the facts that it rests on."""
    if as_json or "facts" not in receipt.detail:
        finish(receipt, as_json)
    say(f"{receipt.verdict}: {receipt.directive}", "bold green")
    print_answer(judge_detail(receipt.detail), receipt)
    raise typer.Exit(exit_status(receipt))


def print_answer(answer: GateAnswer, receipt: Receipt | None = None) -> None:
    say(f"{answer.decision}: {answer.directive}", "bold")
    named, lines = local_names(), describe(answer)
    lines += [("case", receipt.case), ("receipt", receipt.id)] if receipt else []
    print_fields((label, named(value)) for label, value in lines if value is not None)


def _agents(spellings: list[str] | None) -> list[str] | None:
    return [agent_id(each) for each in spellings] if spellings else None
