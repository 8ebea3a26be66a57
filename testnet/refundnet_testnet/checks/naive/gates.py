"""The verdict that the rules give a refund, from the book as it stands."""

from typing import NamedTuple

from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.naive.book import Book
from refundnet_testnet.checks.naive.facts import Deal, Edge


class Judgement(NamedTuple):
    verdict: Verdict
    retryable: bool
    flagged: bool = False
    # For a cycle: the edges on the shortest way back, among those that its signer knew if it is flagged.
    path_edge_count: int = 0
    remaining: int | None = None
    bound: int | None = None
    bound_used: int | None = None


def judgement_in(receipt: Receipt) -> Judgement:
    refund = detail_of(receipt)
    numbers = (refund.path_edge_count, refund.remaining, refund.network_liquidity_bound, refund.bound_used)
    return Judgement(receipt.verdict, receipt.retryable, refund.flagged, *numbers)


def asked(book: Book, receipt: Receipt) -> tuple[bytes, bytes, int]:
    """The trade, sender and amount that the signed action asks for."""
    action, refund = action_of(receipt), detail_of(receipt)
    if receipt.kind == "settle":
        hearing = book.hearings[action.case]
        return hearing.deal.id, hearing.refunder, action.amount
    if receipt.kind not in ("refund", "cancel"):
        return refund.original_transaction_id, refund.sender, refund.amount
    deal = book.deals.get(action.trade)
    amount = deal.remaining if deal and receipt.kind == "cancel" else action.amount
    # A party's receipt gives a countersigned trade's first id.
    return deal.id if deal and receipt.signer in deal.parties else action.trade, receipt.signer, amount


def judge(book: Book, receipt: Receipt) -> Judgement:
    """Of the receipt, this reads only what was asked, by whom, and what that signer had seen."""
    trade, sender, _ = asked(book, receipt)
    deal = book.deals.get(trade)
    if deal is None:
        return Judgement(Verdict.UNKNOWN_TRANSACTION, True)
    if sender not in deal.parties:
        return Judgement(Verdict.NOT_A_PARTY, False)
    edge, graph = book.edge_of(receipt), book.graph
    judgement = _first_failure(book, receipt, deal, edge)
    approved = judgement.verdict is Verdict.REFUND_APPROVED
    taken = edge.amount if approved or judgement.verdict is Verdict.HELD_FOR_ARBITRATION else 0
    bound = graph.bound(edge.asset)
    return judgement._replace(
        flagged=judgement.flagged and receipt.signer == sender,
        remaining=deal.remaining - taken,
        bound=bound,
        bound_used=None if bound is None else graph.peak_with(edge) if approved else graph.peak(edge),
    )


def could_know(receipt: Receipt, edge: Edge) -> bool:
    return not edge.held and (edge.entry.height <= receipt.seen or edge.entry.epoch < receipt.signed_epoch)


def _first_failure(book: Book, receipt: Receipt, deal: Deal, edge: Edge) -> Judgement:
    trade, held, graph = deal.trade, deal.held, book.graph
    if deal.refunder not in (None, edge.sender):
        knowing = any(could_know(receipt, earlier) for earlier in deal.refunds)
        return Judgement(Verdict.DUPLICATE_REFUND, False, knowing)
    if held and held.sender != edge.sender:
        return Judgement(Verdict.DUPLICATE_REFUND, True)
    places = sum(earlier.uses_refund_slot for earlier in deal.refunds)
    if edge.uses_refund_slot and places + bool(held and held.uses_refund_slot) >= trade.terms.max_refunds:
        return Judgement(Verdict.DUPLICATE_REFUND, places < trade.terms.max_refunds)
    if edge.sender != trade.payee and trade.kind != "swap":
        return Judgement(Verdict.WRONG_DIRECTION, False)
    if edge.amount > deal.remaining:
        return Judgement(Verdict.AMOUNT_EXCEEDED, edge.amount <= trade.amount - deal.returned)
    if any(map(book.is_halted, deal.parties)):
        return Judgement(Verdict.SUBGRAPH_HALTED, True)
    if edge.receiver and (way_back := graph.distance(edge.receiver, edge.sender, lambda _: True)):
        known = graph.distance(edge.receiver, edge.sender, lambda each: could_know(receipt, each))
        return Judgement(Verdict.CYCLE_DETECTED, True, known is not None, known or way_back)
    if trade.kind == "escrow" and edge.amount > _funds(book, deal):
        return Judgement(Verdict.INSUFFICIENT_FUNDS, True)
    if breach := graph.breach(edge):
        if deal.was_held or any(breach.named & hearing.named for hearing in book.hearings.values()):
            return Judgement(Verdict.BOUND_EXCEEDED, True)
        return Judgement(Verdict.HELD_FOR_ARBITRATION, False)
    return Judgement(Verdict.REFUND_APPROVED, False)


def _funds(book: Book, deal: Deal) -> int:
    if deal.ended:
        return book.balances[deal.trade.payee, deal.trade.asset]
    # Until an auction has a winner, its deposits are the bidders' own.
    return deal.deposited - (deal.trade.amount - deal.remaining) if deal.trade.payer else 0
