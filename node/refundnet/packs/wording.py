"""Every sentence of pack format 1. FROZEN: a stored pack verifies only while these stay the same.

That is why none is borrowed from a directive, which a release may reword. A new verdict adds a line here.
Better words need a new format, with this one kept beside it.
"""

VERDICTS = {
    "IDEMPOTENCY_CONFLICT": "Refused: its signer had used the same key for another action.",
    "UNKNOWN_ASSET": "Refused: the network had no such asset.",
    "UNKNOWN_TRANSACTION": "Refused: no such trade was on the ledger.",
    "NOT_A_PARTY": "Refused: its signer was not a party.",
    "NOT_AUTHORIZED": "Refused: its signer had no right to do this.",
    "LIMIT_REACHED": "Refused: a limit had been reached.",
    "KEYS_CHANGED": "The account's keys, or what they may do, were changed.",
    "ACCOUNT_FROZEN": "Refused: the account's recovery keys had frozen it, or were recovering it.",
    "NOT_IN_FORCE": "Refused: the protocol version in force had no such action.",
    "TRADE_RECORDED": "The trade is on the ledger.",
    "TRADE_EXPIRED": "Refused: the time to record the trade had run out.",
    "DUPLICATE_REFERENCE": "Refused: another trade had the same reference.",
    "REFUND_APPROVED": "The refund was approved, and that is final.",
    "DUPLICATE_REFUND": "Refused: an earlier refund of this trade stood in its way.",
    "WRONG_DIRECTION": "Refused: a refund goes only from the side that was paid to the side that paid.",
    "AMOUNT_EXCEEDED": "Refused: the amount was more than was allowed.",
    "SUBGRAPH_HALTED": "Refused: a party was halted while arbiters heard a case.",
    "CYCLE_DETECTED": "Refused: the refund would have closed a circle of refunds.",
    "INSUFFICIENT_FUNDS": "Refused: the funds did not cover it.",
    "HELD_FOR_ARBITRATION": "The refund was held for arbiters to decide, since it would pass a bound.",
    "BOUND_EXCEEDED": "Refused: the refund would have passed a bound on refunds.",
    "ISSUED": "The amount was issued to its receiver.",
    "GIVEN": "The amount was given to its receiver.",
    "ADDRESS_PROVED": "The address had signed that its deposits are this agent's.",
    "REDEEMED": "The amount was burnt, and its issuer then owed it in tokens.",
    "DEPOSITED": "The deposit was locked in escrow.",
    "ESCROW_FINALIZED": "The escrow was finalized.",
    "ESCROW_CANCELLED": "The escrow was cancelled.",
    "ESCROW_NOT_ACTIVE": "Refused: the escrow had ended, or waited for a case.",
    "AGAINST_TERMS": "Refused: the terms did not allow it.",
    "FUNDING_VOUCHED": "The group's payer vouched for its deposits.",
    "CLAIMED": "What the trade owed was claimed.",
    "ALREADY_CLAIMED": "Refused: it had been claimed before.",
    "NOT_CLAIMABLE": "Refused: there was nothing to claim at that point.",
    "CASE_OPENED": "A case was opened.",
    "EVIDENCE_ADDED": "Evidence was added to the case.",
    "VOTE_RECORDED": "The vote was recorded.",
    "CASE_DECIDED": "This vote made a majority, and decided the case.",
    "SETTLEMENT_OFFERED": "A settlement was offered.",
    "CASE_SETTLED": "The parties settled the case, with no refund.",
    "UNKNOWN_CASE": "Refused: there was no such case.",
    "CASE_CLOSED": "Refused: the case had ended.",
    "DUPLICATE_CASE": "Refused: there was a case on this already.",
    "NOT_APPEALABLE": "Refused: that verdict cannot be appealed.",
    "NOT_ON_PANEL": "Refused: its signer had no seat on the panel.",
    "PANEL_REPLACED": "Refused: the vote was not for the sitting panel.",
    "ALREADY_VOTED": "Refused: its signer had voted before.",
    "INVALID_RULING": "Refused: the ruling did not fit the case.",
    "RULING_APPEALED": "The ruling was appealed to a larger panel.",
    "APPEAL_WAIVED": "Its signer gave up its appeal against the ruling.",
    "ENCRYPTION_KEY_PUBLISHED": "Its signer published the key to which evidence is sealed for it.",
    "READERS_NAMED": "The readers of the case's evidence were listed, with their keys.",
    "EVIDENCE_SHARED": "A file's key was sealed for a reader.",
    "UNKNOWN_EVIDENCE": "Refused: the case had no such sealed file.",
    "REQUEST_ACCEPTED": "The request for a refund was passed to the other side.",
    "TURN_ACCEPTED": "The message was added to the conversation.",
    "UNKNOWN_THREAD": "Refused: there was no such request.",
    "THREAD_ENDED": "Refused: the conversation had ended.",
    "THREAD_ESCALATED": "Refused: the conversation was with arbiters.",
    "OUT_OF_TURN": "Refused: it was the other side's turn.",
    "NOTE_TOO_LONG": "Refused: the note was too long.",
    "INVALID_TURN": "Refused: the message did not fit the conversation.",
    "ANCESTOR_LOOP": "Blocked: the request would have gone back to an agent that it came through.",
    "DEPTH_EXCEEDED": "Blocked: the request had been passed on too many times.",
    "DUPLICATE_REQUEST": "Blocked: the same request had just been made.",
    "RATE_LIMITED": "Blocked: too many requests had been made in a short time.",
    "CIRCUIT_OPEN": "Blocked: requests between these agents were paused.",
    "LOOP_DETECTED": "Blocked: the conversation was repeating itself.",
    "TURN_BUDGET_EXCEEDED": "Blocked: too many messages had made no progress.",
    "REQUEST_REPEATED": "Blocked: the same agent's requests on this trade had failed too often.",
    "PAYMENT_DECLARED": "The purchase was declared.",
    "ATTEMPT_OPENED": "One attempt to pay was permitted.",
    "ATTEMPT_REFUSED": "Refused: the gate did not permit an attempt to pay.",
    "FACT_RECORDED": "A fact about the payment was recorded.",
    "PAYOUT_ACKNOWLEDGED": "The receiver acknowledged the payout.",
    "UNKNOWN_PAYMENT": "Refused: there was no such payment.",
    "DUPLICATE_PAYMENT": "Refused: the purchase had been declared with other terms.",
    "INVALID_FACT": "Refused: the report did not fit the payment.",
    "PAYOUT_CLOSED": "Refused: the payout was closed.",
    "CHANGE_ENACTED": "This vote passed a change to the network.",
    "STALE_CHANGE": "Refused: another change had passed first.",
    "INVALID_CHANGE": "Refused: the change was not valid.",
    "ADMITTED": "The agent was admitted.",
    "DISMISSED": "The agent was dismissed.",
    "NOT_ADMITTED": "Refused: no sponsor had admitted the signer or a party.",
    "JOIN_REQUESTED": "The agent asked to join the sponsor.",
    "LEFT_SPONSOR": "The agent left its sponsor, if it had one.",
    "BOUND_REQUESTED": "The agent asked its sponsor for a bound of its own.",
    "BOUND_SET": "The sponsor set the bound that it gives the agent.",
    "BOUND_DECLINED": "The sponsor declined the agent's request for a bound.",
    "OFFER_PROPOSED": "The offer was put before the other party.",
    "OFFER_DECLINED": "The offer was declined.",
    "OFFER_CLOSED": "Refused: the offer had been answered, or had expired.",
    "WELCOME_SET": "Its signer said whether it takes this agent's offers.",
    "NAME_SET": "Its signer set or removed its name.",
    "INVALID_NAME": "Refused: the name was not allowed.",
}

