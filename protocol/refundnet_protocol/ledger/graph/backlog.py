"""The edges that were live when the graph was loaded, before any index holds them.

Reading a million edges row by row takes seconds, and so does any dict of their agents. So edges are stored a
second time, in pages of columns, which a start only joins and threads by the first two bytes of each key.
An index takes in an agent's edges when it first needs them. No result depends on what it has taken in.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.schema import Amount

# Every node must write the same pages, so this is part of the protocol.
PAGE_EDGES = 512
_KEY_BYTES = 32
_PREFIX_BYTES = 2
_NO_PLACE = -1


class Page(NamedTuple):
    sequences: tuple[int, ...]
    # Keys, joined. A one-sided refund has its sender for a receiver, as no other can.
    senders: bytes
    receivers: bytes
    assets: tuple[str, ...]
    amounts: tuple[Amount, ...]


def page_of(edges: Iterable[Edge]) -> Page:
    sequences, _, _, senders, receivers, assets, amounts, _ = zip(*edges, strict=True)
    others = [receiver or sender for sender, receiver in zip(senders, receivers, strict=True)]
    return Page(sequences, b"".join(senders), b"".join(others), assets, amounts)


class Ends:
    """The senders of all the edges, or their receivers."""

    def __init__(self, keys: bytes, shared: dict[bytes, bytes]) -> None:
        self._keys = keys
        # One copy of each agent's key, for all the indexes.
        self._shared = shared
        self._places: dict[bytes, array[int]] = {}
        # A list for each prefix, newest first. It is emptied into `_places` when one of its agents is wanted.
        self._last = last = array("i", [_NO_PLACE]) * (1 << 8 * _PREFIX_BYTES if keys else 0)
        self._previous = previous = array("i", [_NO_PLACE]) * (len(keys) // _KEY_BYTES)
        for at, prefix in enumerate(memoryview(keys).cast("H")[:: _KEY_BYTES // _PREFIX_BYTES]):
            previous[at] = last[prefix]
            last[prefix] = at

    def agent_at(self, at: int) -> bytes:
        key = self._keys[at * _KEY_BYTES : (at + 1) * _KEY_BYTES]
        return self._shared.setdefault(key, key)

    def places_of(self, agent: bytes) -> Sequence[int]:
        """Rising."""
        if not self._keys:
            return ()
        prefix = array("H", agent[:_PREFIX_BYTES])[0]
        if (at := self._last[prefix]) != _NO_PLACE:
            self._last[prefix] = _NO_PLACE
            keys, found = self._keys, dict[bytes, list[int]]()
            while at != _NO_PLACE:
                found.setdefault(keys[at * _KEY_BYTES : (at + 1) * _KEY_BYTES], []).append(at)
                at = self._previous[at]
            for key, places in found.items():
                self._places[self._shared.setdefault(key, key)] = array("i", places[::-1])
        return self._places.get(agent, ())


class Backlog:
    """Columns, in the order of the sequences. An edge is named by its place in them."""

    def __init__(self, pages: Iterable[Page] = ()) -> None:
        self.sequences = array("q")
        self.assets: list[str] = []
        self.amounts: list[int] = []
        senders, receivers, shared = [], [], dict[bytes, bytes]()
        names: dict[str, str] = {}
        for page in pages:
            self.sequences.extend(page.sequences)
            self.assets += map(names.setdefault, page.assets, page.assets)
            self.amounts += page.amounts
            senders.append(page.senders)
            receivers.append(page.receivers)
        self.senders = Ends(b"".join(senders), shared)
        self.receivers = Ends(b"".join(receivers), shared)


NO_BACKLOG = Backlog()
