"""The most that each agent reached within any one window."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from refundnet.replay.history import Row


class Account(NamedTuple):
    """One agent in one asset."""

    asset: str
    agent: str


class Posting(NamedTuple):
    """An amount that counts for an account until a window has passed."""

    time_ms: int
    account: Account
    amount: int


def peaks(postings: Iterable[Posting], window_ms: int) -> dict[Account, int]:
    """Each account's highest sum, in the order in which those were reached. Postings come in time order."""
    highest: dict[Account, int] = {}
    sums, recent = Counter[Account](), deque[Posting]()
    for posting in postings:
        while recent and posting.time_ms - recent[0].time_ms >= window_ms:
            old = recent.popleft()
            sums[old.account] -= old.amount
        recent.append(posting)
        total = sums[posting.account] = sums[posting.account] + posting.amount
        if total > highest.get(posting.account, -1):
            highest.pop(posting.account, None)
            highest[posting.account] = total
    return highest


def sent(rows: Iterable[Row]) -> Iterator[Posting]:
    """Each refund, for its sender."""
    return (Posting(row.time_ms, Account(row.trade.asset, row.sender), row.amount) for row in rows)


def touched(rows: Iterable[Row]) -> Iterator[Posting]:
    """Each refund, for both parties to its trade."""
    for row in rows:
        for agent in (row.trade.payee, row.trade.payer):
            yield Posting(row.time_ms, Account(row.trade.asset, agent), row.amount)
