"""`refundnet node`: make a node's home, run it, and look after its data."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from refundnet.cli.output import CommandError, JsonFlag, Status, print_fields, print_json, warn, working
from refundnet.files.genesis import load_genesis
from refundnet.files.keyring import Keyring
from refundnet.files.keys import Key, read_public_key
from refundnet.server import backup as backups
from refundnet.server.home import Home, create_home
from refundnet.server.settings import Settings, load_settings, peers_to_dial, read_overrides
from refundnet.server.storage import StorageError
from refundnet_protocol.keys import to_did
from refundnet_protocol.policy import AdmissionMode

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
PeerAccess = Annotated[
    str | None,
    typer.Option(metavar="open|members", help="Members are validators, and admitted or allowed keys."),
]
AllowedPeers = Annotated[
    str | None, typer.Option(metavar="DID,...", help="Further keys that count as members.")
]


def _file_option(meaning: str) -> Any:
    return typer.Option(metavar="FILE", help=meaning)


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
    peer_access: PeerAccess = None,
    allowed_peers: AllowedPeers = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a node's home: its settings, its genesis and its key.

    The node is a validator if the genesis lists its key. Without --key it gets a new key, and follows.

    Example: refundnet node init --home ./node --genesis genesis.json --key acme
    """
    genesis = load_genesis(genesis_file)
    folder = Home(home.expanduser())
    key_file = folder.key_file if key_name is None else Keyring().key_file(key_name)
    key = Key.generate() if key_name is None and not key_file.exists() else key_file
    public = read_public_key(key) if isinstance(key, Path) else key.public
    flags = {
        "api_listen": api_listen,
        "p2p_listen": p2p_listen,
        "peers": peers or None,
        "peer_access": peer_access,
        "allowed_peers": allowed_peers,
    }
    settings = Settings.for_node(genesis, public, read_overrides({}, flags))
    dialed = peers_to_dial(settings, genesis, public)
    create_home(folder.path, genesis, key, settings)
    is_validator = any(validator.key == public for validator in genesis.validators)
    if key_name is not None and not is_validator:
        warn("note: the genesis does not list this key, so the node will follow and not vote")
    if not dialed and (len(genesis.validators) > 1 or not is_validator):
        warn(f"note: the node has nobody to dial; list `peers` in {folder.settings_file}, or be dialled")
    if genesis.policy.admission is AdmissionMode.SPONSORED and peer_access is None:
        warn('note: anyone who reaches its peer port can read the ledger, unless peer_access is "members"')
    summary = {
        "home": str(folder.path),
        "role": "validator" if is_validator else "follower",
        "id": to_did(public),
        "network": genesis.network.hex(),
        "api": settings.api_listen.url,
        "p2p": replace(settings.p2p_listen, key=public).multiaddr,
    }
    _print(summary, as_json)


