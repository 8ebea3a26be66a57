"""What each agent has sent, received and been charged for loops, in one asset.

The totals cover the edges that the search for a loop follows: those held, and those approved inside the cycle
window, excused or not. Only an asset with a loop allowance has them. As in the other indexes, an agent's
edges are read from the backlog before anything about it is read or changed.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from refundnet_protocol.ledger.graph.backlog import NO_BACKLOG, Backlog
from refundnet_protocol.ledger.graph.edge import Edge


class Charge(NamedTuple):
    sequence: int
    amount: int


class Flow:
    """One agent's totals."""

    __slots__ = ("_charges", "charged", "received", "sent")

    def __init__(self) -> None:
        self.sent = self.received = self.charged = 0
        # Few agents have any, and an empty deque is large.
        self._charges: deque[Charge] | None = None

    @property
    def charges(self) -> Iterable[Charge]:
        """Those of its approved refunds, oldest first. `charged` includes the held ones' too."""
        return self._charges or ()

    def push_charge(self, charge: Charge) -> None:
        if self._charges is None:
            self._charges = deque()
        self._charges.append(charge)

    def pop_charge(self, sequence: int) -> None:
        assert self._charges is not None
        oldest = self._charges.popleft()
        assert oldest.sequence == sequence, "approved edges leave the window in order"


_NO_FLOW = Flow()


class Flows:
    def __init__(self, asset: str) -> None:
        self._asset = asset
        self._flows: dict[bytes, Flow] = {}
        self.start_from(NO_BACKLOG, 0)

    def start_from(self, backlog: Backlog, first_sequence: int) -> None:
        self._backlog, self._first_sequence = backlog, first_sequence
        self._taken_in: set[bytes] = set()

    def of(self, agent: bytes) -> Flow:
        """The result must not be changed: all agents without a live edge share one empty record."""
        return self._flows.get(agent) or self._take_in(agent) or _NO_FLOW

    def add(self, edge: Edge) -> None:
        sender = self._count(edge, 1)
        if edge.loop_charge and not edge.held:
            sender.push_charge(Charge(edge.sequence, edge.loop_charge))

    def remove(self, edge: Edge) -> None:
        sender = self._count(edge, -1)
        if edge.loop_charge and not edge.held:
            sender.pop_charge(edge.sequence)
        for agent in filter(None, (edge.sender, edge.receiver)):
            if not (self._flows[agent].sent or self._flows[agent].received):
                del self._flows[agent]

    def _count(self, edge: Edge, sign: int) -> Flow:
        sender = self._changeable(edge.sender)
        sender.sent += sign * edge.amount
        sender.charged += sign * (edge.loop_charge or 0)
        assert 0 <= sender.charged <= sender.sent, "a refund is charged at most its amount"
        if edge.receiver is not None:
            self._changeable(edge.receiver).received += sign * edge.amount
        return sender

    def _changeable(self, agent: bytes) -> Flow:
        flow = self._flows[agent] = self._flows.get(agent) or self._take_in(agent) or Flow()
        return flow

    def _take_in(self, agent: bytes) -> Flow | None:
        backlog = self._backlog
        sent, received = backlog.senders.places_of(agent), backlog.receivers.places_of(agent)
        if not (sent or received) or agent in self._taken_in:
            return None
        self._taken_in.add(agent)
        flow = Flow()
        for at in self._live(sent):
            flow.sent += backlog.amounts[at]
            if charge := backlog.charges.get(backlog.sequences[at]):
                flow.charged += charge
                flow.push_charge(Charge(backlog.sequences[at], charge))
        # A one-sided refund has its sender in both columns.
        flow.received = sum(
            backlog.amounts[at] for at in self._live(received) if backlog.senders.agent_at(at) != agent
        )
        if not (flow.sent or flow.received):
            return None
        self._flows[agent] = flow
        return flow

    def _live(self, places: Iterable[int]) -> Iterator[int]:
        sequences, assets = self._backlog.sequences, self._backlog.assets
        return (at for at in places if assets[at] == self._asset and sequences[at] >= self._first_sequence)
