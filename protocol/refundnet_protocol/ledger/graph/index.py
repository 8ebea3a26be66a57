"""The live edges' indexes in memory. They are derived from the ledger's tables, and rebuilt at each start."""

from collections import deque

from refundnet_protocol.ledger.graph.backlog import Backlog
from refundnet_protocol.ledger.graph.cycles import HELD_RANK, Paths
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.graph.flows import Flows
from refundnet_protocol.ledger.graph.volumes import Volumes
from refundnet_protocol.policy import Policy


class Graph:
    def __init__(self, policy: Policy) -> None:
        self.paths = Paths()
        # Only for assets that have a bound in the policy: their own, a named subgraph's or an agent's.
        self.volumes = {
            asset.name: volumes
            for asset in policy.assets
            if (volumes := Volumes(policy, asset)).bound is not None or volumes.named or volumes.listed
        }
        self.flows = {asset.name: Flows(asset.name) for asset in policy.assets if asset.loop_allowance}
        # Whether any agent has ever had a sponsor. If not, no refund needs to look its sender's up.
        self.has_admissions = False
        # How long a new edge stays in every window that it enters.
        self.first_expiry_after_ms = min(
            policy.cycle_window_ms or policy.bound_window_ms, policy.bound_window_ms
        )
        # No edge leaves a window before this time, so most commits need not look. None: there is no edge.
        self.next_expiry_ms: int | None = 0
        # Whether edges that are old enough to leave a window are still in it, for a later commit to take out.
        self.is_behind = False
        # The last sequence of each stored page, and the live edges after them all.
        self.page_ends: deque[int] = deque()
        self.unpaged: deque[Edge] = deque()
        self.backlog_end: int | None = None

    def start_from(self, backlog: Backlog, cycle_from: int, bound_from: int, excused: frozenset[int]) -> None:
        """Every edge of an earlier backlog must have left both windows."""
        self.backlog_end = backlog.sequences[-1] if backlog.sequences else None
        self.paths.start_from(backlog, cycle_from)
        for flows in self.flows.values():
            flows.start_from(backlog, cycle_from)
        for volumes in self.volumes.values():
            volumes.start_from(backlog, bound_from, excused)

    def link(self, edge: Edge) -> None:
        """From now on the edge counts for loops."""
        if edge.receiver is not None:
            self.paths.add(edge.sender, edge.receiver, edge.sequence + HELD_RANK * edge.held)
        if edge.asset in self.flows:
            self.flows[edge.asset].add(edge)

    def unlink(self, edge: Edge) -> None:
        if edge.receiver is not None:
            self.paths.remove(edge.sender, edge.receiver, edge.sequence + HELD_RANK * edge.held)
        if edge.asset in self.flows:
            self.flows[edge.asset].remove(edge)
