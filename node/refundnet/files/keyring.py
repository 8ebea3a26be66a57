"""Local names that stand for keys: NAME.key holds one of your own, and NAME.pub another agent's id."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from refundnet.files.documents import FileError, blaming, read_document, write_document
from refundnet.files.formats import headed, open_headed
from refundnet.files.keys import EncryptionKey, Key, read_public_key
from refundnet.files.ssh_agent import SshAgentKey
from refundnet_protocol import fields
from refundnet_protocol.keys import Signer, from_did, to_did

KEYS_VARIABLE = "REFUNDNET_KEYS"
_IN_AGENT = "ssh:"

# No dot, colon or slash, so a name is never mistaken for a path or a did:key.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Entry(NamedTuple):
    name: str
    id: str
    private: bool
    file: Path


class Keyring:
    """The folder `$REFUNDNET_KEYS`, or else ~/.refundnet/keys."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or Path(os.environ.get(KEYS_VARIABLE) or "~/.refundnet/keys").expanduser()

    def add_key(self, name: str, key: Key, passphrase: str | None = None) -> Entry:
        file = self._free_file(name, ".key")
        key.save(file, passphrase)
        return Entry(name, key.id, True, file)

    def add_agent(self, name: str, agent: str) -> Entry:
        agent = to_did(from_did(agent.strip()))
        file = self._free_file(name, ".pub")
        write_document(file, headed("agent", {"id": agent}), private=True)
        return Entry(name, agent, False, file)

    def entries(self) -> list[Entry]:
        return [_read_entry(file) for file in self._files()]

    def entry(self, name_or_file: str) -> Entry:
        return _read_entry(self._find(name_or_file))

    def key(self, name_or_file: str) -> Key:
        """The private key under a local name, or in a file."""
        return Key.load(self.key_file(name_or_file))

    def split(self, spelling: str) -> tuple[str, str | None]:
        """The two halves of KEY@ACCOUNT. A file may have an @ in its name too."""
        key, at, account = spelling.strip().rpartition("@")
        if not at or Path(spelling).expanduser().exists():
            return spelling, None
        if not key or not account:
            raise FileError(f"{spelling[:200]!r} lacks a half: write KEY@ACCOUNT, such as till@shop")
        return key, account

    def signer(self, spelling: str) -> tuple[Signer, str | None]:
        """The key and the account in KEY or KEY@ACCOUNT. `ssh:KEY` is a key that the ssh-agent holds."""
        key, account = self.split(spelling)
        agent = None if account is None else self.key_id(account)
        return SshAgentKey(self.key_id(key)) if key.startswith(_IN_AGENT) else self.key(key), agent

    def key_file(self, name_or_file: str) -> Path:
        if name_or_file.startswith("did:") or (file := self._find(name_or_file)).suffix == ".pub":
            raise FileError(f"{name_or_file} is only a public id; signing needs one of your own keys")
        return file

    def agent(self, spelling: str) -> str:
        """The id that a did:key, a local name or a key file stands for; in KEY@ACCOUNT, the account's."""
        key, account = self.split(spelling)
        return self.key_id(account or key)

    def key_id(self, spelling: str) -> str:
        """As `agent`, but in KEY@ACCOUNT it is the key's."""
        spelling = self.split(spelling)[0].strip().removeprefix(_IN_AGENT)
        return to_did(from_did(spelling)) if spelling.startswith("did:") else self.entry(spelling).id

    def names(self) -> dict[str, str]:
        """Local names by did:key, for display. A damaged file only loses its name."""
        names: dict[str, str] = {}
        for file in self._files():
            try:
                names.setdefault(_read_entry(file).id, file.stem)
            except FileError:
                continue
        return names

    def encryption_folder(self, agent: str) -> Path:
        """Where an agent's encryption keys are, each in a file named for its public half."""
        return self.directory / "encryption" / agent.removeprefix("did:key:")

    def encryption_keys(self, agent: str) -> list[EncryptionKey]:
        """Its present key, and those that it has replaced."""
        return [EncryptionKey.load(file) for file in sorted(self.encryption_folder(agent).glob("*.key"))]

    def _files(self) -> list[Path]:
        return sorted([*self.directory.glob("*.key"), *self.directory.glob("*.pub")])

    def _named(self, name: str) -> Path | None:
        files = (self.directory / f"{name}{suffix}" for suffix in (".key", ".pub"))
        return next((file for file in files if file.exists()), None)

    def _find(self, name_or_file: str) -> Path:
        if not _NAME.fullmatch(name_or_file):
            return Path(name_or_file).expanduser()
        file = self._named(name_or_file)
        if file is None:
            raise FileError(
                f"no key is named {name_or_file} in {self.directory}; make one with `refundnet key new "
                f"{name_or_file}`, or name another agent with `refundnet key add {name_or_file} DID`"
            )
        return file

    def _free_file(self, name: str, suffix: str) -> Path:
        if not _NAME.fullmatch(name):
            raise FileError(f"{name[:80]!r} is not a name: use up to 64 ASCII letters, digits, _ and -")
        if taken := self._named(name):
            raise FileError(f"the name {name} is taken by {taken}; choose another")
        return self.directory / f"{name}{suffix}"


def _read_entry(file: Path) -> Entry:
    if file.suffix != ".pub":
        return Entry(file.stem, to_did(read_public_key(file)), True, file)
    with blaming(file):
        agent = open_headed("agent", read_document(file), ("id",)).required("id", fields.agent)
    return Entry(file.stem, to_did(agent), False, file)
