"""Tells most new operations from old ones without a search of the store.

An operation is judged only above the height that its signer had seen. So if every operation judged since
that height is remembered here, and this one is not, it is new.
"""

from refundnet_protocol.ledger.envelope import Operation

# Up to about twice as many are remembered.
GENERATION = 20_000


class RecentOperations:
    def __init__(self, height: int) -> None:
        self._newer: set[bytes] = set()
        self._older: set[bytes] = set()
        # `_newer` has all that were judged above the first of these, and the two sets all above the second.
        self._newer_above = self._known_above = height

    def is_surely_new(self, operation: Operation) -> bool:
        return (
            operation.seen >= self._known_above
            and operation.id not in self._newer
            and operation.id not in self._older
        )

    def add(self, operation: Operation) -> None:
        self._newer.add(operation.id)

    def end_commit(self, height: int) -> None:
        if len(self._newer) >= GENERATION:
            self._older, self._newer = self._newer, set()
            self._known_above, self._newer_above = self._newer_above, height