@app.command()
def run(
    home: HomeOption = DEFAULT_HOME,
    api_listen: ApiListen = None,
    p2p_listen: P2pListen = None,
    peers: Peers = None,
    max_peers: Annotated[str | None, typer.Option(metavar="N", help="Followers that may dial in.")] = None,
    peer_access: PeerAccess = None,
    allowed_peers: AllowedPeers = None,
    p2p_advertise: Annotated[
        str | None, typer.Option(metavar="MULTIADDR", help="Where peers dial it, if not where it listens.")
    ] = None,
    discover: Annotated[
        bool | None, typer.Option("--discover/--no-discover", help="Exchange addresses with peers.")
    ] = None,
    api_token_file: Annotated[str | None, _file_option("Holds the token that clients must give.")] = None,
    api_certificate_file: Annotated[str | None, _file_option("The TLS certificate chain, in PEM.")] = None,
    api_key_file: Annotated[str | None, _file_option("The certificate's private key, in PEM.")] = None,
    api_unprotected: Annotated[
        bool | None, typer.Option("--api-unprotected", help="Listen beyond loopback with no token or TLS.")
    ] = None,
    api_hosts: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="The API's own host names.")
    ] = None,
    client_rate: Annotated[
        str | None, typer.Option(metavar="N", help="Requests a second, per address.")
    ] = None,
    agent_rate: Annotated[str | None, typer.Option(metavar="N", help="Actions a second, per key.")] = None,
    archive: Annotated[bool | None, typer.Option("--archive/--no-archive", help="Prune nothing.")] = None,
    keep_history: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Of blocks and commits.")
    ] = None,
    check_every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How often it checks its stored data.")
    ] = None,
    evidence_mib: Annotated[str | None, typer.Option(metavar="N", help="Room for sealed evidence.")] = None,
    client_evidence_mib: Annotated[
        str | None, typer.Option(metavar="N", help="The same, per address.")
    ] = None,
    signature_workers: Annotated[
        str | None, typer.Option(metavar="N", help="Processes that check signatures on other cores.")
    ] = None,
    log_level: Annotated[str | None, typer.Option(metavar="debug|info|warning|error")] = None,
    log_format: Annotated[str | None, typer.Option(metavar="text|json")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --log-format json.")] = False,
) -> None:
    """Run a node until SIGTERM or Ctrl-C. It logs to standard error.

    Flags override variables such as REFUNDNET_API_LISTEN, which override node.toml in the home.
    It repairs damaged data from its peers, and waits out a full disk. Exit status 1 means that it stopped
    itself: its disk failed, it disagrees with a quorum, or another node runs its key.

    Example: refundnet node run --home ./node --log-format json
    """
    flags = {
        "api_listen": api_listen,
        "p2p_listen": p2p_listen,
        "peers": peers or None,
        "max_peers": max_peers,
        "peer_access": peer_access,
        "allowed_peers": allowed_peers,
        "p2p_advertise": p2p_advertise,
        "discover": discover,
        "api_token_file": api_token_file,
        "api_certificate_file": api_certificate_file,
        "api_key_file": api_key_file,
        "api_unprotected": api_unprotected,
        "api_hosts": api_hosts,
        "client_rate": client_rate,
        "agent_rate": agent_rate,
        "archive": archive,
        "keep_history": keep_history,
        "check_every": check_every,
        "evidence_mib": evidence_mib,
        "client_evidence_mib": client_evidence_mib,
        "signature_workers": signature_workers,
        "log_level": log_level,
        "log_format": "json" if as_json else log_format,
    }
    folder = Home(home.expanduser())
    with folder.locked():
        settings = load_settings(folder.settings_file, os.environ, flags)
        # libp2p and FastAPI take a second to import, which `init` and a mistyped setting need not wait for.
        from refundnet.node_process import NodeStopped, run_node

        # Loading the ledger makes many objects and no garbage. The node turns the collector on again.
        gc.disable()
        try:
            with _refusing(NodeStopped):
                run_node(folder, settings)
        finally:
            gc.enable()


@app.command()
def backup(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to make.")],
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonFlag = False,
) -> None:
    """Copy a node's data while it runs, and check the copy. It holds no private key.

    Example: refundnet node backup --home ./node --out monday.db
    """
    with _refusing(StorageError), working("Copying and checking"):
        contents = backups.back_up(Home(home.expanduser()), out)
    _print({"backup": str(out), **contents._asdict()}, as_json)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup of any node of this network.")],
    home: HomeOption = DEFAULT_HOME,
    lost_quorum: Annotated[
        bool,
        typer.Option(
            "--lost-quorum",
            help="Vouch that no node has newer data, so that this validator signs on from where the backup "
            "ends. Only for when a third or more of the validators have lost theirs.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a backup, and put it in place of a stopped node's data, which is set aside.

    Example: refundnet node restore monday.db --home ./node
    """
    with _refusing(StorageError), working("Copying and checking"):
        contents, earlier = backups.restore(Home(home.expanduser()), file, lost_quorum=lost_quorum)
    _print({**contents._asdict(), "set_aside": earlier and str(earlier)}, as_json)


@app.command()
def check(home: HomeOption = DEFAULT_HOME, as_json: JsonFlag = False) -> None:
    """Read all of a node's data, while it runs or not. Exit status 1 means that it is damaged.

    Damage is marked, and the node then repairs it. A clean check clears the mark.

    Example: refundnet node check --home ./node
    """
    with _refusing(StorageError), working("Checking"):
        contents = backups.check(Home(home.expanduser()))
    _print({"data": "sound", **contents._asdict()}, as_json)


@app.command()
def compact(home: HomeOption = DEFAULT_HOME, as_json: JsonFlag = False) -> None:
    """Rewrite a stopped node's data, to shrink what it stored under protocol version 1 and free its gaps.

    It needs room for a second copy. Interrupting it loses nothing.

    Example: refundnet node compact --home ./node
    """
    with _refusing(StorageError), working("Compacting") as show:
        contents, before_bytes = backups.compact(Home(home.expanduser()), show)
    _print({**contents._asdict(), "size_before_bytes": before_bytes}, as_json)


@app.command()
def reset(home: HomeOption = DEFAULT_HOME, as_json: JsonFlag = False) -> None:
    """Set a stopped node's data aside. At its next start the node fetches everything from its peers.

    Example: refundnet node reset --home ./node
    """
    earlier = backups.reset(Home(home.expanduser()))
    _print({"data": "empty", "set_aside": earlier and str(earlier)}, as_json)


@contextmanager
def _refusing(*faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except faults as error:
        raise CommandError(str(error), Status.REFUSED) from None


def _print(summary: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        print_fields(summary.items())
