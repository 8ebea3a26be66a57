"""The live edges in memory. They are derived from the ledger's tables, and rebuilt at each start."""

from collections import deque

from refundnet_protocol.ledger.graph.cycles import Paths
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.graph.volumes import Volumes
from refundnet_protocol.policy import Policy


class Graph:
    def __init__(self, policy: Policy) -> None:
        self.paths = Paths()
        # Only for assets that have a bound, of their own or in a named subgraph.
        self.volumes = {
            asset.name: volumes
            for asset in policy.assets
            if (volumes := Volumes(policy, asset)).bound is not None or volumes.named
        }
        self._cycle_window_ms = policy.cycle_window_ms
        self._bound_window_ms = policy.bound_window_ms
        # Approved edges inside each window, oldest first.
        self._in_cycle_window: deque[Edge] = deque()
        self._in_bound_window: deque[Edge] = deque()

    def add(self, edge: Edge, *, excused: bool) -> None:
        """Add an approved edge. They must come in the order approved."""
        if self._cycle_window_ms:
            self._in_cycle_window.append(edge)
            self.paths.add(edge)
        self._in_bound_window.append(edge)
        if not excused and edge.asset in self.volumes:
            self.volumes[edge.asset].add(edge)

    def excuse(self, edge: Edge) -> None:
        if edge.asset in self.volumes:
            self.volumes[edge.asset].remove(edge)

    def expire(self, clock_ms: int) -> list[Edge]:
        """Age edges out. Returns those that have now left both windows."""
        left_cycle = _pop_older(self._in_cycle_window, clock_ms - self._cycle_window_ms)
        for edge in left_cycle:
            self.paths.remove(edge)
        left_bound = _pop_older(self._in_bound_window, clock_ms - self._bound_window_ms)
        for edge in left_bound:
            self.excuse(edge)
        return left_cycle if self._cycle_window_ms > self._bound_window_ms else left_bound


def _pop_older(edges: deque[Edge], cutoff_ms: int) -> list[Edge]:
    popped = []
    while edges and edges[0].clock_ms <= cutoff_ms:
        popped.append(edges.popleft())
    return popped
