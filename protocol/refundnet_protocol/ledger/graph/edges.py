"""Changes to the graph. Each goes to a table, and to the indexes in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.agents import ADMISSIONS
from refundnet_protocol.ledger.graph import own_bounds
from refundnet_protocol.ledger.graph.backlog import NO_BACKLOG, PAGE_EDGES, Backlog, Page, page_of
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.graph.index import Graph
from refundnet_protocol.ledger.state import State, Table


class Windows(NamedTuple):
    """Approved edges below these sequences have left each window. A wider window brings none back."""

    cycle_from: int = 0
    bound_from: int = 0


# All by the edge's sequence. An approved edge is deleted once it has left both windows.
EDGES = Table("edges", Edge)
HELD_EDGES = Table("held_edges", Edge)
EXCUSED = Table("excused", bool)
# The approved edges again, for a quick start. By its last sequence, and deleted with that edge.
PAGES = Table("edge_pages", Page)
_WINDOWS = Table("windows", Windows)


def windows(state: State) -> Windows:
    return state.get(_WINDOWS, b"") or Windows()


def load(state: State) -> None:
    """Build the indexes afresh, under the policy in force."""
    graph = state.graph = Graph(state.policy)
    for volumes in graph.volumes.values():
        if volumes.has_sponsors:
            for agent, admission in state.walk(ADMISSIONS):
                volumes.set_admission(agent, admission)
    graph.has_admissions = bool(state.scan(ADMISSIONS, limit=1))
    own_bounds.load(state)
    excused = frozenset(int.from_bytes(key) for key, _ in state.walk(EXCUSED))
    cycle_from, bound_from = windows(state)
    graph.start_from(Backlog(_pages(state)), cycle_from, bound_from, excused)
    for _, edge in state.walk(HELD_EDGES):
        graph.link(edge)


def add(state: State, edge: Edge, *, excused: bool) -> None:
    """Add an approved edge. They must come in the order approved."""
    graph, policy = state.graph, state.policy
    state.put(EDGES, ordered(edge.sequence), edge)
    if excused:
        state.put(EXCUSED, ordered(edge.sequence), True)
    # Edges leave a window in order. Behind older ones, even a window of zero must take it in for now.
    is_live = policy.cycle_window_ms > 0 or graph.is_behind
    if not is_live:
        # It is never live, not even for the rest of this commit.
        state.put(_WINDOWS, b"", windows(state)._replace(cycle_from=edge.sequence + 1))
    if state.trial:
        return
    graph.unpaged.append(edge)
    if len(graph.unpaged) >= PAGE_EDGES:
        state.put(PAGES, ordered(edge.sequence), page_of(graph.unpaged))
        graph.page_ends.append(edge.sequence)
        graph.unpaged.clear()
    if is_live:
        graph.link(edge)
    if not excused and edge.asset in graph.volumes:
        graph.volumes[edge.asset].add(edge)
    expiry_ms = edge.clock_ms + graph.first_expiry_after_ms
    if graph.next_expiry_ms is None or expiry_ms < graph.next_expiry_ms:
        graph.next_expiry_ms = expiry_ms


def expire(state: State) -> None:
    """Age edges out of each window, as many as one commit may."""
    graph, policy = state.graph, state.policy
    if graph.next_expiry_ms is None or state.clock_ms < graph.next_expiry_ms:
        return
    before = windows(state)
    if (before.cycle_from, policy.cycle_window_ms) == (before.bound_from, policy.bound_window_ms):
        # As they are by default. One walk then serves both.
        cycle_from, cycle_ms = _pass(
            state, before.cycle_from, policy.cycle_window_ms, None, Graph.unlink, _discount
        )
        bound_from, bound_ms = cycle_from, cycle_ms
    else:
        cycle_from, cycle_ms = _pass(
            state, before.cycle_from, policy.cycle_window_ms, before.bound_from, Graph.unlink
        )
        bound_from, bound_ms = _pass(state, before.bound_from, policy.bound_window_ms, cycle_from, _discount)
    graph.next_expiry_ms = min((at_ms for at_ms in (cycle_ms, bound_ms) if at_ms is not None), default=None)
    graph.is_behind = graph.next_expiry_ms is not None and graph.next_expiry_ms <= state.clock_ms
    # A node that has just started looks for old edges when the others do not. All must write the same rows,
    # so the windows are written only if they have moved.
    if (cycle_from, bound_from) != before:
        state.put(_WINDOWS, b"", Windows(cycle_from, bound_from))
        _forget_before(state, min(cycle_from, bound_from))


def excuse(state: State, sequences: Iterable[int]) -> None:
    """These refunds count no more toward volume or links. They still count for cycles."""
    # The indexes are lists, which are cheapest to cut from the end.
    for sequence in sorted(sequences, reverse=True):
        if edge := state.get(EDGES, ordered(sequence)):
            state.put(EXCUSED, ordered(sequence), True)
            if not state.trial:
                _discount(state.graph, edge)


def hold(state: State, edge: Edge) -> None:
    """A held edge counts for cycles, so that releasing it can never close one."""
    state.put(HELD_EDGES, ordered(edge.sequence), edge)
    if not state.trial:
        state.graph.link(edge)


def drop_held(state: State, sequence: int) -> None:
    edge = state.need(HELD_EDGES, ordered(sequence))
    state.delete(HELD_EDGES, ordered(sequence))
    if not state.trial:
        state.graph.unlink(edge)


def _pages(state: State) -> Iterator[Page]:
    """Every approved edge, and some that have left. It notes in the graph where the stored pages end."""
    graph, after = state.graph, None
    # One at a time: `walk` would hold a thousand decoded pages at once.
    while rows := state.scan(PAGES, after=after, limit=1):
        [(after, page)] = rows
        graph.page_ends.append(page.sequences[-1])
        yield page
    graph.unpaged.extend(edge for _, edge in state.walk(EDGES, after=after))
    if graph.unpaged:
        yield page_of(graph.unpaged)


def _forget_before(state: State, first: int) -> None:
    graph = state.graph
    while graph.page_ends and graph.page_ends[0] < first:
        state.delete(PAGES, ordered(graph.page_ends.popleft()))
    while graph.unpaged and graph.unpaged[0].sequence < first:
        graph.unpaged.popleft()
    if graph.backlog_end is not None and graph.backlog_end < first:
        graph.start_from(NO_BACKLOG, 0, 0, frozenset())


def _pass(
    state: State, first: int, window_ms: int, other_first: int | None, *leaves: Callable[[Graph, Edge], None]
) -> tuple[int, int | None]:
    """Move one window's start past its old edges. Returns it, and when the next edge will leave.

    An edge is deleted if it is before the other window's start too.
    """
    for count, (key, edge) in enumerate(state.walk(EDGES, after=ordered(first - 1) if first else None)):
        if edge.clock_ms + window_ms > state.clock_ms or count == state.rules.aged_edges_per_commit:
            return first, edge.clock_ms + window_ms
        for leave in leaves:
            leave(state.graph, edge)
        first = edge.sequence + 1
        if other_first is None or edge.sequence < other_first:
            state.delete(EDGES, key)
            if state.get(EXCUSED, key):
                state.delete(EXCUSED, key)
    return first, None


def _discount(graph: Graph, edge: Edge) -> None:
    if edge.asset in graph.volumes:
        graph.volumes[edge.asset].remove(edge)
