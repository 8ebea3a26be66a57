"""An agent's or a validator's private key, and the file that keeps it, in the clear or encrypted."""

import getpass
import os
import re
import secrets
import sys
import unicodedata
from pathlib import Path
from typing import Any, Self

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey
from nacl.pwhash import argon2id
from nacl.secret import SecretBox

from refundnet.files.documents import blaming, decode_text, read_document, write_document
from refundnet.files.formats import headed, open_headed
from refundnet_protocol import fields
from refundnet_protocol.fields import Fields
from refundnet_protocol.keys import SEED_BYTES, SigningKey

PASSPHRASE_VARIABLE = "REFUNDNET_PASSPHRASE"
PASSPHRASE_FILE_VARIABLE = "REFUNDNET_PASSPHRASE_FILE"

_SCHEME = "argon2id-secretbox"
_PASSES, _MEMORY_MIB = 3, 64
# A file says what it costs to open, so that must have a limit.
_MAX_PASSES, _MAX_MEMORY_MIB = 16, 1024
_BOX_BYTES = SecretBox.NONCE_SIZE + SEED_BYTES + SecretBox.MACBYTES
_MAX_SECRET_FILE_BYTES = 4096


class Key(SigningKey):
    """An Ed25519 key. `id` is its public half as a did:key, which is safe to share."""

    @classmethod
    def generate(cls) -> Self:
        """A new key, from the system's source of randomness."""
        return cls(secrets.token_bytes(SEED_BYTES))

    @classmethod
    def load(cls, path: str | os.PathLike[str], passphrase: str | None = None) -> Self:
        """Read a key file. One that other users could read is refused, as ssh refuses it.

        Without `passphrase`, an encrypted file's comes from the file that $REFUNDNET_PASSPHRASE_FILE names,
        from $REFUNDNET_PASSPHRASE, or from the terminal.
        """
        path = Path(path)
        with blaming(path):
            document = _open(path)
            key = cls(_read_seed(path, document, passphrase))
            if document.required("id", fields.agent) != key.public:
                raise document.error("seed", "does not match the id; restore this file from a backup")
        return key

    def save(
        self, path: str | os.PathLike[str], passphrase: str | None = None, *, replace: bool = False
    ) -> None:
        """Write a file that only its owner can read. An existing file is kept, unless `replace` is set."""
        secret = {"seed": self.seed.hex()} if passphrase is None else _encrypt(self.seed, passphrase)
        write_document(Path(path), headed("key", {"id": self.id, **secret}), private=True, replace=replace)


def read_public_key(path: Path) -> bytes:
    """It needs no passphrase. A file in the clear is checked whole."""
    with blaming(path):
        document = _open(path)
        return (
            document.required("id", fields.agent) if "encrypted" in document.data else Key.load(path).public
        )


def is_encrypted(path: Path) -> bool:
    with blaming(path):
        return "encrypted" in _open(path).data


def ask_passphrase(prompt: str, *, twice: bool = False) -> str:
    if file := os.environ.get(PASSPHRASE_FILE_VARIABLE):
        return read_secret(Path(file))
    if passphrase := os.environ.get(PASSPHRASE_VARIABLE):
        return passphrase
    if sys.stdin is None or not sys.stdin.isatty():
        raise ValueError(f"a passphrase is needed; set {PASSPHRASE_FILE_VARIABLE} or {PASSPHRASE_VARIABLE}")
    try:
        passphrase = getpass.getpass(prompt)
        if twice and getpass.getpass("The same again: ") != passphrase:
            raise ValueError("the two passphrases differ; try again")
    except EOFError:
        raise ValueError("no passphrase was typed") from None
    return passphrase


def read_secret(path: Path) -> str:
    """A passphrase or a token, from a file that holds nothing else. The line's end is no part of it."""
    with blaming(path), path.open("rb") as file:
        data = file.read(_MAX_SECRET_FILE_BYTES + 1)
        secret = decode_text(data).strip("\n") if len(data) <= _MAX_SECRET_FILE_BYTES else ""
        if not secret or "\n" in secret:
            raise ValueError(f"it must hold one line, of 1 to {_MAX_SECRET_FILE_BYTES} bytes")
    return secret


