"""`refundnet node`: make a node's home, and run it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.output import CommandError, JsonFlag, Status, print_fields, print_json, warn
from refundnet.files.genesis import load_genesis
from refundnet.files.keyring import Keyring
from refundnet.files.keys import Key
from refundnet.server.home import Home, create_home
from refundnet.server.settings import Settings, load_settings, peers_to_dial, read_overrides
from refundnet.server.storage import StorageError

app = typer.Typer(help="Run a validator or a follower.\n\nExample: refundnet node run --home ./node")

DEFAULT_HOME = Path("~/.refundnet/node")

HomeOption = Annotated[
    Path, typer.Option("--home", envvar="REFUNDNET_HOME", metavar="DIR", help="The node's folder.")
]
ApiListen = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where agents reach the HTTP API.")]
P2pListen = Annotated[str | None, typer.Option(metavar="MULTIADDR", help="Where peers reach this node.")]
Peers = Annotated[
    list[str] | None,
    typer.Option("--peer", metavar="MULTIADDR", help="Dial this, not the genesis's addresses. Repeat it."),
]


@app.command()
def init(
    genesis_file: Annotated[Path, typer.Option("--genesis", metavar="FILE", help="The network's genesis.")],
    home: HomeOption = DEFAULT_HOME,
    key_name: Annotated[
        str | None, typer.Option("--key", metavar="NAME", help="A validator's key: a local name or a file.")
    ] = None,
    api_listen: ApiListen = None,
    p2p_listen: P2pListen = None,
    peers: Peers = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a node's home: its settings, its genesis and its key.

    The node is a validator if the genesis lists its key. Without --key it gets a new key, and follows.

    Example: refundnet node init --home ./node --genesis genesis.json --key acme
    """
    genesis = load_genesis(genesis_file)
    folder = Home(home.expanduser())
    if key_name is not None:
        key = Keyring().key(key_name)
    else:
        key = Key.load(folder.key_file) if folder.key_file.exists() else Key.generate()
    flags = {"api_listen": api_listen, "p2p_listen": p2p_listen, "peers": peers or None}
    settings = Settings.for_node(genesis, key.public, read_overrides({}, flags))
    dialed = peers_to_dial(settings, genesis, key.public)
    create_home(folder.path, genesis, key, settings)
    is_validator = any(validator.key == key.public for validator in genesis.validators)
    if key_name is not None and not is_validator:
        warn("note: the genesis does not list this key, so the node will follow and not vote")
    if not dialed and (len(genesis.validators) > 1 or not is_validator):
        warn(f"note: the node has nobody to dial; list `peers` in {folder.settings_file}, or be dialled")
    summary = {
        "home": str(folder.path),
        "role": "validator" if is_validator else "follower",
        "id": key.id,
        "network": genesis.network.hex(),
        "api": settings.api_listen.url,
        "p2p": replace(settings.p2p_listen, key=key.public).multiaddr,
    }
    if as_json:
        print_json(summary)
    else:
        print_fields(summary.items())


@app.command()
def run(
    home: HomeOption = DEFAULT_HOME,
    api_listen: ApiListen = None,
    p2p_listen: P2pListen = None,
    peers: Peers = None,
    max_peers: Annotated[str | None, typer.Option(metavar="N", help="Followers that may dial in.")] = None,
    log_level: Annotated[str | None, typer.Option(metavar="debug|info|warning|error")] = None,
    log_format: Annotated[str | None, typer.Option(metavar="text|json")] = None,
) -> None:
    """Run a node until SIGTERM or Ctrl-C. It logs to standard error.

    Flags override variables such as REFUNDNET_API_LISTEN, which override node.toml in the home.
    Exit status 1 means that the node stopped itself: its disk failed, or it disagrees with a quorum.

    Example: refundnet node run --home ./node --log-format json
    """
    flags = {
        "api_listen": api_listen,
        "p2p_listen": p2p_listen,
        "peers": peers or None,
        "max_peers": max_peers,
        "log_level": log_level,
        "log_format": log_format,
    }
    folder = Home(home.expanduser())
    with folder.locked():
        settings = load_settings(folder.settings_file, os.environ, flags)
        # libp2p and FastAPI take a second to import, which `init` and a mistyped setting need not wait for.
        from refundnet.server.process import NodeStopped, run_node

        try:
            run_node(folder, settings)
        except (StorageError, NodeStopped) as error:
            raise CommandError(str(error), Status.REFUSED) from None
