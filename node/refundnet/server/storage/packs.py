"""Small rows with consecutive numbers as keys, stored 64 to a row so that they compress well."""

from collections import defaultdict
from sqlite3 import DatabaseError

from refundnet.server.storage.faults import MISSHAPEN
from refundnet.server.storage.journal import SMALL_BYTES, are_bytes
from refundnet.server.storage.rows import Changes, RowFile, Rows
from refundnet_protocol.encoding import pack, unpack_own

_PACK_ROWS = 64
_ROUND_DOWN = bytes(byte - byte % _PACK_ROWS for byte in range(256))


class Packs:
    """The packs of one table. Its large rows stay plain, so a pack is always quick to read."""

    def __init__(self, file: RowFile, table: str) -> None:
        self._file = file
        self._table, self._packs = table, f"store_packs_of_{table}"
        # The pack that was read last, since readers mostly go on to the next row.
        self._last: tuple[bytes, Rows] | None = None

    def get(self, key: bytes) -> bytes | None:
        name = _pack_of(key)
        if self._last is None or self._last[0] != name:
            self._last = name, self._read(name)
        return self._last[1].get(key)

    def scan(
        self, start: bytes, stop: bytes | None, limit: int, *, reverse: bool
    ) -> list[tuple[bytes, bytes]]:
        found: list[tuple[bytes, bytes]] = []
        low, high = _pack_of(start), stop
        while len(found) < limit:
            packs = self._file.scan(
                self._packs, low, high, 1 + (limit - len(found)) // _PACK_ROWS, reverse=reverse
            )
            if not packs:
                break
            for name, encoded in packs:
                held = self._decode(name, encoded).items()
                rows = [row for row in held if start <= row[0] and (stop is None or row[0] < stop)]
                found += reversed(rows) if reverse else rows
            last = packs[-1][0]
            low, high = (low, last) if reverse else (last + b"\0", high)
        return found[:limit]

    def absorb(self, changes: Changes) -> None:
        """Turn the table's small rows among these changes into changes of its packs."""
        self.forget()
        by_pack: defaultdict[bytes, list[tuple[bytes, bytes | None]]] = defaultdict(list)
        for row in changes[self._table].items():
            by_pack[_pack_of(row[0])].append(row)
        plain = changes[self._table] = {}
        packs = changes[self._packs] = {}
        for name, changed in by_pack.items():
            before = self._read(name)
            rows = dict(before)
            for key, value in changed:
                if value is None or len(value) > SMALL_BYTES:
                    rows.pop(key, None)
                    plain[key] = value
                else:
                    rows[key] = value
            if rows != before:
                packs[name] = pack(sorted(rows.items())) if rows else None

    def forget(self) -> None:
        self._last = None

    def _read(self, name: bytes) -> Rows:
        encoded = self._file.get(self._packs, name)
        return {} if encoded is None else self._decode(name, encoded)

    def _decode(self, name: bytes, encoded: bytes) -> Rows:
        """A row out of its place would show in a scan, and so pass an audit, but be missed by `get`."""
        try:
            listed = unpack_own(encoded)
            rows = dict(listed)
            keys = sorted(rows)
            if not (
                0 < len(keys) == len(listed)
                and keys == list(rows)
                and are_bytes(keys, rows.values())
                and _pack_of(keys[0]) == name == _pack_of(keys[-1])
            ):
                raise ValueError(name)
        except MISSHAPEN:
            self._file.fail(DatabaseError("a pack does not hold the rows of its place"), self._table)
        return rows


def _pack_of(key: bytes) -> bytes:
    """It keeps the order of keys of any length, so it also serves for the bounds of a scan."""
    return key[:7] + key[7:8].translate(_ROUND_DOWN)
