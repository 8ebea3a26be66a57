"""How the books are stored.

A book is one agent's movements in one asset. A row holds those that one step of the index found, and the
figures after them. So a busy agent's refunds share rows, and the figures at any point take one read.

    book + its first movement's sequence        movements and figures
    "h" + book                                  its latest figures, unless all are zero
    "u" + debtor's hash + a trade's `receipt`   the trade has refunds that are not claimed
    "e" or "p" + id                             what the index remembers of an escrow or a payout
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgpack

from refundnet_protocol.encoding import ordered, unpack_own
from refundnet_protocol.hashing import digest
from refundnet_protocol.indexes.books.movements import Figure, Figures, Movement, MovementKind, moved
from refundnet_protocol.indexes.indexer import Row
from refundnet_protocol.store import Store, prefix_end

NAME = "books"
_TABLE = f"local_{NAME}"
# Enough of a hash that nobody can aim at another's book. A gift's receiver can be any bytes at all.
_HASH_BYTES = 16
# A row is closed at the first new entry after this many.
_MOVEMENTS_PER_ROW = 64
_ROWS_PER_SCAN = 16
_HEAD = b"h"
_MOST_CACHED_BOOKS = 50_000

_ALL_FIGURES = tuple(Figure)
_ZEROS: Figures = dict.fromkeys(_ALL_FIGURES, 0)
_PLACES = {figure: place for place, figure in enumerate(_ALL_FIGURES)}
_KINDS = tuple(MovementKind)
_KIND_CODES = {kind: code for code, kind in enumerate(_KINDS)}
_EFFECTS = tuple((lowers, raises) for lowers in (None, *Figure) for raises in (None, *Figure))
# Each effect's code, and how many figures a book must have to take it.
_EFFECT_CODES = {
    effect: (code, max((_PLACES[figure] + 1 for figure in effect if figure), default=0))
    for code, effect in enumerate(_EFFECTS)
}


def book_of(agent: bytes, asset: str) -> bytes:
    return b"b" + digest(b"book/1", agent + asset.encode())[:_HASH_BYTES]


def figures_before(store: Store, book: bytes, sequence: int) -> Figures:
    """The sum of the movements of all earlier entries. A genesis balance is no movement."""
    for key, value in store.scan(_TABLE, book, book + ordered(sequence), 1, reverse=True):
        figures, movements = _decode(key, value)
        return moved(figures, (each for each in movements if each.sequence >= sequence), -1)
    return dict(_ZEROS)


def movements_in(store: Store, book: bytes, entries: range) -> Iterator[Movement]:
    """Oldest first, each read only when it is wanted."""
    if not entries:
        return
    start, stop = book + ordered(entries.start), book + ordered(entries.stop)
    rows = store.scan(_TABLE, book, start, 1, reverse=True) + store.scan(_TABLE, start, stop, _ROWS_PER_SCAN)
    while rows:
        for key, value in rows:
            yield from (each for each in _decode(key, value)[1] if each.sequence in entries)
        rows = store.scan(_TABLE, rows[-1][0] + b"\0", stop, _ROWS_PER_SCAN)


def unclaimed_trades(store: Store, debtor: bytes, *, after: int | None, limit: int) -> list[int]:
    """The `receipt` of each trade on which it owes a refund on another rail that is not claimed, in order."""
    prefix = _unclaimed_prefix(debtor)
    rows = store.scan(_TABLE, prefix + ordered(0 if after is None else after + 1), prefix_end(prefix), limit)
    return [int.from_bytes(key.removeprefix(prefix)) for key, _ in rows]


class Journal:
    """Gathers the writes of each step of the index."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._books: dict[tuple[bytes, str], list[Movement]] = {}
        self._notes: dict[bytes, bytes | None] = {}
        # Each recent book's key and latest figures, which spare a read of the store.
        self._heads: dict[tuple[bytes, str], tuple[bytes, list[int]]] = {}
        self._pack = msgpack.Packer(default=_long_to_wire).pack

    def post(self, agent: bytes, asset: str, movement: Movement) -> None:
        if movement.amount:
            self._books.setdefault((agent, asset), []).append(movement)

    def list_unclaimed(self, debtor: bytes, receipt: int, *, is_listed: bool) -> None:
        self._notes[_unclaimed_prefix(debtor) + ordered(receipt)] = b"\1" if is_listed else None

    def recall(self, key: bytes) -> bytes | None:
        return self._notes[key] if key in self._notes else self._store.get(_TABLE, key)

    def note(self, key: bytes, value: bytes | None) -> None:
        self._notes[key] = value

    def take_rows(self) -> list[Row]:
        """End a step."""
        rows: list[Row] = list(self._notes.items())
        self._read_heads()
        for owner, movements in self._books.items():
            book, amounts = self._heads[owner]
            before = amounts[:]
            for part in _parts(movements) if len(movements) > _MOVEMENTS_PER_ROW else (movements,):
                rows.append((book + ordered(part[0].sequence), self._pack(_append(amounts, part))))
            if amounts != before:
                rows.append((_HEAD + book, self._pack(amounts) if amounts else None))
        self._books, self._notes = {}, {}
        return rows

    def _read_heads(self) -> None:
        """A book's last row has its figures too, but the store finds many known keys far sooner."""
        if len(self._heads) >= _MOST_CACHED_BOOKS:
            self._heads.clear()
        books = {owner: book_of(*owner) for owner in self._books if owner not in self._heads}
        stored = self._store.get_many(_TABLE, [_HEAD + book for book in books.values()])
        for (owner, book), row in zip(books.items(), stored, strict=True):
            self._heads[owner] = book, [*map(_from_wire, unpack_own(row))] if row else []


