"""The hash of a case's history, which the notice of its end holds so that a pack can leave no entry out.

Parties and depositors can add any number of entries to a case, and many cases can end in one commit. So each
step that fills a page of the history hashes that page into a chain, and the end reads only what is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.state import State, Table

# A pack's reader cuts the same pages, so this is part of the protocol.
PAGE_ENTRIES = 256


class _Chain(NamedTuple):
    page_count: int = 0
    head: bytes = b""
    # The sequence of the last page's last entry, as a key.
    last: bytes | None = None


# By case, while it is open.
_CHAINS = Table("case_history_chains", _Chain)


def add_step(state: State, case: bytes, sequence: int) -> None:
    """Add the receipt of the action that is being judged to a case that was open before it."""
    log.remember(state, case, sequence)
    if state.rules.case_histories_are_paged:
        chain = state.get(_CHAINS, case) or _Chain()
        page = [key for key, _ in state.scan(log.HISTORY, case, after=chain.last, limit=PAGE_ENTRIES)]
        if len(page) == PAGE_ENTRIES:
            state.put(_CHAINS, case, _Chain(chain.page_count + 1, _extended(chain.head, page), page[-1]))


def close(state: State, case: bytes) -> tuple[bytes, int]:
    """The hash of the case's history, and how many pages of it are chained."""
    chain = state.get(_CHAINS, case) or _Chain()
    if chain.page_count:
        state.delete(_CHAINS, case)
    rest = [key for key, _ in state.walk(log.HISTORY, case, after=chain.last)]
    return _extended(chain.head, rest), chain.page_count


def history_digest(sequences: Sequence[int], page_count: int) -> bytes:
    """What `close` gives for a history of these entries."""
    keys, head = [*map(ordered, sequences)], b""
    chained = min(page_count * PAGE_ENTRIES, len(keys))
    for start in range(0, chained, PAGE_ENTRIES):
        head = _extended(head, keys[start : start + PAGE_ENTRIES])
    return _extended(head, keys[chained:])


def _extended(head: bytes, keys: Sequence[bytes]) -> bytes:
    return digest(b"case-history-page/1" if head else b"case-history/1", head + b"".join(keys))
