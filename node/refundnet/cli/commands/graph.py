"""`refundnet graph`."""

import json
from collections.abc import Sequence
from enum import StrEnum
from itertools import islice
from typing import Annotated

import typer

from refundnet.cli.connection import READ_TIMEOUT_S, NodeOption, agent_id, connect
from refundnet.cli.output import CommandError, JsonFlag, print_json, print_table, say, warn, working
from refundnet.cli.receipts import local_names
from refundnet.views.graph import MAX_DEPTH, Edge, Subgraph
from refundnet.views.pages import MAX_PAGE_ITEMS


class _Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    DOT = "dot"


def graph(
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="AGENT", help="Only what is near it.")
    ] = None,
    depth: Annotated[int, typer.Option(min=1, max=MAX_DEPTH, help="How many steps from that agent.")] = 2,
    limit: Annotated[int, typer.Option(min=1, help="The most edges, and the most subgraphs.")] = 10_000,
    form: Annotated[_Format, typer.Option("--format", help="DOT is for Graphviz.")] = _Format.TEXT,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the refunds that count for cycles, and how much of its bound each subgraph has used.

    Example: refundnet graph --agent alice --format dot
    """
    if as_json and form is _Format.DOT:
        raise CommandError("choose either --json or --format dot")
    with connect(node, timeout=READ_TIMEOUT_S) as client, working("Reading the graph"):
        if agent is None:
            edges, subgraphs = (
                list(islice(client.graph(), limit + 1)),
                list(islice(client.subgraphs(), limit + 1)),
            )
            truncated = max(len(edges), len(subgraphs)) > limit
            del edges[limit:], subgraphs[limit:]
        else:
            near = client.neighbourhood(agent_id(agent), depth=depth, limit=min(limit, MAX_PAGE_ITEMS))
            edges, subgraphs, truncated = (
                list(near.edges),
                list(client.agent(near.agent).subgraphs),
                near.truncated,
            )
    if as_json or form is _Format.JSON:
        print_json({"edges": edges, "subgraphs": subgraphs, "truncated": truncated})
    elif form is _Format.DOT:
        _print_dot(edges)
    else:
        _print_text(edges, subgraphs)
    if truncated:
        warn(
            "note: there is more than is shown; "
            + ("lower --depth" if agent else "raise --limit or use --agent")
        )


def _state(edge: Edge) -> str:
    state = "held" if edge.held else "excused" if edge.excused else "approved"
    return state if edge.loop_charge is None else f"{state}, loop charged {edge.loop_charge}"


def _print_text(edges: Sequence[Edge], subgraphs: Sequence[Subgraph]) -> None:
    named = local_names(edges, subgraphs)
    if edges:
        rows = [
            (named(e.sender), e.receiver and named(e.receiver), f"{e.amount} {e.asset}", _state(e), e.source)
            for e in edges
        ]
        print_table(("from", "to", "amount", "state", "explain"), rows)
    else:
        say("No refund is live.")
    if subgraphs:
        say()
        print_table(
            ("used", "halted", "subgraph"),
            (
                (
                    f"{each.volume} of {each.bound} {each.asset}",
                    "yes" if each.halted else "no",
                    named(_members(each)),
                )
                for each in subgraphs
            ),
        )


def _members(subgraph: Subgraph) -> str:
    if subgraph.own:
        return f"{subgraph.members[0]} (own bound)"
    unlisted = subgraph.member_count - len(subgraph.members)
    return subgraph.name or ", ".join(subgraph.members) + (f" and {unlisted} more" if unlisted else "")


def _print_dot(edges: Sequence[Edge]) -> None:
    # JSON's quoting of ASCII is DOT's too.
    named, quoted = local_names(edges), json.dumps
    halted = {agent for edge in edges for agent in edge.halted}
    say("digraph refunds {")
    for agent in sorted({end for edge in edges for end in (edge.sender, edge.receiver) if end}):
        label = named(agent) if named(agent) != agent else agent[-8:]
        style = ", style=filled, fillcolor=salmon" if agent in halted else ""
        say(f"  {quoted(agent)} [label={quoted(label + (' (halted)' if style else ''))}{style}];")
    for edge in edges:
        dashes = ", style=dashed" if edge.held else ""
        receiver = edge.receiver or f"payer {edge.sequence}"
        if edge.receiver is None:
            say(f"  {quoted(receiver)} [shape=point];")
        label = f"{edge.amount} {edge.asset}" + ("" if _state(edge) == "approved" else f" ({_state(edge)})")
        say(f"  {quoted(edge.sender)} -> {quoted(receiver)} [label={quoted(label)}{dashes}];")
    say("}")
