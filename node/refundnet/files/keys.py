"""An agent's or a validator's private key, and the file that keeps it."""

import os
import re
import secrets
from pathlib import Path
from typing import Self

from refundnet.files.documents import blaming, read_document, write_document
from refundnet.files.formats import headed, open_headed
from refundnet_protocol import fields
from refundnet_protocol.keys import SEED_BYTES, SigningKey

_SEED = re.compile(f"[0-9a-fA-F]{{{2 * SEED_BYTES}}}")


class Key(SigningKey):
    """An Ed25519 key. `id` is its public half as a did:key, which is safe to share."""

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(SEED_BYTES))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a key file. One that other users could read is refused, as ssh refuses it."""
        path = Path(path)
        with blaming(path):
            document = open_headed("key", read_document(path), ("id", "seed"))
            if os.name == "posix" and path.stat().st_mode & 0o077:
                raise ValueError("other users have access to this private key; run chmod 600 on it")
            seed = document.required("seed", fields.text).strip()
            # No message quotes the seed: errors end up in logs.
            if not _SEED.fullmatch(seed):
                raise document.error("seed", f"must be {2 * SEED_BYTES} hexadecimal digits")
            key = cls(bytes.fromhex(seed))
            if document.required("id", fields.agent) != key.public:
                raise document.error("seed", "does not match the id; restore this file from a backup")
        return key

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. An existing file is never replaced."""
        write_document(Path(path), headed("key", {"id": self.id, "seed": self.seed.hex()}), private=True)
