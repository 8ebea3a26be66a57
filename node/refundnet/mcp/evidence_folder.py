"""The only local files that a model can have this server read: those that its owner put in one folder."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from refundnet.files.keys import EncryptionKey
from refundnet_protocol.ledger.cases.records import MAX_FILE_BYTES


@dataclass(frozen=True)
class EvidenceFolder:
    """With the account's encryption `keys`, which seal its files and open those of others."""

    path: Path
    keys: Sequence[EncryptionKey]

    def names(self) -> list[str]:
        """Its own regular files. Links, subfolders, hidden files and key files are left out."""
        try:
            with os.scandir(self.path) as entries:
                found = [each.name for each in entries if each.is_file(follow_symlinks=False)]
        except OSError as error:
            raise ValueError(f"the evidence folder cannot be read: {error.strerror}") from None
        return sorted(name for name in found if not name.startswith(".") and not name.endswith(".key"))

    def read(self, name: str) -> bytes:
        """A name is looked up in the listing, so it is never a path. Raises `ValueError`."""
        missing = ValueError(f"{name[:80]!r} is not one of the files that evidence_files lists")
        if name not in self.names():
            raise missing
        try:
            # It may have been replaced by a link or a pipe since it was listed.
            descriptor = os.open(self.path / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with os.fdopen(descriptor, "rb") as file:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise missing
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise ValueError(f"{name!r} cannot be read: {error.strerror}") from None
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"{name!r} is larger than {MAX_FILE_BYTES >> 20} MiB")
        return data