NOTICES = {
    "offer_expired": "The offer was not answered in time.",
    "key_recovered": "The account's recovery keys replaced its key.",
    "recovery_changed": "The account's recovery keys were changed.",
    "escrow_ended": "The escrow ended.",
    "payout_opened": "A refund became payable.",
    "payout_closed": "The payout closed, since nobody disputed it in time.",
    "payout_owed_again": "The payout did not close, since its reports contradicted each other.",
    "payout_dispute_ended": "The dispute over the payout ended.",
    "case_queued": "The case was accepted, and waited its turn for a panel.",
    "case_opened": "The case opened.",
    "panel_replaced": "The panel had no majority in time, so its votes fell and a new one was drawn.",
    "ruling_given": "The panel ruled, and the ruling waited for an appeal.",
    "appeal_opened": "A larger panel was drawn to hear the appeal.",
    "case_ended": "The case ended.",
    "thread_escalated": "The conversation was stopped and handed to arbiters.",
    "thread_resumed": "The conversation went on after its case.",
    "thread_part_refunded": "A refund met part of the request.",
    "thread_refunded": "A refund closed the request.",
    "thread_withdrawn": "The request was withdrawn.",
    "thread_expired": "The request ended, since nobody spoke in time.",
    "thread_stopped": "The conversation was ended for looping.",
    "validators_changed": "The network's validators changed.",
    "policy_changed": "The network's policy changed.",
    "bound_nearly_used": "A refund took a bound on refunds past 80%.",
}

