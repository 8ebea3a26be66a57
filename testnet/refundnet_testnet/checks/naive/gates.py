"""The verdict that the rules give a refund, from the book as it stands."""

from typing import NamedTuple

from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.refunds.reasons import RATIONED
from refundnet_protocol.ledger.trades import canonical_reference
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
    loop_charge: int | None = None
    loop_allowance_left: int | None = None
    own_bound: int | None = None
    own_bound_needed: int | None = None


def judgement_in(receipt: Receipt) -> Judgement:
    refund = detail_of(receipt)
    return Judgement(
        verdict=receipt.verdict,
        retryable=receipt.retryable,
        flagged=refund.flagged,
        path_edge_count=refund.path_edge_count,
        remaining=refund.remaining,
        bound=refund.network_liquidity_bound,
        bound_used=refund.bound_used,
        loop_charge=refund.loop_charge,
        loop_allowance_left=refund.loop_allowance_left,
        own_bound=refund.own_bound,
        own_bound_needed=refund.own_bound_needed,
    )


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
    """Of the receipt, this reads only who asked for what, what it had seen, and whether it was rationed."""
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
    left = judgement.loop_allowance_left
    return judgement._replace(
        flagged=judgement.flagged and receipt.signer == sender and (sender, deal.id) not in book.flagged,
        remaining=deal.remaining - taken,
        bound=graph.bound(edge.asset),
        bound_used=graph.limit(edge) and (graph.peak_with(edge) if approved else graph.peak(edge)),
        loop_allowance_left=left - graph.charge(edge) if left and taken else left,
        own_bound=graph.own_bound(sender, edge.asset),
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
    doubles = same_payment(book, deal) if book.rules.one_payment_per_reference else []
    if doubles:
        other = max(doubles, key=lambda each: each.trade.amount - each.remaining)
        if edge.amount > deal.remaining - (other.trade.amount - other.remaining):
            return Judgement(
                Verdict.DUPLICATE_REFUND, edge.amount <= trade.amount - deal.returned - other.returned
            )
    if any(map(book.is_halted, deal.parties)):
        return Judgement(Verdict.SUBGRAPH_HALTED, True)
    way_back = graph.distance(edge.receiver, edge.sender, lambda _: True) if edge.receiver else None
    if not edge.receiver or not way_back:
        return _last_gates(book, receipt, deal, edge)
    if graph.is_behind:
        return Judgement(Verdict.LIMIT_REACHED, True)
    allowance, charged = graph.allowance(edge.sender, edge.asset), graph.charged(edge.sender, edge.asset)
    if allowance and charged + graph.charge(edge) <= allowance:
        judgement = _last_gates(book, receipt, deal, edge)._replace(path_edge_count=way_back)
    else:
        known = graph.distance(edge.receiver, edge.sender, lambda each: could_know(receipt, each))
        judgement = Judgement(Verdict.CYCLE_DETECTED, True, known is not None, known or way_back)
    if any(each.name == edge.asset and each.loop_allowance for each in book.policy.assets):
        return judgement._replace(
            loop_charge=graph.charge(edge), loop_allowance_left=max(0, allowance - charged)
        )
    return judgement


def _last_gates(book: Book, receipt: Receipt, deal: Deal, edge: Edge) -> Judgement:
    if deal.trade.kind == "escrow" and edge.amount > _funds(book, deal):
        return Judgement(Verdict.INSUFFICIENT_FUNDS, True)
    breach = book.breach(edge)
    if breach is None:
        return Judgement(Verdict.REFUND_APPROVED, False)
    if book.graph.is_behind:
        return Judgement(Verdict.LIMIT_REACHED, True)
    is_under_review = any(breach.named & hearing.named for hearing in book.hearings.values())
    wants_hold = receipt.kind != "refund" or action_of(receipt).hold
    wants_hold &= receipt.kind != "settle" or not book.hearings[action_of(receipt).case].is_ruled
    wants_hold &= deal.other(detail_of(receipt).sender) not in deal.unconfirmed
    # It is taken as a fact here. `rankings_are_rationed` works it out.
    wants_hold &= receipt.reason is not RATIONED
    if wants_hold and breach.halted and not deal.was_held and not is_under_review:
        return Judgement(Verdict.HELD_FOR_ARBITRATION, False)
    sent = sum(
        each.amount for each in book.graph.counted([edge.sender], edge.asset) if each.sender == edge.sender
    )
    says_needed = book.rules.warns_of_bounds and not breach.named
    needed = max(sent + edge.amount, book.graph.limit(edge) or 0)
    return Judgement(Verdict.BOUND_EXCEEDED, True, own_bound_needed=needed if says_needed else None)


def same_payment(book: Book, deal: Deal) -> list[Deal]:
    """The other records of this trade's payment, of which the ledger can know what has gone back."""

    def payment(each: Deal) -> tuple[str, bytes, str, str]:
        return each.trade.kind, each.trade.payee, each.trade.asset, canonical_reference(each.trade.reference)

    def addresses(other: Deal) -> set[str]:
        return {canonical_reference(each.trade.terms.paying_address) for each in (deal, other)} - {""}

    return [
        other
        for other in dict.fromkeys(book.deals.values())
        if deal.trade.kind == "external"
        and (other.trade.payer is None) != (deal.trade.payer is None)
        and payment(other) == payment(deal)
        and len(addresses(other)) < 2
        and (other.trade.payer is None or other.was_compared)
    ]


def _funds(book: Book, deal: Deal) -> int:
    if deal.ended:
        return book.balances[deal.trade.payee, deal.trade.asset]
    # Until an auction has a winner, its deposits are the bidders' own.
    return deal.deposited - (deal.trade.amount - deal.remaining) if deal.trade.payer else 0
