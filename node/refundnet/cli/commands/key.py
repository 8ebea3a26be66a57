"""`refundnet key`: private keys, and local names for other agents. `key_account.py` has the rest."""

from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.commands import key_account
from refundnet.cli.output import CommandError, JsonFlag, print_json, print_table, say, warn
from refundnet.files.keyring import Entry, Keyring
from refundnet.files.keys import Key, ask_passphrase, is_encrypted
from refundnet.files.ssh_agent import SshAgentKey

app = typer.Typer(
    help="""Make keys, name other agents, and manage an account's keys.

Names are kept in $REFUNDNET_KEYS, or else ~/.refundnet/keys. Wherever a command wants a key or an agent, it
takes a name or the path of a key file; for an agent, a did:key serves too. KEY@ACCOUNT signs for an account
as its worker, its recovery key or its new key, and ssh:NAME signs with a key that the ssh-agent holds.

Example: refundnet key new alice"""
)

NameOrFile = Annotated[str, typer.Argument(help="A local name, or a key file.")]


@app.command()
def new(
    name: Annotated[str | None, typer.Argument(help="The local name to keep it under.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep it in this file instead.")] = None,
    encrypted: Annotated[bool, typer.Option("--encrypt", help="Protect it with a passphrase.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a private key, and print its public id.

    Example: refundnet key new alice
    """
    if (name is None) == (out is None):
        raise CommandError("give either a name or --out FILE, such as `refundnet key new alice`")
    key, passphrase = Key.generate(), _new_passphrase() if encrypted else None
    if out is None:
        entry = Keyring().add_key(name or "", key, passphrase)
    else:
        key.save(out, passphrase)
        entry = Entry(out.stem, key.id, True, out)
    _print_entry(entry, as_json)
    if not as_json:
        warn(f"The private key is in {entry.file}. Back it up, and share only the id above.")


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="The local name to give.")],
    agent: Annotated[str, typer.Argument(help="The other agent's did:key.")],
    as_json: JsonFlag = False,
) -> None:
    """Give another agent's id a local name.

    Example: refundnet key add bob did:key:z6MkiTBz1ymuepAQ4HEHYSF1H8quG5GLVVQR3djdX3mDooWp
    """
    _print_entry(Keyring().add_agent(name, agent), as_json)


@app.command()
def encrypt(name: NameOrFile, as_json: JsonFlag = False) -> None:
    """Protect a key file with a passphrase.

    Whatever uses the key then takes the passphrase as this does: from the file that
    $REFUNDNET_PASSPHRASE_FILE names, from $REFUNDNET_PASSPHRASE, or from the terminal.

    Example: refundnet key encrypt alice
    """
    file = Keyring().key_file(name)
    if is_encrypted(file):
        raise CommandError(f"{file} is encrypted already; to change its passphrase, decrypt it first")
    Key.load(file).save(file.resolve(), _new_passphrase(), replace=True)
    _print_entry(Keyring().entry(name), as_json)


@app.command()
def decrypt(name: NameOrFile, as_json: JsonFlag = False) -> None:
    """Remove a key file's passphrase.

    Example: refundnet key decrypt alice
    """
    file = Keyring().key_file(name)
    Key.load(file).save(file.resolve(), replace=True)
    _print_entry(Keyring().entry(name), as_json)


@app.command()
def show(name: NameOrFile, as_json: JsonFlag = False) -> None:
    """Print a key's public id.

    Example: refundnet key show alice
    """
    _print_entry(Keyring().entry(name), as_json)


@app.command("list")
def list_keys(as_json: JsonFlag = False) -> None:
    """List the local names.

    Example: refundnet key list
    """
    keyring = Keyring()
    entries = keyring.entries()
    if as_json:
        print_json([entry._asdict() for entry in entries])
    elif entries:
        rows = [(entry.name, entry.id, "yes" if entry.private else "no") for entry in entries]
        print_table(("name", "id", "can sign"), rows)
    else:
        say(f"No keys in {keyring.directory}. Make one with `refundnet key new NAME`.")


@app.command()
def ssh(as_json: JsonFlag = False) -> None:
    """List the ssh-agent's Ed25519 keys. Name one with `key add NAME ID`, and sign with --as ssh:NAME.

    Example: refundnet key ssh
    """
    keys = SshAgentKey.list()
    if as_json:
        print_json([{"id": key.id, "comment": key.comment} for key in keys])
    elif keys:
        print_table(("id", "comment"), [(key.id, key.comment) for key in keys])
    else:
        say("The ssh-agent holds no Ed25519 key. Add one with ssh-add.")


app.add_typer(key_account.commands)


def _new_passphrase() -> str:
    return ask_passphrase("New passphrase: ", twice=True)


def _print_entry(entry: Entry, as_json: bool) -> None:
    if as_json:
        print_json(entry._asdict())
    else:
        say(entry.id)
