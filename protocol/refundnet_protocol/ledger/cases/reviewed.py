"""The refunds that a case reviews, by their sequences. A hub's halt has too many for one row."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.state import State, Table

PAGE_REFUNDS = 1000


class _Page(NamedTuple):
    refunds: tuple[int, ...]


# case + the page's last sequence
_PAGES = Table("reviewed", _Page)


def save(state: State, case: bytes, rising: Sequence[int]) -> None:
    for start in range(0, len(rising), PAGE_REFUNDS):
        page = tuple(rising[start : start + PAGE_REFUNDS])
        state.put(_PAGES, case + ordered(page[-1]), _Page(page))


def walk(state: State, case: bytes, after: int | None = None) -> Iterator[int]:
    while page := _page_after(state, case, after):
        yield from (each for each in page if after is None or each > after)
        after = page[-1]


def page_of(state: State, case: bytes, *, after: int | None = None, limit: int) -> list[int]:
    return list(islice(walk(state, case, after), limit))


def includes(state: State, case: bytes, rising: Sequence[int]) -> bool:
    page: frozenset[int] = frozenset()
    for sequence in rising:
        if sequence not in page:
            page = frozenset(_page_after(state, case, sequence - 1 if sequence else None))
            if sequence not in page:
                return False
    return True


def _page_after(state: State, case: bytes, after: int | None) -> tuple[int, ...]:
    rows = state.scan(_PAGES, case, after=None if after is None else ordered(after), limit=1)
    return rows[0][1].refunds if rows else ()
