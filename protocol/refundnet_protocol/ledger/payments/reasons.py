"""What a payment's receipts and notices can say."""

from functools import partial
from typing import Annotated, NamedTuple

from refundnet_protocol.ledger.log import NoticeKind
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.payments.facts import MAX_ATTEMPTS, Facts
from refundnet_protocol.ledger.payments.gate import RULES, Decision
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Digest, Since
from refundnet_protocol.versions import OLDEST_VERSION

MAX_DISPUTES = 2


class GateDetail(NamedTuple):
    """A decision with every fact that it rests on, so that one log entry is enough to recompute it."""

    decision: Decision
    rule: str
    facts: Facts
    # Only where an attempt was opened. The facts are then those from just before it.
    attempt: int | None = None
    rail_key: Digest | None = None
    # Only where a dispute was opened.
    case: Digest | None = None
    # The version whose gate decided.
    protocol_version: Annotated[int, Since(2)] = OLDEST_VERSION
    # Only where a payout's creditor gave the address. An attempt is paid to the one in its own receipt.
    pay_to: Annotated[str, Since(2)] = ""


PAYOUT_OPENED = NoticeKind(
    "payout_opened", "A refund is payable; its debtor pays it through the gate.", GateDetail
)
PAYOUT_CLOSED = NoticeKind(
    "payout_closed", "The payout was reported paid and was not disputed in time; it is closed.", GateDetail
)
PAYOUT_OWED_AGAIN = NoticeKind(
    "payout_owed_again", "The payout's reports contradict each other, so it has not closed.", GateDetail
)
PAYOUT_RULED = NoticeKind(
    "payout_dispute_ended", "The payout's dispute has ended; its state says what is owed.", GateDetail
)

_accepted = partial(Reason, accepted=True, detail=GateDetail)
DECLARED = _accepted(
    Verdict.PAYMENT_DECLARED, "declared", "The purchase is declared; pay it only through the gate."
)
ALREADY_DECLARED = _accepted(
    Verdict.PAYMENT_DECLARED, "already_declared", "The purchase was already declared; nothing changed."
)
OPENED = _accepted(
    Verdict.ATTEMPT_OPENED,
    "opened",
    "The call that made this token may pay, once, under the attempt's key; then report what the rail said.",
)
ACKNOWLEDGED = _accepted(
    Verdict.PAYOUT_ACKNOWLEDGED, "acknowledged", "You have acknowledged the payout; it is owed no more."
)
DISPUTED = _accepted(Verdict.CASE_OPENED, "payout_disputed", "The case is open; add your evidence to it.")
DISPUTE_QUEUED = _accepted(
    Verdict.CASE_OPENED,
    "payout_dispute_queued",
    "The case is accepted and waits its turn for a panel; the payout cannot close meanwhile.",
)

_recorded = partial(_accepted, Verdict.FACT_RECORDED)
AUTHORIZED = _recorded("authority", "The new authority replaces the old one.")
REVOKED = _recorded("revocation", "No attempt can open now; one that is already open may still pay.")
OBSERVED = _recorded("observation", "Your report is recorded; the decision says what may follow.")
RETRY_GRANTED = _recorded("retry_granted", "The retry is granted, for one new attempt.")
RETRY_REFUSED = _recorded("retry_refused", "The retry is refused; whatever was owed is still owed.")
FULFILLMENT = _recorded("fulfillment", "Your report is recorded; the decision says what may follow.")
ADDRESS_SET = _recorded("address", "The payout is to be paid to this address.")
DECISION = _recorded("decision", "The gate's decision is recorded; only opening an attempt lets you pay.")

# By the name of the rule that decided.
NOT_ALLOWED = {
    rule.name: Reason(Verdict.ATTEMPT_REFUSED, rule.name, rule.directive, retryable=True, detail=GateDetail)
    for rule in RULES
    if rule.decision is not Decision.ALLOW
}

