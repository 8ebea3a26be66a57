"""What follows a refund's approval, whether by the gates or by a ruling, and an award's."""

from typing import NamedTuple

from refundnet_protocol.encoding import pack
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.agents import AGENTS, agent_record
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.graph.edge import Counting, Edge
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds import same_payment
from refundnet_protocol.ledger.refunds.funding import funding_of
from refundnet_protocol.ledger.state import State


class Returned(NamedTuple):
    """A refund or an award that has become final."""

    # The log entry that made it final.
    sequence: int
    # The trade, with this amount counted.
    record: TradeRecord
    sender: bytes
    amount: int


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
    counting: Counting | None = None,
    loop_charge: int | None = None,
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
        counting=counting,
        loop_charge=loop_charge,
    )
    edges.add(state, edge, excused=excused)
    if receiver is not None:
        reached = agent_record(state, receiver)
        hashed = known_hash or edge_hash(state, record.id, sender, amount)
        running = digest(b"inbound/1", reached.dependency_hash + hashed)
        state.put(AGENTS, receiver, reached._replace(dependency_hash=running))
    record = record._replace(
        returned=record.returned + amount,
        refunder=sender,
        refunds=(*record.refunds, sequence),
        places_used=record.places_used + uses_refund_slot,
    )
    _deliver(state, sequence, record, sender, amount, by_ruling=False)


def awardable(state: State, record: TradeRecord, sender: bytes) -> int:
    """The most that a ruling can send back from this side now. The payee may have refunded meanwhile."""
    if record.refunder not in (None, sender) or (record.held and record.held.sender != sender):
        return 0
    return funding_of(state, record).seizable(state, record)


def award(state: State, sequence: int, record: TradeRecord, sender: bytes, amount: int) -> None:
    """Send back, with no edge, an amount that `awardable` allows."""
    funding_of(state, record).seize(state, record, amount)
    record = record._replace(returned=record.returned + amount, refunder=sender)
    _deliver(state, sequence, record, sender, amount, by_ruling=True)


def _deliver(
    state: State, sequence: int, record: TradeRecord, sender: bytes, amount: int, *, by_ruling: bool
) -> None:
    if record.remaining < 0:
        raise ArithmeticError(f"a rule returned more than trade {record.id.hex()}")
    receiver = record.other_party(sender)
    record = funding_of(state, record).deliver(state, record, receiver, amount, by_ruling=by_ruling)
    same_payment.note_return(state, record)
    returned = Returned(sequence=sequence, record=record, sender=sender, amount=amount)
    for hook in state.hooks.on_value_returned:
        hook(state, returned)
