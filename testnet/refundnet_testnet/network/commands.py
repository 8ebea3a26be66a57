"""`refundnet testnet up`, and the commands that work on what it started."""

import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from refundnet.cli.output import (
    CommandError,
    JsonFlag,
    print_fields,
    print_json,
    print_table,
    say,
    warn,
    working,
)
from refundnet_protocol.durations import format_duration, parse_duration
from refundnet_protocol.versions import NEWEST_VERSION
from refundnet_testnet.docker.compose import COMPOSE_NAME
from refundnet_testnet.network import lifetime
from refundnet_testnet.network.control import Network
from refundnet_testnet.network.layout import Account
from refundnet_testnet.network.plan import Plan

Directory = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The testnet's directory.")]
Nodes = Annotated[list[str], typer.Argument(metavar="N", help="Nodes, counted from 0.")]


def up(
    directory: Directory,
    validators: Annotated[int, typer.Option(metavar="N", help="Nodes that sign blocks.")] = 4,
    followers: Annotated[int, typer.Option(metavar="N", help="Nodes without a vote.")] = 0,
    spares: Annotated[int, typer.Option(metavar="N", help="More nodes, stopped until `start`.")] = 0,
    bound: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="The liquidity bound of `credit`.")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="TOML that holds what differs from the default policy."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of every node. Repeat it."),
    ] = None,
    docker: Annotated[bool, typer.Option("--docker", help="Run each node in a container.")] = False,
    protocol_version: Annotated[
        int, typer.Option(metavar="N", help="The protocol version to start at.")
    ] = NEWEST_VERSION,
    as_json: JsonFlag = False,
) -> None:
    """Start a network on free ports, and return when it is ready.

    It has one asset, `credit`, with 2 decimals, and keys for that asset's issuer and for five arbiters.

    Example: refundnet testnet up --dir net --followers 1 --bound 100
    """
    chosen = dict(setting.partition("=")[::2] for setting in settings or ())
    plan = Plan(
        validators=validators,
        followers=followers,
        policy=policy or {},
        bound=bound,
        docker=docker,
        spares=spares,
        settings=chosen,
        protocol_version=protocol_version,
    )
    with working(f"Starting {plan.size} nodes"):
        network = lifetime.up(plan, directory, warn)
    _show(network, as_json)
    if not as_json:
        say()
        print_fields(
            [
                ("Genesis", network.genesis_file),
                ("Issuer's key", network.issuer and network.issuer.key_file),
                *(("Arbiter's key", arbiter.key_file) for arbiter in network.arbiters),
                ("Compose file", network.directory / COMPOSE_NAME if docker else None),
                ("Logs", None if docker else network.directory / "logs"),
                ("To end it", f"refundnet testnet down --dir {shlex.quote(str(directory))}"),
            ]
        )


def status(directory: Directory, as_json: JsonFlag = False) -> None:
    """Show each node, and the links that are cut or slow.

    Example: refundnet testnet status --dir net
    """
    _show(Network(directory), as_json)


def down(directory: Directory, as_json: JsonFlag = False) -> None:
    """End the network. On Docker, remove its containers, network and volumes.

    Example: refundnet testnet down --dir net
    """
    network = Network(directory)
    with working("Stopping"):
        network.down()
    _report(network, as_json, f"The testnet is down. Its logs are in {network.directory / 'logs'}.")


def kill(nodes: Nodes, directory: Directory, as_json: JsonFlag = False) -> None:
    """Kill a node with SIGKILL.

    Example: refundnet testnet kill 3 --dir net
    """
    network, numbers = Network(directory), _numbers(nodes)
    network.kill(*numbers)
    _report(network, as_json, f"Killed {_named(numbers)}.")


def wipe(nodes: Nodes, directory: Directory, as_json: JsonFlag = False) -> None:
    """Kill a node, and delete all but its keys and settings.

    Example: refundnet testnet wipe 3 --dir net
    """
    network, numbers = Network(directory), _numbers(nodes)
    network.wipe(*numbers)
    _report(network, as_json, f"Killed and wiped {_named(numbers)}.")


def start(nodes: Nodes, directory: Directory, as_json: JsonFlag = False) -> None:
    """Start a stopped node, at the addresses that it had.

    It returns when the node's API answers. `status` shows when the node is ready, which needs a quorum.

    Example: refundnet testnet start 3 --dir net
    """
    network, numbers = Network(directory), _numbers(nodes)
    with working("Starting"):
        network.start(*numbers)
    _report(network, as_json, f"Started {_named(numbers)}.")


