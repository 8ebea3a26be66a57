"""`refundnet tasks`."""

from typing import Annotated

import typer

from refundnet.cli.arguments import WhoseArgument
from refundnet.cli.connection import READ_TIMEOUT_S, NodeOption, agent_id, connect
from refundnet.cli.output import JsonFlag, print_json, print_table, say
from refundnet.cli.receipts import local_names
from refundnet.views.case_words import time_in_words
from refundnet.views.tasks import TaskKind

_COMMANDS = {
    TaskKind.DEBT: "payout",
    TaskKind.PAYOUT: "payout",
    TaskKind.CLAIM: "claim",
    TaskKind.VOTE: "case",
    TaskKind.APPEAL: "case",
    TaskKind.CASE: "case",
    TaskKind.REQUEST: "request",
    TaskKind.REPLY: "request",
    TaskKind.ESCROW: "escrow",
    TaskKind.BOUND: "member",
    TaskKind.CHANGE: "member",
    TaskKind.KEYS: "key",
    TaskKind.OFFER: "trade",
}


def tasks(
    agent: WhoseArgument,
    kind: Annotated[
        list[TaskKind] | None, typer.Option("--kind", help="Only this kind. Repeat it for several.")
    ] = None,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List all that waits for an agent, the nearest deadline first.

    Example: refundnet tasks alice
    """
    with connect(node, timeout=READ_TIMEOUT_S) as client:
        listed = client.tasks(agent_id(agent), kind=kind or None)
        found = sorted(listed, key=lambda task: (task.deadline_ms is None, task.deadline_ms))
    if as_json:
        print_json(found)
        return
    if not found:
        say(f"Nothing waits for {agent}.")
        return
    named = local_names(found)
    print_table(
        ("task", "id", "time left", "amount", "with", "reference"),
        (
            (
                task.kind,
                task.id,
                None if task.time_left_ms is None else time_in_words(task.time_left_ms),
                task.amount and f"{task.amount} {task.asset}",
                task.counterpart and named(task.counterpart),
                task.reference,
            )
            for task in found
        ),
    )
    say()
    for each, directive in {task.kind: task.directive for task in found}.items():
        say(f"{each}: {directive} See `refundnet {_COMMANDS[each]} --help`.")
