"""The commands of `refundnet case` for sealed evidence."""

from pathlib import Path
from typing import Annotated

import typer

from refundnet import Client, EncryptionKey, Key, RefundnetError
from refundnet.cli.arguments import NoteOption, key_or_new
from refundnet.cli.commands.case_review import CaseArgument
from refundnet.cli.connection import TIMEOUT_S, KeyOption, NodeOption, TimeoutOption, agent_id, connect
from refundnet.cli.output import CommandError, JsonFlag, Status, print_json, say, warn
from refundnet.cli.receipts import finish, local_names
from refundnet.files.documents import blaming
from refundnet.files.durable import write_whole
from refundnet.files.keyring import Keyring
from refundnet.files.keys import ask_passphrase, is_encrypted
from refundnet.text import count_of
from refundnet.views.evidence import Sharing
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.cases.records import MAX_FILE_BYTES


def publish_key(
    key: KeyOption,
    replace: Annotated[
        bool, typer.Option("--replace", help="Make a new one, if yours is lost or stolen.")
    ] = False,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Make an encryption key, and publish it, so that evidence can be sealed for you.

    It is kept in the folder `encryption` of $REFUNDNET_KEYS. Old keys stay there, to open old files.

    Example: refundnet case publish-key --as arbiter
    """
    with connect(node, key, timeout) as client:
        present = None if replace else _present_key(client)
        finish(_publish(client, present or _new_key(client, key)), as_json)


def send(
    case: CaseArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help=f"Up to {MAX_FILE_BYTES >> 20} MiB.")],
    key: KeyOption,
    note: NoteOption = "",
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Put a file in a case, sealed so that only its parties and panel can read it. It is safe to run again.

    If you have published no encryption key, this makes and publishes one.

    Example: refundnet case send "$CASE" recall.pdf --note "The maker's recall" --as alice
    """
    with blaming(file), file.open("rb") as opened:
        data = opened.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise CommandError(
            f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB; split it, or use `case evidence`"
        )
    with connect(node, key, timeout) as client:
        if not client.is_light:
            warn("note: the readers' keys are this node's word; set REFUNDNET_GENESIS to have them proved")
        own = _present_key(client)
        if own is None:
            own = _new_key(client, key)
            if not (published := _publish(client, own)).accepted:
                finish(published, as_json)
        sent = client.send_evidence(case, data, own, note=note)
    if as_json:
        print_json(sent)
    else:
        say(f"Item {sent.number} is in the case, and on {count_of(sent.nodes or 1, 'node')}.")
        _print_sharing(sent)


def fetch(
    case: CaseArgument,
    item: Annotated[int, typer.Argument(metavar="ITEM", min=0, help="Its number in `case show`.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it. It must not exist.")],
    key: KeyOption,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Fetch a sealed file through your node, open it, and check it against its hash on the ledger.

    A party wrote it, so treat it as you would a stranger's attachment.

    Example: refundnet case fetch "$CASE" 41 --out recall.pdf --as arbiter
    """
    with connect(node, key, timeout) as client:
        data = client.fetch_evidence(case, item, Keyring().encryption_keys(client.id))
    with blaming(out):
        write_whole(out, data, private=True)
    if as_json:
        print_json({"file": out, "size_bytes": len(data)})
    else:
        say(f"Wrote {out}: {count_of(len(data), 'byte')}, with the SHA-256 that its giver signed.")


def share(
    key: KeyOption,
    case: Annotated[
        str | None, typer.Argument(metavar="[CASE]", help="By default, all your open cases.")
    ] = None,
    reader: Annotated[
        str | None, typer.Option(metavar="AGENT", help="Seal for this reader, even if the giver has.")
    ] = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Seal the files that you can read for a new panel, or for a reader with a new key.

    It signs nothing if nobody lacks a file, so it can run on a timer.

    Example: refundnet case share --as alice
    """
    if reader and case is None:
        raise CommandError("--reader needs a case; name it, as in `case share CASE --reader NAME`")
    with connect(node, key, timeout) as client:
        own, done, status = Keyring().encryption_keys(client.id), [], Status.DONE
        for each in [case] if case else [found.id for found in client.cases(client.id, open=True)]:
            try:
                done += client.share_evidence(each, own, reader=reader and agent_id(reader))
            except RefundnetError as refusal:
                if case:
                    raise
                # One case's trouble must not keep the others' panels waiting.
                warn(f"case {each}: {refusal}")
                status = Status.REFUSED
    if as_json:
        print_json(done)
    elif not done:
        say("No reader with a key lacks a file that you can read.")
    else:
        for sharing in done:
            _print_sharing(sharing)
    raise typer.Exit(status)


def share_after_appeal(client: Client, case: str) -> None:
    """The appeal stands whatever happens here, so a failure is only a warning."""
    try:
        for sharing in client.share_evidence(case, Keyring().encryption_keys(client.id)):
            _warn_of_keyless(sharing)
    except RefundnetError as error:
        warn(f"note: the new panel lacks the files: {error}; run `refundnet case share`")


def _present_key(client: Client) -> EncryptionKey | None:
    published = client.encryption_key().key
    if published is None:
        return None
    folder = Keyring().encryption_folder(client.id)
    for file in folder.glob("*.key"):
        if file.stem == published:
            return EncryptionKey.load(file)
    raise CommandError(
        f"the encryption key that you published is not in {folder}; "
        "restore it, or run `refundnet case publish-key --replace`"
    )


def _new_key(client: Client, signer: str) -> EncryptionKey:
    """It is saved before it is published, and has a passphrase unless the signing key lies in the clear."""
    keyring, key = Keyring(), EncryptionKey.generate()
    is_protected = not isinstance(client.key, Key) or is_encrypted(keyring.key_file(keyring.split(signer)[0]))
    passphrase = ask_passphrase("Passphrase for the encryption key: ", twice=True) if is_protected else None
    key.save(keyring.encryption_folder(client.id) / f"{key.id}.key", passphrase)
    return key


def _publish(client: Client, key: EncryptionKey) -> Receipt:
    return client.publish_encryption_key(key, idempotency_key=key_or_new(None))


def _print_sharing(sharing: Sharing) -> None:
    named = local_names()
    say(named(f"Item {sharing.number} is sealed for {', '.join(sharing.sealed_for) or 'nobody new'}."))
    _warn_of_keyless(sharing)


def _warn_of_keyless(sharing: Sharing) -> None:
    if sharing.keyless:
        lacking = local_names()(", ".join(sharing.keyless))
        warn(f"note: no encryption key yet for {lacking}; run `refundnet case share` once there is one")
