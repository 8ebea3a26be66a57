"""What must hold of the refunds that were approved, whatever the gates' reasons were."""

from collections.abc import Iterator
from hashlib import sha256

import msgpack

from refundnet_protocol.ledger.log import Receipt
from refundnet_testnet.checks.decoding import detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book, is_refund
from refundnet_testnet.checks.naive.facts import Edge


def never_over_refunded(history: History) -> Iterator[str]:
    """Refunds, the held refund, awards and deposits taken back never add up to more than the trade. Refunds
    run one way, and no more often than its terms allow.
    """
    book = Book(history)
    for entry in book.after_each_entry():
        trade = detail_of(entry).trade if entry.kind == "case_ended" else entry.subject
        if (deal := book.deals.get(trade or b"")) is None:
            continue
        name = f"after entry {entry.sequence}, trade {deal.id.hex()[:12]}"
        refunds = deal.refunds + ([deal.held] if deal.held else [])
        # A countersignature may bring terms that allow fewer refunds than there have been.
        is_new = any(edge.uses_refund_slot and edge.entry is entry for edge in refunds)
        if deal.remaining < 0:
            yield f"{name} has returned {-deal.remaining} more than its {deal.trade.amount}"
        elif entry.kind == "escrow_ended" and detail_of(entry).payee_takes > deal.remaining:
            yield f"{name} pays its payee what has already gone back"
        elif is_new and sum(edge.uses_refund_slot for edge in refunds) > deal.trade.terms.max_refunds:
            yield f"{name} has more refunds than the {deal.trade.terms.max_refunds} that its terms allow"
        elif len({edge.sender for edge in refunds}) > 1:
            yield f"{name} is refunded both ways"


def no_cycle(history: History) -> Iterator[str]:
    """The approved refunds inside the cycle window form no cycle, but for those marked with a loop charge.

    Edges only age out, so a cycle must show at its last edge.
    """
    book = Book(history)
    for entry in book.after_each_entry():
        edge, graph = book.edges.get(entry.sequence), book.graph
        if (
            edge
            and edge.receiver
            and _is_plain(edge)
            and (way := graph.distance(edge.receiver, edge.sender, _is_plain))
        ):
            yield f"entry {entry.sequence} approves a refund that closes a cycle of {way + 1} edges"


def _is_plain(edge: Edge) -> bool:
    return not edge.held and edge.loop_charge is None


def within_bounds(history: History) -> Iterator[str]:
    """No approval takes a linked, named or sponsored subgraph above its bound, or an agent above its own.
    Excused refunds do not count.

    Only an approval raises a volume, and only at its own two ends.
    """
    book = Book(history)
    for entry in book.after_each_entry():
        edge, graph = book.edges.get(entry.sequence), book.graph
        if edge is None or edge.excused:
            continue
        bound = graph.limit(edge)
        if bound is not None and (volume := graph.peak(edge)) > bound:
            yield f"receipt {entry.sequence} takes a subgraph to {volume}, above the bound of {bound}"
        for group in graph.groups(edge):
            if (volume := sum(each.amount for each in graph.sent(group, edge.asset))) > group.bound:
                yield f"receipt {entry.sequence} takes {group.name} to {volume}, above its {group.bound}"


def dependency_hashes(history: History) -> Iterator[str]:
    """Each `refund_dependency_graph_hash` is what the refunds before it give.

    It is worked out from the format's description, with a bare SHA-256.
    """
    book = Book(history)
    reached: dict[bytes, bytes] = {}

    def edge_hash(trade: bytes, sender: bytes, amount: int) -> bytes:
        refund = msgpack.packb([trade, sender, amount.to_bytes(32).lstrip(b"\0")])
        return sha256(b"refundnet/edge/1\0" + refund + reached.get(sender, bytes(32))).digest()

    for entry in book.after_each_entry():
        if isinstance(entry, Receipt) and is_refund(entry):
            refund = detail_of(entry)
            expected = edge_hash(refund.original_transaction_id, refund.sender, refund.amount)
            if refund.refund_dependency_graph_hash != expected:
                yield f"receipt {entry.sequence} has a dependency hash that the refunds before it do not give"
        if (edge := book.edges.get(entry.sequence)) and edge.receiver:
            inbound = reached.get(edge.receiver, bytes(32)) + edge_hash(edge.trade, edge.sender, edge.amount)
            reached[edge.receiver] = sha256(b"refundnet/inbound/1\0" + inbound).digest()


CHECKERS: dict[str, Checker] = {
    "never_over_refunded": never_over_refunded,
    "no_cycle": no_cycle,
    "within_bounds": within_bounds,
    "dependency_hashes": dependency_hashes,
}
