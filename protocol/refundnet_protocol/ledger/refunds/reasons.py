"""What a refund's receipt can say."""

from functools import partial
from typing import Annotated, NamedTuple

from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Digest, Since, Total, Units

# A longer path is cut in its receipt, so that one refusal cannot fill the log.
MAX_PATH_EDGES = 64


class RefundDetail(NamedTuple):
    original_transaction_id: Digest
    sender: Agent
    receiver: Agent | None
    amount: Units
    # What can still go back on the trade, after this verdict.
    remaining: Units | None
    refund_dependency_graph_hash: Digest
    network_liquidity_bound: Units | None
    # After this verdict: the higher volume of the subgraphs that it counts in, or against `own_bound`.
    bound_used: Total | None
    flagged: bool = False
    # The log entries of the refunds that caused a refusal.
    caused_by: tuple[int, ...] = ()
    # For a cycle: the agents from the receiver back to the sender, and how many edges that takes.
    path: tuple[Agent, ...] = ()
    path_edge_count: int = 0
    # The case that holds this refund, or that stands in its way.
    case: Digest | None = None
    # For a loop in an asset with an allowance: the charge, and what the sender has left after this verdict.
    loop_charge: Annotated[Units | None, Since(2)] = None
    loop_allowance_left: Annotated[Units | None, Since(2)] = None
    # The sender's own bound, which stands in place of the network's.
    own_bound: Annotated[Units | None, Since(2)] = None
    # After `BOUND_EXCEEDED`: an own bound that would fit. None if a named subgraph's is in the way.
    own_bound_needed: Annotated[Total | None, Since(2)] = None
    # The other trade that records the same payment, if that is why it was refused.
    same_payment_as: Annotated[Digest | None, Since(2)] = None


_reason = partial(Reason, detail=RefundDetail)

APPROVED = _reason(
    Verdict.REFUND_APPROVED,
    "approved",
    "The refund is approved and final; its receiver can claim it.",
    accepted=True,
)
SET_ASIDE = _reason(
    Verdict.REFUND_APPROVED,
    "set_aside",
    "The refund is approved and final; it is set aside, and can be claimed once the escrow has ended.",
    accepted=True,
)
PAYABLE = _reason(
    Verdict.REFUND_APPROVED,
    "payable",
    "The refund is approved and final; pay it to the paying address through the next-action gate.",
    accepted=True,
)
UNKNOWN_TRADE = _reason(
    Verdict.UNKNOWN_TRANSACTION,
    "nothing_to_refund",
    "No such trade is on the ledger; record it, then send the refund again.",
    retryable=True,
)
NOT_A_PARTY = _reason(
    Verdict.NOT_A_PARTY, "stranger_to_refund", "You are not a party to this trade, so you cannot refund it."
)
INVERSION = _reason(
    Verdict.DUPLICATE_REFUND,
    "causal_inversion",
    "This trade was already refunded the other way, and a refund cannot be sent back; do not try again.",
)
INVERSION_OF_HELD = _reason(
    Verdict.DUPLICATE_REFUND,
    "held_the_other_way",
    "A refund the other way on this trade is held for arbitration; wait for its case to end.",
    retryable=True,
)
NO_PLACE = _reason(
    Verdict.DUPLICATE_REFUND,
    "no_refund_left",
    "This trade has had every refund that its terms allow; do not send another.",
)
PLACE_HELD = _reason(
    Verdict.DUPLICATE_REFUND,
    "last_refund_held",
    "This trade's last allowed refund is held for arbitration; wait for its case to end.",
    retryable=True,
)
WRONG_DIRECTION = _reason(
    Verdict.WRONG_DIRECTION,
    "payer_cannot_refund",
    "Only the payee can refund this trade; request a refund from it instead.",
)
TOO_MUCH = _reason(
    Verdict.AMOUNT_EXCEEDED,
    "above_remaining",
    "The amount is more than remains of the trade; refund no more than remains, under a new key.",
)
TOO_MUCH_WITH_HELD = _reason(
    Verdict.AMOUNT_EXCEEDED,
    "remainder_held",
    "The amount fits only if a held refund is dropped; wait for its case to end, or refund less.",
    retryable=True,
)
HALTED = _reason(
    Verdict.SUBGRAPH_HALTED,
    "party_halted",
    "An open case halts a party to this trade; send the refund again once that case has ended.",
    retryable=True,
)
CYCLE = _reason(
    Verdict.CYCLE_DETECTED,
    "closes_loop",
    "This refund would close a loop of refunds; appeal, or try again once an edge on the path has aged out.",
    retryable=True,
)
TOO_WIDE = _reason(
    Verdict.LIMIT_REACHED,
    "cycle_search",
    "The search for a loop ran past the network's allowance; send the refund again at the time given.",
    retryable=True,
)
TOO_WIDE_FOR_DRY_RUN = _reason(
    Verdict.LIMIT_REACHED,
    "dry_run_search",
    "The search for a loop is too large for a dry run; only sending the refund gives its verdict.",
    retryable=True,
)
STILL_AGEING = _reason(
    Verdict.LIMIT_REACHED,
    "edges_ageing",
    "Old refunds that may be in this one's way are still leaving the graph; send it again in a moment.",
    retryable=True,
)
NO_FUNDS = _reason(
    Verdict.INSUFFICIENT_FUNDS,
    "refund_not_covered",
    "The escrow or your balance does not hold the amount; send the refund again once it does.",
    retryable=True,
)
HELD = _reason(
    Verdict.HELD_FOR_ARBITRATION,
    "bound_breached",
    "This refund would pass a liquidity bound, so it is held and a case is open; do not send it again.",
)
HELD_BEFORE = _reason(
    Verdict.BOUND_EXCEEDED,
    "held_before",
    "This refund would pass a liquidity bound and its trade was held before; try less, or later.",
    retryable=True,
)
NAMED_UNDER_REVIEW = _reason(
    Verdict.BOUND_EXCEEDED,
    "named_subgraph_under_review",
    "This refund does not fit your named subgraph's bound, which is under review; try less, or later.",
    retryable=True,
)
NOT_HELD = _reason(
    Verdict.BOUND_EXCEEDED,
    "not_held",
    "This refund would pass a liquidity bound, and is not to be held; "
    "ask your sponsor for the bound that it needs, or try less, or later.",
    retryable=True,
)
NOBODY_TO_HALT = _reason(
    Verdict.BOUND_EXCEEDED,
    "nobody_to_halt",
    "This refund would pass a liquidity bound, and all whom it would halt were lately halted for another's; "
    "try less, or later, or under a bound of your own.",
    retryable=True,
)
RATIONED = _reason(
    Verdict.BOUND_EXCEEDED,
    "work_rationed",
    "This refund would pass a named subgraph's bound, as too many have just now; "
    "try less, or send it again at the time given.",
    retryable=True,
)
SAME_PAYMENT = _reason(
    Verdict.DUPLICATE_REFUND,
    "same_payment",
    "Another trade records this same payment, and the two together would return more than was paid; "
    "do not refund it twice.",
)
SAME_PAYMENT_HELD = _reason(
    Verdict.DUPLICATE_REFUND,
    "same_payment_held",
    "Another trade records this same payment, and its refund is held; wait for that case to end.",
    retryable=True,
)
NOT_ASKED_FOR = Reason(
    Verdict.OUT_OF_TURN,
    "not_asked_for",
    "The request that this refund answers does not wait for you to refund this much; read it again.",
    retryable=True,
)
