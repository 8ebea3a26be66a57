"""`refundnet verify`. It stands apart from `export` so that it imports no HTTP client."""

from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.output import CommandError, JsonFlag, Status, print_json, say
from refundnet.packs import FalsePack, verify_pack
from refundnet.views.codec import to_json


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The pack.")],
    genesis: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            envvar="REFUNDNET_GENESIS",
            help="The network's genesis file, from a source that you trust.",
        ),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Check an evidence pack against the genesis file alone, and say what it proves and what it does not.

    It needs no network, and exits 1 if the pack is false.

    Example: refundnet verify refund.zip --genesis genesis.json
    """
    try:
        pack = verify_pack(file, genesis)
    except FalsePack as error:
        if as_json:
            print_json({"valid": False, "reason": str(error)})
        raise CommandError(f"{file} proves nothing: {error}", Status.REFUSED) from None
    if as_json:
        print_json({"valid": True, **to_json(pack)})
        return
    say(
        f"VERIFIED: checkpoint {pack.checkpoint_height} is signed by {', '.join(pack.signers)}.", "bold green"
    )
    # The summary's last paragraph only says to run this command.
    for line in ["", *pack.summary.rpartition("\n\n")[0].split("\n")]:
        say(line)
