"""The arguments that several commands take, and what stands in for one that is left out."""

import hashlib
import secrets
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.output import CommandError
from refundnet.client.clients import Client
from refundnet.files.documents import blaming
from refundnet_protocol.limits import MAX_NOTE_BYTES

AgentArgument = Annotated[str, typer.Argument(metavar="AGENT", help="A name, a key file or a did:key.")]
AmountArgument = Annotated[str, typer.Argument(metavar="AMOUNT", help="In whole units, such as 4.02.")]
AssetOption = Annotated[
    str | None, typer.Option("--asset", metavar="NAME", help="Needed if the network has several.")
]
WhoseArgument = Annotated[
    str, typer.Argument(metavar="AGENT", envvar="REFUNDNET_KEY", help="A name, a key file or a did:key.")
]
NoteOption = Annotated[
    str,
    typer.Option(
        "--note", metavar="TEXT", help=f"Up to {MAX_NOTE_BYTES} bytes, which every member can read."
    ),
]
FromOption = Annotated[
    str | None, typer.Option("--from", metavar="DATE", help="The first day, as 2026-12-01, or an instant.")
]
ToOption = Annotated[
    str | None, typer.Option("--to", metavar="DATE", help="The last day, or the first instant left out.")
]
ZoneOption = Annotated[
    str, typer.Option("--tz", metavar="ZONE", help="The days' time zone, such as Europe/Paris or +05:30.")
]
# For an action that cannot take effect twice, whatever its key.
OptionalKeyOption = Annotated[
    str | None, typer.Option("--idempotency-key", "-k", metavar="TEXT", help="Your own name for this action.")
]


def key_or_new(idempotency_key: str | None) -> str:
    return secrets.token_hex(16) if idempotency_key is None else idempotency_key


def only_asset(client: Client) -> str:
    names = [asset.name for asset in client.network().assets]
    if len(names) > 1:
        raise CommandError(f"this network has several assets; choose one with --asset: {', '.join(names)}")
    return names[0]


def file_hash(file: Path) -> str:
    with blaming(file), file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