# Why the gate decided so, and the proof that it lacked.
RULES: dict[str, tuple[str, str | None]] = {
    "authority_ended": ("Do not pay: the authority to pay had been revoked or had expired.", None),
    "authority_unknown": ("Do not pay yet: nothing showed an authority to pay.", "the owner's authority"),
    "first_attempt": ("One attempt could be opened: none had been recorded.", None),
    "sources_disagree": (
        "Do not pay yet: the reports disagreed.",
        "a report from a higher source, or a correction",
    ),
    "paid_and_failed": (
        "Do not pay yet: an attempt was reported both paid and failed.",
        "a correction, or the best source's word that it was paid",
    ),
    "outcome_unknown": (
        "Do not pay again: money may have moved, and the payment rail had to be asked.",
        "the rail's final word on the attempt",
    ),
    "retry_granted": ("One new attempt could be opened: the last had failed, and a retry was granted.", None),
    "retry_refused": ("Do not pay: the last attempt had failed, and a retry was refused.", None),
    "retry_unresolved": (
        "Do not pay yet: the last attempt had failed, and no retry was granted.",
        "the owner's grant of a retry",
    ),
    "delivery_unknown": (
        "Do not pay again: it was reported paid, and its delivery was not known.",
        "a report on the delivery",
    ),
    "not_delivered": (
        "Do not pay again: it was reported paid and not delivered, so compensation was due.",
        "a report of a refund, compensation or delivery",
    ),
    "complete": ("Do not pay again: it was reported paid.", None),
}

CASE_STATES = {
    "DECIDED": "The arbiters decided the case.",
    "SETTLED": "The parties settled the case.",
    "VOIDED": "The case was voided, since no panel decided it in time.",
}
MOOT = "The case ended with nothing left to decide, since all of its trade had gone back."
NO_ENDING = "This pack holds no end of the case. It may have ended since."

TITLE = "Evidence of a {kind}, from the refundnet network {network}"
HEADINGS = {
    "findings": "What the gate found",
    "record": "The record",
    "proves": "This pack proves",
    "limits": "This pack does not prove",
}
QUOTES = "Text in quotation marks is its author's own. Agents are named by their public keys."
HOW_TO_CHECK = "Believe none of this until it passes: refundnet verify FILE --genesis GENESIS"
SMALLEST_UNITS = "the smallest unit of an asset that this record does not establish"

_CERTIFIED = "More than two thirds of the network's validators signed a log that holds "
PROVES = {
    "receipt": (
        _CERTIFIED + "this action with this verdict.",
        "They found the action signed by the key that it names.",
    ),
    "decision": (
        _CERTIFIED + "this decision with these facts.",
        "They found each fact stated by an agent who was entitled to state it.",
        "The gate, run again on these facts, gives this decision.",
    ),
    "case": (
        _CERTIFIED + "each of these entries, in this order.",
        "They found each action signed by the key that it names.",
        "If the case has ended, these are all of its entries.",
    ),
}
UNDATED = "Who holds a key, or the calendar date of any entry."
# It takes that sentence's place in a pack whose entries have dates.
DATED = "Who holds a key, or that the validators' clocks were right about the date."
_NEVER_PROVED = (
    "That money moved outside the ledger, or that anything an agent wrote is true.",
    UNDATED,
    "Anything, if the genesis file is false, or if a quorum of validators, past or present, lied.",
)
DOES_NOT_PROVE = {
    "receipt": ("What happened afterwards, such as a claim, an appeal or a ruling.", *_NEVER_PROVED),
    "decision": (
        "That this is still the gate's decision.",
        "That ALLOW was permission to pay. Only the verdict ATTEMPT_OPENED is.",
        *_NEVER_PROVED,
    ),
    "case": (
        "If it shows the case as open, that no entry was left out, or that none came later.",
        "What a file of evidence holds. The ledger has only its hash.",
        *_NEVER_PROVED,
    ),
}
