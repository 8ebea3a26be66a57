"""Changes to the graph. Each goes to a table, and to the indexes in memory."""

from collections.abc import Iterable

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.state import State, Table

# All by the edge's sequence. An approved edge is deleted once it has left both windows.
EDGES = Table("edges", Edge)
HELD_EDGES = Table("held_edges", Edge)
EXCUSED = Table("excused", bool)


def load(state: State) -> None:
    excused = {key for key, _ in state.walk(EXCUSED)}
    for key, edge in state.walk(EDGES):
        state.graph.add(edge, excused=key in excused)
    for _, edge in state.walk(HELD_EDGES):
        state.graph.paths.add(edge)
    state.graph.expire(state.clock_ms)


def expire(state: State) -> None:
    for edge in state.graph.expire(state.clock_ms):
        key = ordered(edge.sequence)
        state.delete(EDGES, key)
        if state.get(EXCUSED, key):
            state.delete(EXCUSED, key)


def add(state: State, edge: Edge, *, excused: bool) -> None:
    state.put(EDGES, ordered(edge.sequence), edge)
    if excused:
        state.put(EXCUSED, ordered(edge.sequence), True)
    if not state.trial:
        state.graph.add(edge, excused=excused)


def excuse(state: State, sequences: Iterable[int]) -> None:
    """These refunds count no more toward volume or links. They still count for cycles."""
    for sequence in sequences:
        if edge := state.get(EDGES, ordered(sequence)):
            state.put(EXCUSED, ordered(sequence), True)
            if not state.trial:
                state.graph.excuse(edge)


def hold(state: State, edge: Edge) -> None:
    """A held edge counts for cycles, so that releasing it can never close one."""
    state.put(HELD_EDGES, ordered(edge.sequence), edge)
    if not state.trial:
        state.graph.paths.add(edge)


def drop_held(state: State, sequence: int) -> None:
    edge = state.need(HELD_EDGES, ordered(sequence))
    state.delete(HELD_EDGES, ordered(sequence))
    if not state.trial:
        state.graph.paths.remove(edge)
