"""`refundnet export`."""

from hashlib import sha256
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.connection import TIMEOUT_S, NodeOption, connect
from refundnet.cli.output import JsonFlag, print_fields, print_json, working
from refundnet.files.documents import blaming
from refundnet.files.durable import write_whole
from refundnet.packs import container


def export(
    id: Annotated[str, typer.Argument(metavar="ID", help="A receipt's, a payment's or a case's id.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the ZIP.")],
    height: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="A case or a payment as it stood at this height.")
    ] = None,
    node: NodeOption = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for a certified checkpoint.")
    ] = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Write the evidence pack of a receipt, a case, or a payment's last decision.

    It waits for a certified checkpoint, and exits 3 if the time runs out. It replaces an earlier pack
    at FILE, and no other file.

    Example: refundnet export RECEIPT_ID --node http://127.0.0.1:7401 --out refund.zip
    """
    with blaming(out):
        _check_replaceable(out)
    with connect(node, timeout=timeout) as client, working("Waiting for a certified checkpoint"):
        pack = client.export(id, height=height)
    with blaming(out):
        write_whole(out, pack, replace=True)
    manifest = container.read_manifest(container.read_members(pack)[container.MANIFEST])
    written = {name: manifest.get(name) for name in ("kind", "id", "height")}
    written |= {"file": str(out), "bytes": len(pack), "sha256": sha256(pack).hexdigest()}
    if as_json:
        print_json(written)
    else:
        print_fields(written.items())


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(container.MAX_MANIFEST_BYTES)
        if not start or container.starts_like_pack(start):
            return
    raise ValueError("it exists already, and is not a pack; move it away or choose another name")
