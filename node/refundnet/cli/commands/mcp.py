"""`refundnet mcp`: serve one key's tools to a language model."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from refundnet.cli.connection import GENESIS_VARIABLE, KeyOption, NodeOption, TimeoutOption, node_urls
from refundnet.cli.output import CommandError, warn
from refundnet.client.clients import AsyncClient
from refundnet.files.documents import blaming
from refundnet.files.keyring import Keyring
from refundnet.mcp.evidence_folder import EvidenceFolder
from refundnet.mcp.limits import Budget, Limits, units
from refundnet_protocol.durations import parse_duration

# Below the time for which hosts commonly wait, so that the model hears "pending" and not a bare time-out.
_TIMEOUT_S = 20.0


def _limit(text: str) -> Any:
    return typer.Option(metavar="ASSET=AMOUNT", help=f"{text} Repeatable.")


def mcp(
    key: KeyOption = "",
    budget: Annotated[
        list[str] | None,
        _limit("The most to spend in one window; by default a worker key's limit, or else nothing."),
    ] = None,
    budget_window: Annotated[str, typer.Option(metavar="DURATION", help="Such as 7d, or forever.")] = "1d",
    max_amount: Annotated[list[str] | None, _limit("The most for one action.")] = None,
    max_trade: Annotated[list[str] | None, _limit("The largest trade to sign.")] = None,
    spending_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where spending is counted; by default among the keys."),
    ] = None,
    evidence_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Lets the model read sealed evidence, and send the files in this folder."
        ),
    ] = None,
    node: NodeOption = None,
    genesis: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar=GENESIS_VARIABLE,
            help="The network's genesis file, so as to trust no node.",
        ),
    ] = None,
    timeout: TimeoutOption = _TIMEOUT_S,
    as_json: Annotated[bool, typer.Option("--json", help="Changes nothing: MCP is JSON already.")] = False,
) -> None:
    """Serve tools to a language model over standard input and output. The key stays in this process.

    Give it a worker key, from `refundnet key grant`. The ledger then holds the model to that key's limits.

    Example: refundnet mcp --as model@alice --max-amount credit=50
    """
    if find_spec("mcp") is None:
        raise CommandError("the MCP server is an extra; get it with: pip install 'refundnet[mcp]'")
    # The option is not marked as required, so that a missing extra is reported before a missing key.
    if not key:
        raise CommandError("say whose key the model uses, with --as KEY")
    with blaming("--budget-window"):
        if not (window_ms := parse_duration(budget_window)):
            raise ValueError("must be above zero")
    limits = Limits(
        _by_asset("--budget", budget),
        window_ms,
        _by_asset("--max-amount", max_amount),
        _by_asset("--max-trade", max_trade),
    )
    keyring = Keyring()
    signer, agent = keyring.signer(key)
    leaves_it_to_the_ledger = agent is not None and not limits.budget
    # A cap on a misspelt asset would leave the right one uncapped.
    stray = sorted({*limits.max_amount, *limits.max_trade} - {*limits.budget})
    if stray and not leaves_it_to_the_ledger:
        raise CommandError(
            f"{stray[0]} has a limit but no budget; check its name, or add --budget {stray[0]}=0"
        )
    client = AsyncClient(
        node_urls(node), signer, agent=agent, timeout=timeout, genesis=genesis and genesis.expanduser()
    )
    spending = Budget(spending_file or keyring.directory / "spending.db", limits)
    evidence = None
    if evidence_dir is not None:
        with blaming("--evidence-dir"):
            folder = _evidence_folder(evidence_dir, keyring, key, spending.path)
            evidence = EvidenceFolder(folder, keyring.encryption_keys(client.id))
        if not evidence.keys:
            warn(f"{keyring.encryption_folder(client.id)} has no key; run `refundnet case publish-key`.")
    if not limits.budget and not leaves_it_to_the_ledger:
        warn("There is no --budget, so the model can neither refund nor pay.")

    import trio

    from refundnet.mcp.server import serve

    trio.run(serve, client, spending, evidence)


def _evidence_folder(given: Path, keyring: Keyring, key: str, spending_file: Path) -> Path:
    folder = given.expanduser().resolve()
    if not folder.is_dir():
        raise ValueError(f"{given} is not a folder")
    private = [Path(keyring.split(key)[0]).expanduser(), spending_file]
    private += [Path(name) for name in [os.environ.get("REFUNDNET_PASSPHRASE_FILE")] if name]
    holds_secrets = any(file.is_file() and file.resolve().parent == folder for file in private)
    if holds_secrets or folder.is_relative_to(keyring.directory.resolve()):
        raise ValueError(
            "the model could send any file there, so give it a folder apart from keys and budget"
        )
    return folder


def _by_asset(option: str, given: Sequence[str] | None) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for pair in given or ():
        asset, _, amount = (part.strip() for part in pair.rpartition("="))
        with blaming(option):
            if not asset or asset in amounts:
                raise ValueError("write ASSET=AMOUNT, once for each asset, such as credit=200")
            amounts[asset] = units(amount)
    return amounts
