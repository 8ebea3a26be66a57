"""`refundnet events`."""

from typing import Annotated

import typer

from refundnet.cli.arguments import FromOption, ToOption, ZoneOption
from refundnet.cli.connection import NodeOption, agent_id, connect
from refundnet.cli.output import CommandError, JsonFlag, print_json, say
from refundnet.cli.receipts import local_names


def events(
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="AGENT", help="Only what concerns it.")
    ] = None,
    subject: Annotated[str | None, typer.Option(metavar="ID", help="Only about this trade or case.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only this kind, such as refund. Repeat it.")] = None,
    after: Annotated[int | None, typer.Option(min=-1, help="The last sequence that you saw.")] = None,
    after_digest: Annotated[
        str | None, typer.Option(metavar="HEX", help="That event's digest, so that a rollback is noticed.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new ones, until Ctrl-C.")] = False,
    start: FromOption = None,
    end: ToOption = None,
    tz: ZoneOption = "UTC",
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print receipts and notices, one a line: all so far or, with --follow, those from now on.

    Example: refundnet events --agent alice --kind refund
    """
    if follow and (start or end):
        raise CommandError("--follow takes no dates; leave out one or the other")
    named = local_names()
    with connect(node) as client:
        who = agent and agent_id(agent)
        for event in client.events(
            after=after,
            agent=who,
            subject=subject,
            kind=kind,
            follow=follow,
            after_digest=after_digest,
            start=start,
            end=end,
            tz=tz,
        ):
            if as_json:
                print_json(event)
            elif receipt := event.receipt:
                deed = f"{event.kind} by {named(receipt.signer)}"
                deed += f" with key {named(receipt.signing_key)}" if receipt.signing_key else ""
                say(f"{event.sequence}  {deed}: {receipt.verdict}  {receipt.id}")
            elif event.notice:
                say(f"{event.sequence}  {event.kind}: {event.notice.meaning}  {event.subject}")
