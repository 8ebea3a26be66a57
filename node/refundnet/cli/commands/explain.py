"""`refundnet explain`."""

from typing import Annotated

import typer

from refundnet.cli.connection import READ_TIMEOUT_S, NodeOption, connect
from refundnet.cli.output import JsonFlag, Status, print_json, print_table, say
from refundnet.cli.receipts import local_names, print_facts
from refundnet.files.keyring import Keyring
from refundnet.views.explanations import Explanation


def explain(
    id: Annotated[
        str, typer.Argument(metavar="ID", help="Any id, an agent or its name, or a commit's height.")
    ],
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what an id is: why a verdict was given, or what a pending operation waits for.

    Each refund that caused a refusal is marked `before`, if the refused one's block came after it, or else
    `concurrent`. Exit status: 3 for an operation with no verdict yet, and otherwise 0.

    Example: refundnet explain alice
    """
    agents = {name: agent for agent, name in Keyring().names().items() if not name.isdigit()}
    with connect(node, timeout=READ_TIMEOUT_S) as client:
        explanation = client.explain(agents.get(id, id))
    if as_json:
        print_json(explanation)
    else:
        print_explanation(explanation)
    if explanation.kind in ("receipt", "operation") and explanation.data.get("status") != "final":
        raise typer.Exit(Status.NOT_KNOWN_YET)


def print_explanation(explanation: Explanation) -> None:
    named = local_names(explanation.summary, explanation.related)
    say(f"{explanation.kind} {explanation.id}")
    say(named(explanation.summary), "bold")
    if explanation.facts:
        say()
        print_facts(explanation.facts)
    if explanation.related:
        say()
        print_table(
            None,
            (
                (
                    f"{each.role}, {each.relation}" if each.relation else each.role,
                    named(f"{each.id}  {each.summary}"),
                )
                for each in explanation.related
            ),
        )
