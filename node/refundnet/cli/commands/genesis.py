"""`refundnet genesis`: found a network from public keys alone."""

from pathlib import Path
from typing import Annotated, Any

import typer

from refundnet.cli.output import CommandError, JsonFlag, print_fields, print_json, print_table, say, warn
from refundnet.files.genesis import load_genesis, load_policy, save_genesis
from refundnet.files.keyring import Keyring
from refundnet.text import count_of
from refundnet.web.addresses import parse_address
from refundnet_protocol.genesis import GENESIS_FORMAT, Genesis, genesis_from_dict, genesis_to_dict
from refundnet_protocol.ledger.cases.appeals import MORE_SEATS
from refundnet_protocol.policy import Policy, policy_from_dict, policy_to_dict
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION

_DEFAULT_ASSET = "credit"
_DEFAULT_DECIMALS = 2
_FEWEST_TO_BEAR_A_FAULT = 4
# From here on the network is meant to bear three faulty validators, and three can exhaust a node's memory.
_FEWEST_TO_BEAR_THREE = 10

app = typer.Typer(
    help="""Found a network from its members' public keys.

Each operator makes a key and sends its id to one of them, who creates the genesis file and sends it to all.
Each then checks it with `genesis show`: the same network id means the same file.

Example: refundnet genesis show genesis.toml"""
)


@app.command()
def create(
    name: Annotated[str, typer.Option(help="The network's name.")],
    validator: Annotated[
        list[str],
        typer.Option(metavar="NAME=AGENT[@HOST:PORT]", help="A validator and its peer address. Repeat it."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="TOML, or JSON by its name.")] = Path(
        "genesis.toml"
    ),
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What differs from the default policy.")
    ] = None,
    asset: Annotated[
        str | None, typer.Option(help="The asset that the next four options describe.  [default: credit]")
    ] = None,
    decimals: Annotated[int | None, typer.Option(help="Its decimals.  [default: 2]")] = None,
    bound: Annotated[str | None, typer.Option(metavar="AMOUNT", help="Its liquidity bound.")] = None,
    issuer: Annotated[str | None, typer.Option(metavar="AGENT", help="Who may issue more of it.")] = None,
    balance: Annotated[
        list[str] | None, typer.Option(metavar="AGENT=AMOUNT", help="An opening balance of it. Repeat it.")
    ] = None,
    arbiter: Annotated[list[str] | None, typer.Option(metavar="AGENT", help="An arbiter. Repeat it.")] = None,
    protocol_version: Annotated[
        int,
        typer.Option(metavar="N", min=OLDEST_VERSION, max=NEWEST_VERSION, help="The rules to start with."),
    ] = NEWEST_VERSION,
    as_json: JsonFlag = False,
) -> None:
    """Write a genesis file. It holds no secret, and needs no private key.

    Example: refundnet genesis create --name market --bound 1000 \\
      --validator ann=ann@10.0.0.1:7501 --validator ben=ben@10.0.0.2:7501 \\
      --validator cai=cai@10.0.0.3:7501 --validator dev=dev@10.0.0.4:7501
    """
    keyring = Keyring()
    rules = load_policy(policy) if policy else Policy()
    if asset is None and len(rules.assets) > 1 and (decimals is not None or bound or issuer or balance):
        raise CommandError("the policy has several assets; say with --asset which one you mean")
    if asset is None:
        asset = rules.assets[0].name if rules.assets else _DEFAULT_ASSET
    if decimals is None and rules.asset(asset) is None:
        decimals = _DEFAULT_DECIMALS
    given = {"decimals": decimals, "bound": bound, "issuer": issuer and keyring.agent(issuer)}
    changes: dict[str, Any] = {"assets": {asset: {k: v for k, v in given.items() if v is not None}}}
    if arbiter:
        changes["arbiters"] = [*policy_to_dict(rules)["arbiters"], *map(keyring.agent, arbiter)]
    genesis = genesis_from_dict(
        {
            "format": GENESIS_FORMAT,
            "protocol_version": protocol_version,
            "name": name,
            "validators": [read_validator(spelling, keyring) for spelling in validator],
            "policy": policy_to_dict(policy_from_dict(changes, rules)),
            "balances": [_balance(spelling, asset, keyring) for spelling in balance or ()],
        }
    )
    save_genesis(out, genesis)
    _print_genesis(genesis, out, as_json)
    if len(genesis.validators) < _FEWEST_TO_BEAR_A_FAULT:
        warn(f"note: with fewer than {_FEWEST_TO_BEAR_A_FAULT} validators, the network stops if one fails")
    warn_of_collusion(len(genesis.validators))
    _warn_of_too_few_arbiters(genesis.policy)


def _warn_of_too_few_arbiters(policy: Policy) -> None:
    listed, seats = len(policy.arbiters), policy.panel_size
    with_appeal = 2 * seats + MORE_SEATS
    if listed < seats:
        warn(
            f"warning: a panel needs {count_of(seats, 'arbiter')}, and this network has {listed}, so no case "
            "can be decided; add more with --arbiter, or lower panel_size"
        )
    elif policy.appeal_window_ms and listed < with_appeal:
        warn(
            f"warning: a panel and its appeal need {with_appeal} arbiters, and this network has {listed}, "
            "so no ruling can be appealed; add more with --arbiter, or remove appeal_window"
        )


@app.command()
def show(file: Annotated[Path, typer.Argument(help="A genesis file.")], as_json: JsonFlag = False) -> None:
    """Check a genesis file, and print its network id, validators and rules.

    Example: refundnet genesis show genesis.toml
    """
    _print_genesis(load_genesis(file), file, as_json)


def warn_of_collusion(validators: int) -> None:
    if validators >= _FEWEST_TO_BEAR_THREE:
        warn(
            f"warning: {validators} validators should bear three that collude, but three can exhaust the "
            "other nodes' memory and disks, and so stop the network; they cannot change a commit"
        )


def read_validator(spelling: str, keyring: Keyring) -> dict[str, str]:
    name, _, rest = spelling.partition("=")
    agent, _, address = rest.partition("@")
    if not agent:
        raise CommandError(f"--validator {spelling}: write NAME=AGENT or NAME=AGENT@HOST:PORT")
    return {
        "name": name,
        "key": keyring.agent(agent),
        "address": address and parse_address(address).multiaddr,
    }


def _balance(spelling: str, asset: str, keyring: Keyring) -> dict[str, str]:
    agent, _, amount = spelling.rpartition("=")
    if not agent:
        raise CommandError(f"--balance {spelling}: write AGENT=AMOUNT")
    return {"agent": keyring.agent(agent), "asset": asset, "amount": amount}


def _print_genesis(genesis: Genesis, file: Path, as_json: bool) -> None:
    document = genesis_to_dict(genesis)
    if as_json:
        print_json({"network": genesis.network.hex(), "file": file, "genesis": document})
        return
    policy = document["policy"]
    print_fields(
        [
            ("file", file),
            ("name", genesis.name),
            ("network", genesis.network.hex()),
            ("protocol version", genesis.protocol_version),
            ("cycle window", policy["cycle_window"]),
            ("bound window", policy["bound_window"]),
            ("arbiters", len(policy["arbiters"])),
            ("opening balances", len(genesis.balances)),
        ]
    )
    say()
    validators = [(each["name"], each["key"], each.get("address")) for each in document["validators"]]
    print_table(("validator", "key", "address"), validators)
    say()
    assets = [
        (name, each["decimals"], each.get("bound", "none"), each.get("issuer"))
        for name, each in policy["assets"].items()
    ]
    print_table(("asset", "decimals", "bound", "issuer"), assets)
