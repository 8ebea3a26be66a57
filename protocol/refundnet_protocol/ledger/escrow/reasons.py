"""What an escrow's receipts and notices can say."""

from functools import partial
from typing import NamedTuple

from refundnet_protocol.ledger.escrow.records import MAX_DEPOSITS_PER_AGENT, EscrowState
from refundnet_protocol.ledger.log import NoticeKind
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Units


class EscrowEnded(NamedTuple):
    state: EscrowState
    deposited: Units
    payee_takes: Units
    slashed: Units
    winner: Agent | None


ESCROW_ENDED = NoticeKind(
    "escrow_ended", "The escrow has ended; each party can claim its share.", EscrowEnded
)

DEPOSITED = Reason(
    Verdict.DEPOSITED, "deposited", "The deposit is locked until the escrow ends.", accepted=True
)
FINALIZED = Reason(
    Verdict.ESCROW_FINALIZED,
    "finalized",
    "The escrow is finalized; each party can claim its share.",
    accepted=True,
)
CANCELLED = Reason(
    Verdict.ESCROW_CANCELLED,
    "cancelled",
    "The escrow is cancelled; each depositor can claim its deposits.",
    accepted=True,
)
VOUCHED = Reason(
    Verdict.FUNDING_VOUCHED,
    "vouched",
    "You have vouched for the deposits; the payee gets its agreed share if the time lock runs out.",
    accepted=True,
)
PAYER_LACKS_FUNDS = Reason(
    Verdict.INSUFFICIENT_FUNDS,
    "deposit_not_covered",
    "The payer's balance is below the escrow's amount; record the trade again once it is not.",
    retryable=True,
)
PAYEE_LACKS_BOND = Reason(
    Verdict.INSUFFICIENT_FUNDS,
    "bond_not_covered",
    "The payee's balance is below the bond; record the trade again once it is not.",
    retryable=True,
)
UNDERFUNDED = Reason(
    Verdict.INSUFFICIENT_FUNDS,
    "group_underfunded",
    "The deposits do not reach the trade's amount; try again once they do.",
    retryable=True,
)
RESOLVING = Reason(
    Verdict.ESCROW_NOT_ACTIVE,
    "case_open",
    "A case is open on this escrow; try again once it has ended.",
    retryable=True,
)
ENDED = Reason(Verdict.ESCROW_NOT_ACTIVE, "ended", "This escrow has already ended; claim your share.")
NOT_THE_PAYER = Reason(
    Verdict.NOT_AUTHORIZED, "not_the_payer", "Only the escrow's payer can confirm it or vouch for it."
)
NOT_THE_PAYEE = Reason(
    Verdict.NOT_AUTHORIZED, "not_the_payee", "Only the escrow's payee can withdraw or name a winner."
)
TOO_MANY_DEPOSITS = Reason(
    Verdict.LIMIT_REACHED,
    "deposits",
    f"One agent can make {MAX_DEPOSITS_PER_AGENT} deposits in an escrow, and you have; add no more.",
)
BID_TOO_HIGH = Reason(
    Verdict.AMOUNT_EXCEEDED,
    "above_auction_amount",
    "Your deposits would pass the auction's amount, which is the highest price; deposit less.",
)
PRICE_ABOVE_DEPOSIT = Reason(
    Verdict.AMOUNT_EXCEEDED,
    "above_winners_deposit",
    "The price is more than the winner has deposited; name a lower price or another winner.",
)

_against_terms = partial(Reason, Verdict.AGAINST_TERMS)
NOT_AN_ESCROW = _against_terms("not_an_escrow", "This trade is not an escrow, so it holds no ledger money.")
ONE_DEPOSIT_ONLY = _against_terms(
    "single_deposit", "This escrow takes only its payer's deposit; use a group or an auction for more."
)
PAYEE_CANNOT_DEPOSIT = _against_terms("payee_deposit", "A payee cannot deposit in its own escrow.")
NOT_AN_AUCTION = _against_terms("not_an_auction", "Only an auction has a winner; ask the payer to confirm.")
NOT_A_GROUP = _against_terms(
    "not_a_group", "Only a group's deposits are vouched for; this escrow needs none."
)
