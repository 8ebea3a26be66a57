"""The pieces of sealed evidence on this node's disk, and who is charged for each.

Keys and cases are free, so room cannot be shared out by either. A piece is charged to the network address
that handed it in or, for a copy, to the validator that sent it. Each has a fixed quota, and validators have
half of the room to themselves. A piece that has been taken is never dropped to make room for another.
"""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import trio

from refundnet.errors import RefundnetError
from refundnet.files.durable import write_whole

# A smaller piece is charged as this much, which bounds the number of files.
LEAST_CHARGE_BYTES = 64 << 10
# Evidence leaves this much of the disk to the ledger.
SPARE_DISK_BYTES = 256 << 20

_NAME = re.compile(r"([0-9]{1,19})-([0-9]{1,2})-([0-9a-f]{64})-([av][0-9a-f]{16})")


class NoSpace(RefundnetError):
    """This node will not take the piece. Another may."""


class PieceId(NamedTuple):
    # The sequence of the receipt that added its file.
    item: int
    number: int
    sha256: bytes


class Account(NamedTuple):
    """Whom a piece is charged to."""

    # `a` and a hash of an address, or `v` and a hash of a validator's key.
    name: str
    quota_bytes: int


class _Stored(NamedTuple):
    account: str
    charge_bytes: int


class PieceStore:
    def __init__(self, folder: Path, total_bytes: int, client_bytes: int) -> None:
        self._folder = folder
        self._half_bytes, self._client_bytes = total_bytes // 2, client_bytes
        self._stored: dict[PieceId, _Stored] = {}
        # By account, and by the first letter of accounts.
        self._used_bytes: Counter[str] = Counter()
        self._writing = trio.Lock()
        for file in folder.glob("*"):
            if named := _NAME.fullmatch(file.name):
                piece = PieceId(int(named[1]), int(named[2]), bytes.fromhex(named[3]))
                self._count(piece, _Stored(named[4], max(file.stat().st_size, LEAST_CHARGE_BYTES)))
            elif file.name.startswith(".draft-"):
                file.unlink()

    def __iter__(self) -> Iterator[PieceId]:
        return iter(list(self._stored))

    def of_address(self, client: str) -> Account:
        return Account("a" + sha256(client.encode()).hexdigest()[:16], self._client_bytes)

    def of_validator(self, key: bytes, validators: int) -> Account:
        return Account("v" + sha256(key).hexdigest()[:16], self._half_bytes // validators)

    async def read(self, piece: PieceId) -> bytes | None:
        """None if it is not here. A damaged piece is dropped, so that it can be handed in again."""
        if (stored := self._stored.get(piece)) is None:
            return None
        with suppress(FileNotFoundError):
            data = await trio.Path(self._file(piece, stored.account)).read_bytes()
            if sha256(data).digest() == piece.sha256:
                return data
        await self.drop(piece)
        return None

    async def keep(self, piece: PieceId, data: bytes, account: Account) -> None:
        """It is on the disk when this returns. Raises `NoSpace` or `OSError`."""
        if await self.read(piece) is not None:
            return
        stored = _Stored(account.name, max(len(data), LEAST_CHARGE_BYTES))
        async with self._writing:
            if piece in self._stored:
                return
            if self._used_bytes[account.name] + stored.charge_bytes > account.quota_bytes:
                raise NoSpace(f"this node keeps at most {account.quota_bytes >> 20} MiB from one address")
            is_full = self._used_bytes[account.name[0]] + stored.charge_bytes > self._half_bytes
            if is_full or shutil.disk_usage(self._folder.parent).free < SPARE_DISK_BYTES:
                raise NoSpace("this node has no more room for evidence")
            file = self._file(piece, account.name)
            # A thread cannot be cancelled, so a piece that is written is also counted.
            await trio.to_thread.run_sync(lambda: write_whole(file, data, private=True, replace=True))
            self._count(piece, stored)

    async def drop(self, piece: PieceId) -> None:
        async with self._writing:
            if stored := self._stored.get(piece):
                await trio.to_thread.run_sync(
                    partial(self._file(piece, stored.account).unlink, missing_ok=True)
                )
                del self._stored[piece]
                self._used_bytes -= Counter(_charges(stored))

    def _count(self, piece: PieceId, stored: _Stored) -> None:
        self._stored[piece] = stored
        self._used_bytes.update(_charges(stored))

    def _file(self, piece: PieceId, account: str) -> Path:
        return self._folder / f"{piece.item}-{piece.number}-{piece.sha256.hex()}-{account}"


def _charges(stored: _Stored) -> dict[str, int]:
    return dict.fromkeys((stored.account, stored.account[0]), stored.charge_bytes)