@lru_cache(maxsize=4096)
def _unclaimed_prefix(debtor: bytes) -> bytes:
    return b"u" + digest(b"book/1", debtor)[:_HASH_BYTES]


def _parts(movements: list[Movement]) -> Iterator[list[Movement]]:
    """One entry's movements stay together, since a row's key is a sequence."""
    start = 0
    for at in range(_MOVEMENTS_PER_ROW, len(movements)):
        if at - start >= _MOVEMENTS_PER_ROW and movements[at].sequence != movements[at - 1].sequence:
            yield movements[start:at]
            start = at
    yield movements[start:]


def _append(amounts: list[int], movements: list[Movement]) -> tuple[Any, ...]:
    """Adds the movements to a book's figures, which leave out their last zeros. Returns the row."""
    first, listed = movements[0].sequence, []
    for sequence, kind, amount, lowers, raises in movements:
        code, reach = _EFFECT_CODES[lowers, raises]
        if reach > len(amounts):
            amounts += [0] * (reach - len(amounts))
        if lowers:
            amounts[_PLACES[lowers]] -= amount
        if raises:
            amounts[_PLACES[raises]] += amount
        listed.append((sequence - first, _KIND_CODES[kind], amount, code))
    while amounts and not amounts[-1]:
        amounts.pop()
    return amounts, listed


def _decode(key: bytes, value: bytes) -> tuple[Figures, list[Movement]]:
    amounts, listed = unpack_own(value)
    first, movements = int.from_bytes(key[1 + _HASH_BYTES :]), []
    for offset, kind, amount, effect in listed:
        lowers, raises = _EFFECTS[effect]
        movements.append(Movement(first + offset, _KINDS[kind], _from_wire(amount), lowers, raises))
    return _figures(amounts), movements


def _figures(amounts: tuple[Any, ...]) -> Figures:
    return _ZEROS | dict(zip(_ALL_FIGURES, map(_from_wire, amounts), strict=False))


def _long_to_wire(amount: int) -> bytes:
    """msgpack's integers end at 64 bits, and it calls this for any that is longer."""
    return amount.to_bytes(amount.bit_length() // 8 + 1, signed=True)


def _from_wire(amount: int | bytes) -> int:
    return amount if isinstance(amount, int) else int.from_bytes(amount, signed=True)