def pause(nodes: Nodes, directory: Directory, as_json: JsonFlag = False) -> None:
    """Freeze a node, with its connections left open.

    Example: refundnet testnet pause 3 --dir net
    """
    network, numbers = Network(directory), _numbers(nodes)
    network.pause(*numbers)
    _report(network, as_json, f"Paused {_named(numbers)}.")


def resume(nodes: Nodes, directory: Directory, as_json: JsonFlag = False) -> None:
    """Let a paused node go on.

    Example: refundnet testnet resume 3 --dir net
    """
    network, numbers = Network(directory), _numbers(nodes)
    network.resume(*numbers)
    _report(network, as_json, f"Resumed {_named(numbers)}.")


def partition(
    groups: Annotated[list[str], typer.Argument(metavar="GROUP", help="Nodes joined by commas.")],
    directory: Directory,
    as_json: JsonFlag = False,
) -> None:
    """Cut the connections between groups of nodes.

    Nodes in no group make one more. It replaces an earlier partition. Agents still reach every API.

    Example: refundnet testnet partition 0,1 2,3 --dir net
    """
    network, sides = Network(directory), [_numbers([group]) for group in groups]
    network.partition(*sides)
    rest = [node for node in range(len(network.nodes)) if not any(node in side for side in sides)]
    _report(network, as_json, f"Partitioned: {' | '.join(_named(side) for side in [*sides, rest] if side)}.")


def slow(
    delay: Annotated[str, typer.Argument(metavar="DELAY", help="Each way, such as 200ms. 0 removes it.")],
    directory: Directory,
    nodes: Annotated[list[str] | None, typer.Argument(metavar="N", help="Only these nodes' links.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Delay the links between nodes.

    Example: refundnet testnet slow 200ms 3 --dir net
    """
    network, numbers, delay_ms = Network(directory), _numbers(nodes or []), parse_duration(delay)
    network.slow(delay_ms, *numbers)
    links = f"The links of {_named(numbers)}" if numbers else "All links"
    _report(network, as_json, f"{links} now add {delay_ms} ms each way.")


def heal(directory: Directory, as_json: JsonFlag = False) -> None:
    """End the partition and every delay.

    Example: refundnet testnet heal --dir net
    """
    network = Network(directory)
    network.heal()
    _report(network, as_json, "No link is cut or slow.")


def _numbers(words: list[str]) -> list[int]:
    for word in words:
        if not re.fullmatch(r"\s*[0-9]{1,6}\s*(,\s*[0-9]{1,6}\s*)*", word):
            raise CommandError(f"{word!r} names no nodes; write a number such as 3, or several such as 0,1")
    return [int(part) for word in words for part in word.split(",")]


def _named(numbers: list[int]) -> str:
    return f"node{'s' if len(numbers) > 1 else ''} {','.join(map(str, numbers))}"


def _report(network: Network, as_json: bool, line: str) -> None:
    if as_json:
        _show(network, as_json)
    else:
        say(line)


def _show(network: Network, as_json: bool) -> None:
    nodes = [
        {**asdict(node), "home": str(node.home), "key_file": str(node.key_file), **asdict(status)}
        for node, status in zip(network.nodes, network.status(), strict=True)
    ]
    faulty = [link for link in network.links() if link.cut or link.delay_ms]
    if as_json:
        print_json(
            {
                "genesis": str(network.genesis_file),
                "nodes": nodes,
                "issuer": network.issuer and _account(network.issuer),
                "arbiters": [_account(arbiter) for arbiter in network.arbiters],
                "faulty_links": faulty,
                "compose": str(network.directory / COMPOSE_NAME) if network.docker else None,
            }
        )
        return
    print_table(
        ["Node", "Role", "State", "Height", "API", "Pid"],
        [
            (
                n,
                "validator" if node["validator"] else "spare" if node["spare"] else "follower",
                _state(node),
                node["height"],
                node["api"],
                node["pid"],
            )
            for n, node in enumerate(nodes)
        ],
    )
    if cut := [f"{link.one}-{link.other}" for link in faulty if link.cut]:
        say(f"Cut links: {' '.join(cut)}")
    if slowed := [
        f"{link.one}-{link.other} ({format_duration(link.delay_ms)})" for link in faulty if link.delay_ms
    ]:
        say(f"Slow links: {' '.join(slowed)}")


def _state(node: dict[str, Any]) -> object:
    if node["state"] != "running":
        return node["state"]
    return "ready" if node["ready"] else "not answering" if node["height"] is None else "not ready"


def _account(account: Account) -> dict[str, str]:
    return {"id": account.id, "key_file": str(account.key_file)}
