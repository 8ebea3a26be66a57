"""The server's folder: its token, its secrets and its place in the log. No request reaches these files."""

import fcntl
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from refundnet.files.documents import FileError, blaming
from refundnet.files.durable import write_whole
from refundnet.files.keys import EncryptionKey, read_secret
from refundnet.web.guards import read_token


class Home:
    """A secret that is missing is made. One that its owner has put there is used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.token_file = path / "token"
        self.secret_file = path / "webhook.secret"
        self.outbox_file = path / "webhook.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two servers would overwrite each other's cursor. The kernel frees the lock however one ends."""
        with blaming(self.path):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (self.path / "lock").open("a")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileError(f"{self.path} is in use by another server; choose another --dir") from None
            # A server that was killed as it wrote has left one.
            for draft in self.path.glob(".draft-*"):
                draft.unlink()
            yield

    def token(self) -> str:
        return read_token(_private(self.token_file, secrets.token_hex(32)))

    def webhook_secret(self) -> bytes:
        file = _private(self.secret_file, "whsec_" + b64encode(secrets.token_bytes(32)).decode())
        text = read_secret(file).strip().removeprefix("whsec_").rstrip("=")
        # The library would pass over what is not base64, and so sign with a secret that nobody else has.
        try:
            secret = b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            secret = b""
        if not 24 <= len(secret) <= 64:
            raise FileError(
                f"{file}: a secret is whsec_ and 24 to 64 bytes in base64; delete it for a new one"
            )
        return secret

    def encryption_key(self) -> EncryptionKey:
        file = self.path / "encryption.key"
        if not file.exists():
            EncryptionKey.generate().save(file)
        return EncryptionKey.load(file)


def _private(file: Path, new: str) -> Path:
    with blaming(file):
        if not file.exists():
            write_whole(file, f"{new}\n".encode(), private=True)
    return check_private(file)


def check_private(file: Path) -> Path:
    with blaming(file):
        if file.stat().st_mode & 0o077:
            raise ValueError("other users have access to this secret; run chmod 600 on it")
    return file
