"""`refundnet money reserve`: the issuer of an asset that tokens back."""

import logging
import re
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.arguments import AssetOption, only_asset
from refundnet.cli.connection import GENESIS_VARIABLE, KeyOption, NodeOption, connect, genesis_file
from refundnet.cli.output import JsonFlag, print_fields, print_json
from refundnet.errors import RefundnetError
from refundnet.files.documents import blaming, decode_text, read_limited

_MAX_KEY_FILE_BYTES = 1024
_PRIVATE_KEY = re.compile(r"(?:0[xX])?([0-9a-fA-F]{64})")


def run_reserve(
    key: KeyOption,
    chain: Annotated[
        str, typer.Option(metavar="URL", envvar="REFUNDNET_CHAIN", help="The JSON-RPC of the chain's node.")
    ],
    reserve_key: Annotated[
        Path, typer.Option(metavar="FILE", help="Holds the reserve's private key, in hex.")
    ],
    start_block: Annotated[
        int, typer.Option(metavar="NUMBER", min=0, help="A block from before the first deposit.")
    ],
    journal: Annotated[Path, typer.Option(metavar="FILE", help="Where it keeps its place.")] = Path(
        "reserve.db"
    ),
    once: Annotated[bool, typer.Option("--once", help="Catch up and stop; exit 1 on a problem.")] = False,
    asset: AssetOption = None,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """As the issuer, issue each deposit and pay each redemption, until Ctrl-C. It is safe to kill.

    Example: refundnet money reserve --chain $URL --reserve-key reserve.hex --start-block 0 --as issuer
    """
    if genesis_file() is None:
        raise ValueError(f"set {GENESIS_VARIABLE} to the genesis file, or a node could invent a redemption")
    try:
        from refundnet.rails.evm import EvmRail, Issuer
    except ModuleNotFoundError as error:
        raise RefundnetError(str(error)) from error
    from eth_account import Account

    with blaming(reserve_key):
        # The error must not quote the file, which may hold a key with one wrong character.
        found = _PRIVATE_KEY.fullmatch(decode_text(read_limited(reserve_key, _MAX_KEY_FILE_BYTES)).strip())
        if found is None:
            raise ValueError("it must hold only the reserve's private key, which is 64 hex digits")
        account = Account.from_key(found[1])
    with connect(node, key) as client:
        asset = asset or only_asset(client)
        backing = client.backing(asset)
        rail = EvmRail(
            chain, account, network=backing.network, token=backing.token, asset=asset, start_block=start_block
        )
        with Issuer(client, rail, journal) as issuer:
            if not once:
                logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
                issuer.run()
                return
            passes = [issuer.run_once()]
            while passes[-1].is_behind and not passes[-1].problems:
                passes.append(issuer.run_once())
    counts = {
        "deposits": sum(len(each.handled) for each in passes),
        "redemptions": sum(len(each.sent) for each in passes),
        "waiting": passes[-1].waiting,
    }
    if as_json:
        print_json(counts)
    else:
        print_fields(counts.items())
    if passes[-1].problems:
        raise typer.Exit(1)
