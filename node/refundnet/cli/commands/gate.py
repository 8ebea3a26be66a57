"""`refundnet gate`: ask whether a payment may be made, and state the facts that it depends on."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from refundnet.cli.arguments import OptionalKeyOption, WhoseArgument
from refundnet.cli.commands import gate_facts as facts
from refundnet.cli.commands.gate_facts import PaymentArgument, print_answer
from refundnet.cli.connection import TIMEOUT_S, KeyOption, NodeOption, TimeoutOption, agent_id, connect
from refundnet.cli.output import JsonFlag, Status, print_fields, print_json, print_table, say
from refundnet.cli.receipts import exit_status, finish
from refundnet.files.documents import blaming, read_document
from refundnet.views.facts import judge_facts
from refundnet.views.ids import is_id
from refundnet_protocol.ledger.payments.gate import Decision

_STATUSES = {
    Decision.ALLOW: Status.DONE,
    Decision.STOP: Status.REFUSED,
    Decision.COMPENSATE: Status.REFUSED,
    Decision.HOLD: Status.NOT_KNOWN_YET,
    Decision.RECONCILE: Status.NOT_KNOWN_YET,
}


class _AskByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = not args or args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["ask", *args])


app = typer.Typer(
    cls=_AskByDefault,
    help="""Ask whether a payment may be made, and state the facts that it depends on.

    With an id or a file in place of a command, it runs `ask`.

    Example: refundnet gate facts.json
    """,
)


@app.command()
def ask(
    payment: Annotated[
        str, typer.Argument(metavar="PAYMENT|FILE", help="A payment's id, or a file of facts.")
    ],
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the gate's decision and why. A file needs no network.

    Exits 0 for ALLOW, 1 for STOP or COMPENSATE, 3 for HOLD or RECONCILE. Only `open` lets you pay.

    Example: refundnet gate ask facts.json --json
    """
    if is_id(payment.strip()):
        with connect(node) as client:
            answer = client.gate(payment.strip())
    elif not Path(payment).exists():
        raise ValueError(
            f"{payment[:200]!r} is not a command, a payment's id or a file; see `refundnet gate --help`"
        )
    else:
        with blaming(payment):
            answer = judge_facts(read_document(Path(payment)))
    if as_json:
        print_json(answer)
    else:
        print_answer(answer)
    raise typer.Exit(_STATUSES[answer.decision])


@app.command("open")
def open_attempt(
    payment: PaymentArgument,
    key: KeyOption,
    amount: Annotated[str | None, typer.Option(help="If it costs less than was declared.")] = None,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Open an attempt. Pay only if this exits 0, once, under the key that it prints.

    Example: refundnet gate open $PAYMENT --as alice
    """
    with connect(node, key, timeout) as client:
        result = client.open_attempt(payment, amount, idempotency_key=idempotency_key)
    if as_json:
        print_json(result)
    elif attempt := result.attempt:
        say("ALLOW: Pay once under this key; then report what the rail said.", "bold green")
        fields = {"attempt": attempt.number, "rail key": attempt.rail_key, "pay to": attempt.pay_to or None}
        print_fields(
            [*fields.items(), ("amount", f"{attempt.amount} {attempt.asset}"), ("receipt", result.receipt.id)]
        )
    elif result.gate and result.gate.decision == result.decision:
        print_answer(result.gate, result.receipt)
    else:
        finish(result.receipt, as_json)
    reached_gate = result.gate and result.gate.decision == result.decision
    raise typer.Exit(_STATUSES[result.decision] if reached_gate else exit_status(result.receipt))


@app.command("list")
def list_payments(
    agent: WhoseArgument,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List an agent's purchases and payouts, each with the gate's decision.

    Example: refundnet gate list alice
    """
    with connect(node) as client:
        payments = list(client.payments(agent_id(agent)))
    if as_json:
        print_json(payments)
    else:
        rows = (
            (p.id, p.kind, f"{p.amount} {p.asset}", p.gate.decision, p.state, p.reference) for p in payments
        )
        print_table(("payment", "kind", "amount", "decision", "state", "reference"), rows)


for _command in (
    facts.declare,
    facts.observe,
    facts.retry,
    facts.fulfillment,
    facts.authorize,
    facts.revoke,
    facts.record,
):
    app.command()(_command)
