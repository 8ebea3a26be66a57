"""What follows a refund's approval, whether by the gates or by a ruling, and an award's."""

from refundnet_protocol.encoding import pack
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.agents import AGENTS, agent_record
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds import returns
from refundnet_protocol.ledger.requests import hooks as requests
from refundnet_protocol.ledger.state import State


def edge_hash(state: State, trade: bytes, sender: bytes, amount: int) -> bytes:
    """The `refund_dependency_graph_hash`: this refund, and every edge that had reached its sender."""
    refund = pack((trade, sender, amount.to_bytes((amount.bit_length() + 7) // 8)))
    return digest(b"edge/1", refund + agent_record(state, sender).dependency_hash)


def approve(
    state: State,
    sequence: int,
    record: TradeRecord,
    sender: bytes,
    amount: int,
    *,
    uses_refund_slot: bool,
    excused: bool,
    known_hash: bytes | None = None,
) -> None:
    """Make a refund final. Its funds are reserved already; `sequence` is the entry that approves it."""
    receiver = record.other_party(sender)
    edge = Edge(
        sequence=sequence,
        height=state.height,
        clock_ms=state.clock_ms,
        sender=sender,
        receiver=receiver,
        asset=record.asset,
        amount=amount,
    )
    edges.add(state, edge, excused=excused)
    if receiver is not None:
        reached = agent_record(state, receiver)
        hashed = known_hash or edge_hash(state, record.id, sender, amount)
        running = digest(b"inbound/1", reached.dependency_hash + hashed)
        state.put(AGENTS, receiver, reached._replace(dependency_hash=running))
    record = returns.give_back(
        state, sequence, record, sender, amount, by_ruling=False, places=uses_refund_slot
    )
    requests.on_value_returned(state, sequence, record, sender, amount)


def award(state: State, sequence: int, record: TradeRecord, sender: bytes, amount: int) -> None:
    """Send back, with no edge, an amount that `returns.awardable` allows."""
    returns.seize(state, record, amount)
    record = returns.give_back(state, sequence, record, sender, amount, by_ruling=True)
    requests.on_value_returned(state, sequence, record, sender, amount)
