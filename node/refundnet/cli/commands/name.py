"""`refundnet name`."""

from itertools import islice
from typing import Annotated

import typer

from refundnet.cli.arguments import WhoseArgument
from refundnet.cli.connection import (
    READ_TIMEOUT_S,
    TIMEOUT_S,
    KeyOption,
    NodeOption,
    TimeoutOption,
    agent_id,
    connect,
)
from refundnet.cli.output import JsonFlag, print_fields, print_json, print_table, say, warn
from refundnet.cli.receipts import finish

_MOST_FOUND = 200

app = typer.Typer(
    help="""Publish a name, and look up other agents' names.

Anybody can take any name. Only the sponsor and the id beside it say who an agent is.

Example: refundnet name set "Alice's Books" --as alice"""
)


@app.command("set")
def set_name(
    name: Annotated[str, typer.Argument(metavar="NAME", help='Up to 96 bytes. "" takes yours back.')],
    key: KeyOption,
    address: Annotated[str, typer.Option(help="Where people can reach you. No payment goes there.")] = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Publish a name and an address. The log keeps them for ever.

    Example: refundnet name set "Alice's Books" --address https://books.example --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.set_name(name, address), as_json)


@app.command()
def show(agent: WhoseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show what an agent has published, with its whole id and its sponsor's.

    Example: refundnet name show alice
    """
    with connect(node, timeout=READ_TIMEOUT_S) as client:
        found = client.name(agent_id(agent))
    if as_json:
        print_json(found)
        return
    shown = found.label if found.name else "none published"
    print_fields(
        (("name", shown), ("id", found.agent), ("sponsor", found.sponsor), ("address", found.address or None))
    )


@app.command()
def find(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The start of a name, or a short id.")],
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List up to 200 agents by the start of their name, or give the whole id behind a short one.

    Example: refundnet name find alice
    """
    with connect(node, timeout=READ_TIMEOUT_S) as client:
        found = list(islice(client.search_names(text), _MOST_FOUND + 1))
    if len(found) > _MOST_FOUND:
        warn(f"These are the first {_MOST_FOUND}; give more of the name, or a short id.")
        del found[_MOST_FOUND:]
    if as_json:
        print_json(found)
    elif found:
        print_table(("id", "name"), ((each.agent, each.label) for each in found))
    else:
        say(f"No agent's name or short id starts with {text!r}.")
