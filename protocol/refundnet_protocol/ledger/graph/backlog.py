"""The edges that were live when the graph was loaded, kept in columns until an index needs them.

The problem. The graph's indexes live in memory, and must be rebuilt at each start and each change of policy.
Reading a million edges row by row takes seconds, and so does building any dict of their agents.

The idea. Edges are stored a second time, in pages of columns, which a start only has to join end to end. It
then makes one pass that chains together the edges whose agents' keys begin with the same two bytes. When an
index first needs an agent, it follows that one short chain and takes in the agent's edges. The work of
indexing is thus spread over the refunds that need it, and is never done for an idle agent.

The invariant. An index takes in an agent's edges at most once, and before it reads or changes anything about
that agent. So no result depends on which agents have been taken in, and a node that has just restarted gives
the same verdicts as one that has not.
"""

from array import array
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, NamedTuple

from refundnet_protocol.ledger.graph.edge import Counting, Edge
from refundnet_protocol.schema import Amount, Since

# Every node must write the same pages, so this is part of the protocol.
PAGE_EDGES = 512
_KEY_BYTES = 32
_PREFIX_BYTES = 2
_NO_PLACE = -1
_MOST_SHARED_AMOUNTS = 50_000


class Page(NamedTuple):
    sequences: tuple[int, ...]
    # The agents' keys, end to end. A one-sided refund has no receiver, and repeats its sender there. That is
    # unambiguous, because no agent can refund itself.
    senders: bytes
    receivers: bytes
    assets: tuple[str, ...]
    amounts: tuple[Amount, ...]
    # The distinct countings, and each edge's place among them from 1, or 0 for none. Both are empty if no
    # edge has one.
    countings: Annotated[tuple[Counting, ...], Since(2)] = ()
    counting_numbers: Annotated[tuple[int, ...], Since(2)] = ()
    # The sequences of the edges with a loop charge above 0, and those charges.
    charged: Annotated[tuple[int, ...], Since(2)] = ()
    charges: Annotated[tuple[Amount, ...], Since(2)] = ()


def page_of(edges: Collection[Edge]) -> Page:
    countings = tuple(dict.fromkeys(edge.counting for edge in edges if edge.counting))
    numbers = {counting: number for number, counting in enumerate((None, *countings))}
    return Page(
        sequences=tuple(edge.sequence for edge in edges),
        senders=b"".join(edge.sender for edge in edges),
        receivers=b"".join(edge.receiver or edge.sender for edge in edges),
        assets=tuple(edge.asset for edge in edges),
        amounts=tuple(edge.amount for edge in edges),
        countings=countings,
        counting_numbers=tuple(numbers[edge.counting] for edge in edges) if countings else (),
        charged=tuple(edge.sequence for edge in edges if edge.loop_charge),
        charges=tuple(edge.loop_charge for edge in edges if edge.loop_charge),
    )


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
        """The places of this agent's edges in the columns, in rising order."""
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
        # Not an array, from which each index would make an integer of its own for every edge.
        self.sequences: list[int] = []
        self.assets: list[str] = []
        self.amounts: list[int] = []
        self.countings: list[Counting | None] = []
        # By sequence, since few edges have one.
        self.charges: dict[int, int] = {}
        # One large buffer goes back to the system when it is freed, and a list of the pages' keys would not.
        senders, receivers, shared = bytearray(), bytearray(), dict[bytes, bytes]()
        # Equal names and amounts share one object.
        names: dict[str, str] = {}
        amounts: dict[int, int] = {}
        for page in pages:
            self.sequences.extend(page.sequences)
            self.assets += map(names.setdefault, page.assets, page.assets)
            if len(amounts) > _MOST_SHARED_AMOUNTS:
                amounts.clear()
            self.amounts += map(amounts.setdefault, page.amounts, page.amounts)
            choices = (None, *page.countings)
            self.countings += [choices[at] for at in page.counting_numbers] or [None] * len(page.sequences)
            self.charges.update(zip(page.charged, page.charges, strict=True))
            senders += page.senders
            receivers += page.receivers
        self.senders = Ends(bytes(senders), shared)
        self.receivers = Ends(bytes(receivers), shared)


NO_BACKLOG = Backlog()
