"""The commands of `refundnet member` for joining a sponsor, and for bounds of an agent's own."""

from typing import Annotated

import typer

from refundnet.cli.arguments import (
    AgentArgument,
    AmountArgument,
    AssetOption,
    NoteOption,
    OptionalKeyOption,
    WhoseArgument,
    only_asset,
)
from refundnet.cli.connection import TIMEOUT_S, KeyOption, NodeOption, TimeoutOption, agent_id, connect
from refundnet.cli.output import JsonFlag, print_json, print_table, say
from refundnet.cli.receipts import finish, local_names
from refundnet.views.bounds import AssetBounds


def join(
    sponsor: Annotated[str, typer.Argument(metavar="SPONSOR", help="A name, a key file or a did:key.")],
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Let a sponsor admit you. It needs this if you are an arbiter, have traded, or have left a sponsor.

    Example: refundnet member join acme --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.join(agent_id(sponsor), idempotency_key=idempotency_key), as_json)


def leave(
    key: KeyOption,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Leave your sponsor. Any bound that it gave you ends.

    Example: refundnet member leave --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.leave(idempotency_key=idempotency_key), as_json)


def bound(
    agent: AgentArgument,
    amount: AmountArgument,
    key: KeyOption,
    asset: AssetOption = None,
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a sponsor, give an agent of yours a bound of its own, up to yours. An amount of 0 takes it back.

    Example: refundnet member bound alice 3000 --as acme
    """
    with connect(node, key, timeout) as client:
        asset = asset or only_asset(client)
        finish(
            client.set_bound(agent_id(agent), amount, asset=asset, idempotency_key=idempotency_key), as_json
        )


def ask_bound(
    amount: AmountArgument,
    key: KeyOption,
    asset: AssetOption = None,
    note: NoteOption = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Ask your sponsor for a bound of your own.

    Example: refundnet member ask-bound 3000 --note "a product recall" --as alice
    """
    with connect(node, key, timeout) as client:
        asset = asset or only_asset(client)
        finish(client.ask_for_bound(amount, asset=asset, note=note, idempotency_key=idempotency_key), as_json)


def decline_bound(
    agent: AgentArgument,
    key: KeyOption,
    asset: AssetOption = None,
    note: NoteOption = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a sponsor, turn down an agent's request for a bound.

    Example: refundnet member decline-bound alice --note "not yet" --as acme
    """
    with connect(node, key, timeout) as client:
        asset = asset or only_asset(client)
        receipt = client.decline_bound(
            agent_id(agent), asset=asset, note=note, idempotency_key=idempotency_key
        )
    finish(receipt, as_json)


def bound_requests(sponsor: WhoseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """List the requests for a bound that wait for a sponsor.

    Example: refundnet member bound-requests acme
    """
    with connect(node) as client:
        found = list(client.bound_requests(agent_id(sponsor)))
    if as_json:
        print_json(found)
    elif not found:
        say("No request waits.")
    else:
        named = local_names()
        rows = [(named(each.agent), f"{each.amount} {each.asset}", each.sent, each.note) for each in found]
        print_table(("agent", "asks for", "has sent", "note"), rows)


def bounds(agent: WhoseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show an agent's bounds and loop allowances, and how much of each is used.

    Example: refundnet member bounds alice
    """
    with connect(node) as client:
        found = client.bounds(agent_id(agent))
    if as_json:
        print_json(found)
    else:
        header = ("asset", "used", "bound from", "asked for", "sponsor has used", "loop allowance left")
        print_table(header, map(_row, found.assets))


def _row(standing: AssetBounds) -> tuple[str | None, ...]:
    return (
        standing.asset,
        standing.bound and f"{standing.used} of {standing.bound}",
        standing.bound and (standing.source or "asset"),
        standing.requested,
        standing.sponsors_bound and f"{standing.sponsors_used} of {standing.sponsors_bound}",
        f"{standing.loop_allowance_left} of {standing.loop_allowance}",
    )


COMMANDS = (join, leave, bounds, bound, ask_bound, bound_requests, decline_bound)
