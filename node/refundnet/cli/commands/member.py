"""`refundnet member`: validators change the network, and sponsors admit agents and set their bounds."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import tomli_w
import typer

from refundnet.cli.arguments import AgentArgument, AssetOption, WhoseArgument, only_asset
from refundnet.cli.commands import member_bounds
from refundnet.cli.commands.genesis import read_validator, warn_of_collusion
from refundnet.cli.connection import (
    TIMEOUT_S,
    IdempotencyKeyOption,
    KeyOption,
    NodeOption,
    TimeoutOption,
    agent_id,
    connect,
)
from refundnet.cli.output import CommandError, JsonFlag, print_fields, print_json, print_table, say
from refundnet.cli.receipts import finish, local_names
from refundnet.files.genesis import read_policy_document
from refundnet.files.keyring import Keyring
from refundnet.views.membership import Charter, Proposal

app = typer.Typer(
    help="""Change the validators, arbiters, policy or protocol version by vote; admit agents and set bounds.

A validator votes with its node's key. A change passes when more than two thirds vote for it.

Example: refundnet member list"""
)


@app.command("list")
def list_members(node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show the validators, and each change that waits for votes.

    Example: refundnet member list
    """
    with connect(node) as client:
        charter = client.charter()
    if as_json:
        print_json(charter)
        return
    print_table(("validator", "key", "address"), [(v.name, v.key, v.address) for v in charter.validators])
    names = {validator.key: validator.name for validator in charter.validators}
    for proposal in charter.proposals:
        say()
        say(f"change {proposal.id}", "bold")
        voters = ", ".join(names[voter] for voter in proposal.voters)
        say(f"  {len(proposal.voters)} of {charter.needed} votes: {voters}")
        for line in _differences(charter, proposal):
            say(f"  {line}")


@app.command()
def policy(node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Print the policy in force, as a policy file.

    Example: refundnet member policy > policy.toml
    """
    with connect(node) as client:
        document = client.charter().policy
    if as_json:
        print_json(document)
    else:
        for line in tomli_w.dumps(document).splitlines():
            say(line)


@app.command()
def propose(
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    add: Annotated[
        list[str] | None, typer.Option(metavar="NAME=AGENT[@HOST:PORT]", help="A new validator. Repeat it.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A validator. Repeat it.")] = None,
    arbiter: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="An arbiter. Repeat it to list them all.")
    ] = None,
    policy_file: Annotated[
        Path | None, typer.Option("--policy", metavar="FILE", help="What is to differ from today's policy.")
    ] = None,
    whole_policy: Annotated[
        bool, typer.Option("--whole-policy", help="The file is the whole policy, so what it leaves out goes.")
    ] = False,
    protocol_version: Annotated[
        int | None, typer.Option(metavar="N", help="Switch to this version, once the nodes support it.")
    ] = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Propose a change, and vote for it. Start a new validator's node as a follower first.

    Example: refundnet member propose --remove dev --add eve=eve@10.0.0.5:7501 --as home/node.key -k eve
    """
    if not (add or remove or arbiter or policy_file) and protocol_version is None:
        raise CommandError(
            "say what is to change: --add, --remove, --arbiter, --policy or --protocol-version"
        )
    if whole_policy and policy_file is None:
        raise CommandError("--whole-policy describes the file that --policy names; give that too")
    document = None if policy_file is None else read_policy_document(policy_file)
    if arbiter:
        document = {**(document or {}), "arbiters": [agent_id(each) for each in arbiter]}
    added = [read_validator(each, Keyring()) for each in add or ()]
    with connect(node, key, timeout) as client:
        if added or remove:
            staying = {each.name for each in client.charter().validators} - set(remove or ())
            warn_of_collusion(len(staying) + len(added))
        receipt = client.propose_change(
            add=added,
            remove=remove or (),
            policy=document,
            whole_policy=whole_policy,
            protocol_version=protocol_version,
            idempotency_key=idempotency_key,
        )
    finish(receipt, as_json)


@app.command()
def vote(
    change: Annotated[str, typer.Argument(metavar="CHANGE", help="Its id, from `member list`.")],
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Vote for a change. A validator has one standing vote, and this replaces it.

    Example: refundnet member vote CHANGE --as home/node.key -k eve
    """
    with connect(node, key, timeout) as client:
        finish(client.vote_for_change(change, idempotency_key=idempotency_key), as_json)


@app.command()
def withdraw(
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Take back your standing vote.

    Example: refundnet member withdraw --as home/node.key -k not-eve
    """
    with connect(node, key, timeout) as client:
        finish(client.withdraw_change_vote(idempotency_key=idempotency_key), as_json)


@app.command()
def admit(
    agent: AgentArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    bound: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="Give it a bound of its own too.")
    ] = None,
    asset: AssetOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a sponsor, let an agent trade under your named subgraph's bound.

    Example: refundnet member admit alice --as acme -k admit-alice
    """
    with connect(node, key, timeout) as client:
        if bound is not None:
            asset = asset or only_asset(client)
        finish(
            client.admit(agent_id(agent), bound=bound, asset=asset, idempotency_key=idempotency_key), as_json
        )


@app.command()
def dismiss(
    agent: AgentArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a sponsor, stop an agent of yours from recording new trades.

    Example: refundnet member dismiss alice --as acme -k dismiss-alice
    """
    with connect(node, key, timeout) as client:
        finish(client.dismiss(agent_id(agent), idempotency_key=idempotency_key), as_json)


@app.command()
def admission(agent: WhoseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show whether an agent may trade, and who sponsors it.

    Example: refundnet member admission alice
    """
    with connect(node) as client:
        found = client.admission(agent_id(agent))
    if as_json:
        print_json(found)
        return
    sponsor = found.sponsor and local_names()(found.sponsor)
    print_fields(
        [
            ("may trade", "yes" if found.may_trade else "no"),
            ("sponsor", sponsor),
            ("subgraph", found.subgraph),
            ("asked to join", found.asked_to_join and local_names()(found.asked_to_join)),
        ]
    )


for command in member_bounds.COMMANDS:
    app.command()(command)


def _differences(charter: Charter, proposal: Proposal) -> Iterator[str]:
    """All that a vote would alter, a line each."""
    old, new = (
        list(_settings({"validator": _seats(each), "policy": each.policy or charter.policy}))
        for each in (charter, proposal)
    )
    if proposal.validators is None:
        old = [line for line in old if not line.startswith("validator")]
    if proposal.protocol_version is not None:
        old.append(f"protocol version: {charter.protocol_version}")
        new.append(f"protocol version: {proposal.protocol_version}")
    kept = set(old) & set(new)
    yield from (f"- {line}" for line in old if line not in kept)
    yield from (f"+ {line}" for line in new if line not in kept)


def _seats(holder: Charter | Proposal) -> list[str]:
    return [f"{each.name} {each.key} {each.address or ''}".strip() for each in holder.validators or ()]


def _settings(document: Mapping[str, Any]) -> Iterator[str]:
    unread = list(document.items())[::-1]
    while unread:
        path, value = unread.pop()
        if isinstance(value, dict):
            unread += reversed([(f"{path}.{name}", inner) for name, inner in value.items()])
        else:
            yield from (f"{path}: {item}" for item in (value if isinstance(value, list) else [value]))
