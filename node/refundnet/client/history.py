"""Notices that the network's history was rolled back, as after every node is restored from one backup.

A client holds two kinds of place in history. One is the highest height that it has heard of, which `Nodes`
doubts when a ready node cannot reach it. That is not enough, because a restored network soon passes the lost
heights again. So the client also holds marks: an entry's sequence with its digest. An entry holds its height,
time and block, so a history that was made again has another digest there.

That an entry is absent cannot be proved. So a rollback is believed only when a ready node denies the mark
and no node shows it, and believing it falsely costs a warning, never money.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from refundnet.client.errors import ApiError, NotFound, RolledBack, Unreachable
from refundnet.client.nodes import Nodes, unreachable
from refundnet.client.steps import NoAnswer, Sleep, Steps
from refundnet.views.network import NodeStatus
from refundnet.views.receipts import Event, Receipt

# A ready node that lacks an entry gets this long to catch up.
CATCH_UP_S = 2.0
# No network is stopped, restored and run past its lost heights in less time than this.
_CONFIRMED_FOR_S = 2.0


class Mark(NamedTuple):
    """A place in the log. With no digest, any entry at the sequence will do."""

    sequence: int
    digest: str | None = None


def is_held(nodes: Nodes, mark: Mark, patience_s: float = CATCH_UP_S) -> Steps[bool | None]:
    """Whether the network still has the entry. A node that has it becomes the one in use.

    None if only nodes that are not ready lack it. Raises `Unreachable` or `ApiError` if none answers.
    """
    if mark.sequence < 0:
        return True
    answers: list[bool | None] = []
    failures: dict[str, Exception] = {}
    for url in nodes.in_order():
        try:
            answers.append((yield from _is_held_by(nodes, url, mark, patience_s)))
        except (NoAnswer, ApiError) as error:
            failures[url] = error
            continue
        if answers[-1]:
            nodes.current = url
            return True
    if not answers:
        raise next((each for each in failures.values() if isinstance(each, ApiError)), unreachable(failures))
    return False if False in answers else None


def last_held(nodes: Nodes, marks: Sequence[Mark]) -> Steps[int]:
    """The highest sequence of these marks that survived a rollback, or -1. They are in order."""
    low, high = 0, len(marks)
    while low < high:
        middle = (low + high) // 2
        if marks[middle].digest and (yield from is_held(nodes, marks[middle], 0)):
            low = middle + 1
        else:
            high = middle
    return marks[low - 1].sequence if low else -1


def _is_held_by(nodes: Nodes, url: str, mark: Mark, patience_s: float) -> Steps[bool | None]:
    for pause_s in (patience_s, 0):
        try:
            event = yield from nodes.ask_one(url, Event, f"/v1/entries/{mark.sequence}")
        except NotFound:
            if not (yield from nodes.ask_one(url, NodeStatus, "/v1/status")).ready:
                return None
            yield Sleep(pause_s)
        else:
            return mark.digest in (None, event.digest)
    return False


class LastReceipt:
    """The newest receipt that a client was given, by which it notices a rollback before it signs again."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._mark: Mark | None = None
        self._confirmed_at = 0.0

    def forget(self) -> None:
        self._mark = None

    def check(self) -> Steps[None]:
        """Tells the nodes' `on_rollback` if the receipt is gone. A busy client pays nothing for this."""
        mark = self._mark
        if mark is None or time.monotonic() < self._confirmed_at + _CONFIRMED_FOR_S:
            return
        with suppress(Unreachable, ApiError):
            if (yield from is_held(self._nodes, mark)) is False and self._mark == mark:
                self._nodes.start_over(RolledBack(f"no node has this client's receipt {mark.sequence}"))
        self._confirmed_at = time.monotonic()

    def replace(self, receipts: Sequence[Receipt]) -> Steps[None]:
        yield from self.check()
        for receipt in receipts:
            if receipt.sequence is not None and (not self._mark or receipt.sequence > self._mark.sequence):
                self._mark, self._confirmed_at = Mark(receipt.sequence, receipt.digest), time.monotonic()
