"""The options that every client command shares, and the client that they make."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from refundnet import Client, Offer, Trade
from refundnet.cli.labels import READER
from refundnet.client.core import DEFAULT_TIMEOUT_S
from refundnet.files.documents import blaming, read_document
from refundnet.files.keyring import Keyring
from refundnet.views.ids import is_id

DEFAULT_NODE = "http://127.0.0.1:7401"
GENESIS_VARIABLE = "REFUNDNET_GENESIS"
TIMEOUT_S = DEFAULT_TIMEOUT_S
READ_TIMEOUT_S = 10.0
_NAMES_TIMEOUT_S = 3.0

NodeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--node",
        metavar="URL",
        envvar="REFUNDNET_NODE",
        help=f"A node's API, by default {DEFAULT_NODE}. Repeat it to name others to fall back on.",
    ),
]
KeyOption = Annotated[
    str,
    typer.Option(
        "--as",
        metavar="KEY",
        envvar="REFUNDNET_KEY",
        help="Who signs: a name, a key file or ssh:NAME. Add @ACCOUNT to sign for an account.",
    ),
]
IdempotencyKeyOption = Annotated[
    str,
    typer.Option(
        "--idempotency-key", "-k", metavar="TEXT", help="Your name for this action. With it, a retry is safe."
    ),
]
TimeoutOption = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", min=0, help="How long to wait for the verdict.")
]
TradeArgument = Annotated[str, typer.Argument(metavar="TRADE", help="A trade's id, or its file.")]


def node_urls(nodes: list[str] | None) -> list[str]:
    return [url for given in nodes or [DEFAULT_NODE] for url in given.split(",") if url.strip()]


def connect(nodes: list[str] | None, key: str | None = None, timeout: float = TIMEOUT_S) -> Client:
    """The token, the CA file and the genesis file come from the environment."""
    READER.set(partial(Client, node_urls(nodes), timeout=_NAMES_TIMEOUT_S))
    signer, agent = (None, None) if key is None else Keyring().signer(key)
    return Client(node_urls(nodes), signer, agent=agent, timeout=timeout, genesis=genesis_file())


def genesis_file() -> Path | None:
    """With one, a command is a light client."""
    name = os.environ.get(GENESIS_VARIABLE, "").strip()
    return Path(name).expanduser() if name else None


def agent_id(spelling: str) -> str:
    """The did:key that a local name, a key file or a did:key stands for."""
    return Keyring().agent(spelling)


def read_trade(spelling: str) -> Offer | Trade | str:
    if is_id(spelling.strip()):
        return spelling.strip()
    if not Path(spelling).exists():
        raise ValueError(f"{spelling[:200]!r} is neither a trade's id, which is 64 hex digits, nor a file")
    document = read_document(Path(spelling))
    with blaming(spelling):
        return (Offer if document.get("document") == "refundnet offer" else Trade).from_dict(document)
