"""`refundnet key`, on the ledger: an account's workers, its rotation and its recovery."""

from typing import Annotated

import typer

from refundnet.cli.connection import (
    READ_TIMEOUT_S,
    TIMEOUT_S,
    IdempotencyKeyOption,
    KeyOption,
    NodeOption,
    TimeoutOption,
    agent_id,
    connect,
)
from refundnet.cli.output import CommandError, JsonFlag, print_json, warn
from refundnet.cli.receipts import finish, print_facts
from refundnet.files.keyring import Keyring
from refundnet.views.account_words import account_facts

commands = typer.Typer()

WorkerArgument = Annotated[str, typer.Argument(metavar="WORKER", help="Its name, key file or did:key.")]


@commands.command()
def account(
    agent: Annotated[str, typer.Argument(metavar="ACCOUNT", envvar="REFUNDNET_KEY", help="A name or an id.")],
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show an account's keys, what each worker has left, and any freeze or recovery.

    Example: refundnet key account shop
    """
    with connect(node, timeout=READ_TIMEOUT_S) as client:
        found = client.account(agent_id(agent))
    if as_json:
        print_json(found)
    else:
        print_facts(account_facts(found))


@commands.command()
def grant(
    worker: WorkerArgument,
    actions: Annotated[
        list[str], typer.Option("--action", metavar="NAME", help="What it may do. Repeat it, or use commas.")
    ],
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    limits: Annotated[
        list[str] | None,
        typer.Option("--limit", metavar="ASSET=AMOUNT", help="An asset with no limit is closed. Repeatable."),
    ] = None,
    per: Annotated[str, typer.Option(metavar="DURATION", help="The limits' window, or forever.")] = "1d",
    valid_for: Annotated[str, typer.Option(metavar="DURATION", help="When the key expires.")] = "forever",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Add a worker key to your account, or replace its rights. It then signs with --as WORKER@ACCOUNT.

    Example: refundnet key grant till --action refund --limit credit=50 --valid-for 30d --as shop -k till-1
    """
    names = [name.strip() for given in actions for name in given.split(",") if name.strip()]
    by_asset: dict[str, str] = {}
    for pair in limits or ():
        asset, _, amount = (part.strip() for part in pair.rpartition("="))
        if not asset or asset in by_asset:
            raise CommandError("--limit: write ASSET=AMOUNT, once for each asset, such as credit=50")
        by_asset[asset] = amount
    with connect(node, key, timeout) as client:
        receipt = client.add_key(
            Keyring().key_id(worker),
            actions=names,
            limits=by_asset,
            per=per,
            valid_for=valid_for,
            idempotency_key=idempotency_key,
        )
    finish(receipt, as_json)


@commands.command()
def revoke(
    worker: WorkerArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Remove a worker key from your account.

    Example: refundnet key revoke till --as shop -k till-gone
    """
    with connect(node, key, timeout) as client:
        receipt = client.remove_key(Keyring().key_id(worker), idempotency_key=idempotency_key)
    finish(receipt, as_json)


@commands.command()
def rotate(
    new_key: Annotated[str, typer.Argument(metavar="NEW_KEY", help="One of your own keys: it signs too.")],
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    remove_workers: Annotated[
        bool, typer.Option("--remove-workers", help="After a leak: the thief may have added some.")
    ] = False,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Replace your account's key. The account keeps its id, and all that it has and owes.

    Example: refundnet key rotate shop2 --as shop -k rotate-1
    """
    signer, _ = Keyring().signer(new_key)
    with connect(node, key, timeout) as client:
        receipt = client.rotate_key(signer, remove_workers=remove_workers, idempotency_key=idempotency_key)
    if receipt.accepted and not as_json:
        new, _ = Keyring().split(new_key)
        warn(f"From now on, sign with --as {new}@{Keyring().names().get(client.id, client.id)}")
    finish(receipt, as_json)


@commands.command("set-recovery")
def set_recovery(
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    threshold: Annotated[
        int, typer.Option(min=0, help="How many must agree. 0, with no keys, ends recovery.")
    ],
    keys: Annotated[list[str] | None, typer.Argument(metavar="KEYS...", help="Names or ids.")] = None,
    delay: Annotated[str, typer.Option(metavar="DURATION", help="Before a new key takes over.")] = "3d",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Name the keys that can freeze your account and replace its key. Together they outrank your key.

    Example: refundnet key set-recovery ann ben cai --threshold 2 --delay 3d --as shop -k recovery-1
    """
    ids = [Keyring().key_id(each) for each in keys or ()]
    with connect(node, key, timeout) as client:
        receipt = client.set_recovery(ids, threshold=threshold, delay=delay, idempotency_key=idempotency_key)
    finish(receipt, as_json)


@commands.command()
def freeze(
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a recovery key, vote to stop an account's key and its workers at once.

    Example: refundnet key freeze --as ann@shop -k freeze-ann
    """
    with connect(node, key, timeout) as client:
        receipt = client.freeze(idempotency_key=idempotency_key)
    finish(receipt, as_json)


@commands.command()
def unfreeze(
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a recovery key, vote to end a freeze early.

    Example: refundnet key unfreeze --as ann@shop -k unfreeze-ann
    """
    with connect(node, key, timeout) as client:
        receipt = client.unfreeze(idempotency_key=idempotency_key)
    finish(receipt, as_json)


@commands.command()
def recover(
    new_key: Annotated[str, typer.Argument(metavar="NEW_KEY", help="Its name, key file or did:key.")],
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a recovery key, vote for a new key. After the delay it replaces the account's key and its workers.

    Example: refundnet key recover shop2 --as ann@shop -k recover-ann
    """
    with connect(node, key, timeout) as client:
        receipt = client.recover(Keyring().key_id(new_key), idempotency_key=idempotency_key)
    finish(receipt, as_json)


@commands.command("cancel-recovery")
def cancel_recovery(
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """As a recovery key, vote to drop the new key, or the new recovery keys, that wait out the delay.

    Example: refundnet key cancel-recovery --as ann@shop -k cancel-ann
    """
    with connect(node, key, timeout) as client:
        receipt = client.cancel_recovery(idempotency_key=idempotency_key)
    finish(receipt, as_json)