UNKNOWN_PAYMENT = Reason(
    Verdict.UNKNOWN_PAYMENT,
    "unknown_payment",
    "No such payment is on the ledger; declare the purchase or claim the refund first, and pay nothing yet.",
    retryable=True,
)
OTHER_TERMS = Reason(
    Verdict.DUPLICATE_PAYMENT,
    "other_terms",
    "You have declared this reference with other terms; go on with that purchase.",
)
OVER_LIMIT = Reason(
    Verdict.AMOUNT_EXCEEDED, "over_authority", "The amount is more than the authority allows; do not pay it."
)
NOT_IN_FULL = Reason(
    Verdict.AGAINST_TERMS, "payout_not_in_full", "A payout is paid whole; open the attempt for its amount."
)
ADDRESS_IN_TERMS = Reason(
    Verdict.AGAINST_TERMS,
    "address_in_terms",
    "The trade names the address that its refunds go to; give no other.",
)
UNPAYABLE_ADDRESS = Reason(
    Verdict.AGAINST_TERMS,
    "unpayable_address",
    "That is no address, fails its checksum, or is the token's or the reserve's own; give another.",
)
NO_PANEL_FOR_ISSUER = Reason(
    Verdict.AGAINST_TERMS,
    "issuer_is_trusted",
    "No panel hears a redemption; take it up with the issuer, or with the validators that named it.",
)
TOO_MANY_ATTEMPTS = Reason(
    Verdict.LIMIT_REACHED,
    "attempts",
    f"A payment has at most {MAX_ATTEMPTS} attempts; if you pay it some other way, report that as attempt 0.",
)

_not_yours = partial(Reason, Verdict.NOT_AUTHORIZED)
NOT_THE_OWNER = _not_yours("not_the_owner", "Only the payment's owner can do this; sign with its key.")
NOT_A_SPENDER = _not_yours(
    "not_a_spender",
    "The payment's authority does not name you; ask its owner, and do not pay.",
    retryable=True,
)
NOT_A_SOURCE = _not_yours(
    "not_a_source", "Only the owner, a declared source or the spender that made the attempt can report this."
)
NOT_THE_BUYER = _not_yours(
    "not_the_buyer", "Only the owner, or the spender that paid, can say that the money came back."
)
NOT_THE_CREDITOR = _not_yours(
    "not_the_creditor", "Only the agent to whom a payout is owed can acknowledge, dispute or address it."
)
NO_ROLE = _not_yours("no_role_in_payment", "You have no part in this payment; read the gate instead.")

_invalid = partial(Reason, Verdict.INVALID_FACT)
NO_SUCH_ATTEMPT = _invalid(
    "no_such_attempt", "The payment has no such attempt; read it, and name one that it has.", retryable=True
)
NOT_FAILED = _invalid(
    "not_failed",
    "A retry must name the last attempt, once every attempt has failed for good; reconcile first.",
    retryable=True,
)
ADDRESS_IN_USE = _invalid(
    "address_in_use",
    "Money may have been sent to the present address; it can change once every attempt has failed.",
    retryable=True,
)
SOURCES_FIXED = _invalid(
    "sources_fixed", "The order of sources cannot change once anything has been tried or reported."
)
STOPPED_SINCE = _invalid(
    "stopped_since",
    "The payment was stopped after you signed this; read it, and sign again if you still mean it.",
    retryable=True,
)
NO_DELIVERY = _invalid("no_delivery", "This payment buys no delivery, so there is none to report.")
NOTHING_TRIED = _invalid(
    "nothing_tried", "Nothing has been tried or reported paid yet; report the payment first.", retryable=True
)
NOTHING_DUE = _invalid(
    "nothing_due",
    "Nothing on this payment is left to make good; do not refund or compensate it again.",
    retryable=True,
)

ALREADY_ACKNOWLEDGED = Reason(
    Verdict.PAYOUT_CLOSED, "already_acknowledged", "You have acknowledged this payout, and that is final."
)
TOO_LATE = Reason(
    Verdict.PAYOUT_CLOSED, "closed_undisputed", "This payout is closed, and can be disputed no more."
)
TOO_MANY_DISPUTES = Reason(
    Verdict.LIMIT_REACHED,
    "payout_disputes",
    f"You have disputed this payout {MAX_DISPUTES} times; you can again once a new payment is reported.",
    retryable=True,
)