def _open(path: Path) -> Fields:
    return open_headed("key", read_document(path), ("id", "seed", "encrypted"))


def _hex(table: Fields, name: str, size_bytes: int) -> bytes:
    text = table.required(name, fields.text).strip()
    # No message quotes the value: errors end up in logs.
    if not re.fullmatch(f"[0-9a-fA-F]{{{2 * size_bytes}}}", text):
        raise table.error(name, f"must be {2 * size_bytes} hexadecimal digits")
    return bytes.fromhex(text)


def _box(passphrase: str, salt: bytes, passes: int, memory_mib: int) -> SecretBox:
    if not passphrase:
        raise ValueError("the passphrase is empty")
    # One system types é as one character, and another as two.
    typed = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return SecretBox(argon2id.kdf(SecretBox.KEY_SIZE, typed, salt, passes, memory_mib << 20))


def _encrypt(seed: bytes, passphrase: str) -> dict[str, Any]:
    salt = secrets.token_bytes(argon2id.SALTBYTES)
    box = _box(passphrase, salt, _PASSES, _MEMORY_MIB).encrypt(seed)
    costs = {"passes": _PASSES, "memory_mib": _MEMORY_MIB}
    return {"encrypted": {"scheme": _SCHEME, **costs, "salt": salt.hex(), "box": box.hex()}}


def _decrypt(document: Fields, passphrase: str) -> bytes:
    table = Fields(document.data["encrypted"], "encrypted", ("scheme", "passes", "memory_mib", "salt", "box"))
    if table.required("scheme", fields.text) != _SCHEME:
        raise table.error("scheme", f"this release reads only {_SCHEME}; upgrade refundnet")
    passes = table.required("passes", fields.integer(1, _MAX_PASSES))
    memory_mib = table.required("memory_mib", fields.integer(1, _MAX_MEMORY_MIB))
    salt, box = _hex(table, "salt", argon2id.SALTBYTES), _hex(table, "box", _BOX_BYTES)
    try:
        return _box(passphrase, salt, passes, memory_mib).decrypt(box)
    except CryptoError:
        raise ValueError("the passphrase is wrong, or the file is damaged") from None


class EncryptionKey:
    """An X25519 key, to which evidence is sealed. It signs nothing. `id` is its public half, in hex."""

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.public = bytes(PrivateKey(secret).public_key)
        self.id = self.public.hex()

    def __repr__(self) -> str:
        return f"EncryptionKey({self.id})"

    @classmethod
    def generate(cls) -> Self:
        """A new key, from the system's source of randomness."""
        return cls(bytes(PrivateKey.generate()))

    @classmethod
    def load(cls, path: str | os.PathLike[str], passphrase: str | None = None) -> Self:
        """Read its file, with the care and the passphrase of `Key.load`."""
        path = Path(path)
        with blaming(path):
            document = open_headed("encryption key", read_document(path), ("id", "seed", "encrypted"))
            key = cls(_read_seed(path, document, passphrase))
            if _hex(document, "id", PublicKey.SIZE) != key.public:
                raise document.error("seed", "does not match the id; restore this file from a backup")
        return key

    def save(self, path: str | os.PathLike[str], passphrase: str | None = None) -> None:
        """Write a file that only its owner can read. An existing file is kept."""
        secret = {"seed": self.secret.hex()} if passphrase is None else _encrypt(self.secret, passphrase)
        write_document(Path(path), headed("encryption key", {"id": self.id, **secret}), private=True)


def _read_seed(path: Path, document: Fields, passphrase: str | None) -> bytes:
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise ValueError("other users have access to this private key; run chmod 600 on it")
    if "encrypted" in document.data:
        return _decrypt(document, passphrase or ask_passphrase(f"Passphrase for {path}: "))
    return _hex(document, "seed", SEED_BYTES)
