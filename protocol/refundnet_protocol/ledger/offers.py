"""Offers that wait on the ledger for their other party.

Keys are free, so one limit on an agent's waiting offers would let anybody fill it. Each offer takes a place
in a queue instead, and a full queue keeps nobody out of another:

    a partner           a queue of its own. The receiver has traded with it, or has welcomed it
    a sponsored agent   one queue for all the agents of its sponsor
    anybody else        one queue for all

Nothing is ever pushed out of a queue, since a flood could then flush an honest offer before it is read.
"""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.ledger import deadlines, log
from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.membership.admission import PARTY_NOT_ADMITTED, may_trade
from refundnet_protocol.ledger.money import UNKNOWN_ASSET
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import REFERENCES, TradeRecord, reference_key
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import Trade, check_trade, is_signed
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Note
from refundnet_protocol.schema import Agent, Digest, Signature
from refundnet_protocol.signatures import SignatureRule

EXPIRY = "offer_expiry"
MAX_WAIT_MS = 7 * DAY_MS
MAX_FROM_ONE_STRANGER = 4


class Queue(IntEnum):
    """In the order in which a receiver's offers are listed."""

    PARTNER = 0
    SPONSORED = 1
    ANYBODY = 2


PLACES = {Queue.PARTNER: 128, Queue.SPONSORED: 64, Queue.ANYBODY: 32}


class OfferState(StrEnum):
    WAITING = "WAITING"
    ACCEPTED = "ACCEPTED"
    DECLINED = "DECLINED"
    EXPIRED = "EXPIRED"


class Propose(NamedTuple):
    offered: Trade
    # The party that has signed it, which must also sign this action.
    sender: Agent
    signature: Signature
    # The sender's key that made the signature, unless that is its first. Recording checks the key's right.
    key: Agent | None = None


class DeclineOffer(NamedTuple):
    offer: Digest
    note: Note = ""


class Welcome(NamedTuple):
    """Makes an agent the signer's partner or, if not `is_welcome`, refuses all its later offers."""

    agent: Agent
    is_welcome: bool


class Listing(NamedTuple):
    """An offer's terms stay in the receipt that proposed it."""

    id: Digest
    state: OfferState
    sender: Agent
    receiver: Agent
    asset: str
    receipt: int
    expires_ms: int
    # The queue, and then its partner or sponsor.
    queue: bytes
    declined_by_receipt: int | None = None


class OfferDetail(NamedTuple):
    offer: Digest
    expires_ms: int


# By the offered trade's id.
LISTINGS = Table("offers", Listing)
# receiver + the queue's kind + the receipt's sequence: the ids of those that wait.
WAITING = Table("waiting_offers", bytes)
# receiver + queue, and receiver + _BY_SENDER + sender: how many wait.
_COUNTS = Table("offer_counts", int)
_BY_SENDER = b"\xff"
# receiver + sender: whether it is welcome. A stranger has no row.
_PARTNERS = Table("partners", bool)

OFFER_EXPIRED = log.NoticeKind("offer_expired", "The offer was not answered in time, and waits no longer.")

PROPOSED = Reason(
    Verdict.OFFER_PROPOSED,
    "proposed",
    "The offer is among the other party's tasks until it is answered or expires.",
    accepted=True,
    detail=OfferDetail,
)
ALREADY_PROPOSED = Reason(
    Verdict.OFFER_PROPOSED,
    "already_proposed",
    "The offer already waits for the other party; nothing changed.",
    accepted=True,
    detail=OfferDetail,
)
DECLINED = Reason(
    Verdict.OFFER_DECLINED, "declined", "The offer is declined, and cannot be proposed again.", accepted=True
)
WELCOMED = Reason(
    Verdict.WELCOME_SET, "welcomed", "This agent's offers to you now have places of their own.", accepted=True
)
SHUT_OUT = Reason(
    Verdict.WELCOME_SET, "shut_out", "This agent can propose nothing more to you.", accepted=True
)
NOT_THE_SENDER = Reason(
    Verdict.NOT_AUTHORIZED, "not_your_offer", "Only the party that signed an offer can propose it."
)
NOT_THE_RECEIVER = Reason(
    Verdict.NOT_AUTHORIZED, "not_offered_to_you", "Only the party that an offer waits for can decline it."
)
UNWELCOME = Reason(
    Verdict.NOT_AUTHORIZED,
    "not_welcome",
    "The other party takes no offers from you; try again if it welcomes you.",
    retryable=True,
)
TOO_LATE = Reason(
    Verdict.TRADE_EXPIRED, "offer_too_old", "The offer's record-by deadline has passed; sign a new one."
)
REFERENCE_USED = Reason(
    Verdict.DUPLICATE_REFERENCE,
    "offer_recorded",
    "You two have already recorded a trade under this reference; use that trade.",
)
WAS_DECLINED = Reason(
    Verdict.OFFER_CLOSED, "was_declined", "The other party has declined this offer; sign another."
)
NOT_WAITING = Reason(Verdict.OFFER_CLOSED, "not_waiting", "This offer has been answered, or has expired.")
UNKNOWN_OFFER = Reason(
    Verdict.UNKNOWN_TRANSACTION,
    "offer_not_proposed",
    "No such offer has been proposed; check its id.",
    retryable=True,
)
TOO_MANY_OF_YOURS = Reason(
    Verdict.LIMIT_REACHED,
    "too_many_offers",
    "Too many of your offers wait for this agent; try again once it has answered one.",
    retryable=True,
)
QUEUE_FULL = Reason(
    Verdict.LIMIT_REACHED,
    "too_many_strangers",
    "Strangers' offers to this agent fill every place that is open to you; ask it to welcome you, or wait.",
    retryable=True,
)


def on_trade_recorded(state: State, trade: bytes, record: TradeRecord) -> None:
    """Both have signed, so they are partners, however the offer travelled. `trade` is the id they signed."""
    if not state.rules.offers_travel or record.payer is None:
        return
    for pair in (record.payer + record.payee, record.payee + record.payer):
        if state.get(_PARTNERS, pair) is None and not record.unconfirmed:
            state.put(_PARTNERS, pair, True)
    if listing := state.get(LISTINGS, trade):
        _end(state, listing, OfferState.ACCEPTED)


def _propose(state: State, call: Call, action: Propose) -> Outcome:
    trade, sender = action.offered, action.sender
    if state.policy.asset(trade.asset) is None:
        return Outcome(UNKNOWN_ASSET, subject=trade.id)
    receiver = trade.payer if sender == trade.payee else trade.payee
    assert receiver is not None, "`_check` passes only an offer between two parties"
    earlier = state.get(LISTINGS, trade.id)
    if refusal := _why_not(state, call, action, receiver, earlier):
        # The receiver hears of no refusal, so that a stranger cannot fill its event stream.
        return Outcome(refusal, None, trade.id, trade.asset)
    if earlier and earlier.state is OfferState.WAITING:
        return Outcome(ALREADY_PROPOSED, OfferDetail(trade.id, earlier.expires_ms), trade.id, trade.asset)

    kind, owner = _queue_of(state, sender, receiver)
    queue, is_partner = bytes([kind]) + owner, kind is Queue.PARTNER
    if not is_partner and _count(state, receiver + _BY_SENDER + sender) >= MAX_FROM_ONE_STRANGER:
        return Outcome(TOO_MANY_OF_YOURS, None, trade.id, trade.asset)
    if _count(state, receiver + queue) >= PLACES[kind]:
        return Outcome(TOO_MANY_OF_YOURS if is_partner else QUEUE_FULL, None, trade.id, trade.asset)

    listing = Listing(
        id=trade.id,
        state=OfferState.WAITING,
        sender=sender,
        receiver=receiver,
        asset=trade.asset,
        receipt=call.sequence,
        expires_ms=min(trade.record_by_ms, state.clock_ms + MAX_WAIT_MS),
        queue=queue,
    )
    state.put(LISTINGS, listing.id, listing)
    state.put(WAITING, _place(listing), listing.id)
    _add_to_counts(state, listing, 1)
    deadlines.schedule(state, listing.expires_ms, EXPIRY, listing.id)
    return Outcome(PROPOSED, OfferDetail(trade.id, listing.expires_ms), trade.id, trade.asset, (receiver,))


def _why_not(
    state: State, call: Call, action: Propose, receiver: bytes, earlier: Listing | None
) -> Reason | None:
    trade, parties = action.offered, (action.sender, receiver)
    if call.signer != action.sender:
        return NOT_THE_SENDER
    if state.get(REFERENCES, reference_key(sorted(parties), trade.reference)):
        return REFERENCE_USED
    if earlier and earlier.state is OfferState.DECLINED:
        return WAS_DECLINED
    if trade.record_by_ms <= state.clock_ms:
        return TOO_LATE
    if not may_trade(state, parties):
        return PARTY_NOT_ADMITTED
    return UNWELCOME if state.get(_PARTNERS, receiver + action.sender) is False else None


def _queue_of(state: State, sender: bytes, receiver: bytes) -> tuple[Queue, bytes]:
    if state.get(_PARTNERS, receiver + sender):
        return Queue.PARTNER, sender
    sponsor = sponsor_of(state, sender)
    return (Queue.SPONSORED, sponsor) if sponsor else (Queue.ANYBODY, b"")


def _decline(state: State, call: Call, action: DeclineOffer) -> Outcome:
    listing = state.get(LISTINGS, action.offer)
    if listing is None:
        return Outcome(UNKNOWN_OFFER, subject=action.offer)
    if call.signer != listing.receiver:
        return Outcome(NOT_THE_RECEIVER, None, listing.id, listing.asset)
    if listing.state is not OfferState.WAITING:
        return Outcome(NOT_WAITING, None, listing.id, listing.asset)
    _end(state, listing._replace(declined_by_receipt=call.sequence), OfferState.DECLINED)
    return Outcome(DECLINED, None, listing.id, listing.asset, (listing.sender,))


def _welcome(state: State, call: Call, action: Welcome) -> Outcome:
    state.put(_PARTNERS, call.signer + action.agent, action.is_welcome)
    return Outcome(WELCOMED if action.is_welcome else SHUT_OUT)


def _on_expiry(state: State, offer: bytes) -> None:
    listing = state.need(LISTINGS, offer)
    _end(state, listing, OfferState.EXPIRED)
    log.notify(state, OFFER_EXPIRED, offer, (listing.sender, listing.receiver), asset=listing.asset)


def _end(state: State, listing: Listing, final: OfferState) -> None:
    if listing.state is OfferState.WAITING:
        state.delete(WAITING, _place(listing))
        _add_to_counts(state, listing, -1)
        deadlines.unschedule(state, listing.expires_ms, EXPIRY, listing.id)
    state.put(LISTINGS, listing.id, listing._replace(state=final))


def _place(listing: Listing) -> bytes:
    return listing.receiver + listing.queue[:1] + ordered(listing.receipt)


def _count(state: State, key: bytes) -> int:
    return state.get(_COUNTS, key) or 0


def _add_to_counts(state: State, listing: Listing, change: int) -> None:
    for key in (listing.receiver + listing.queue, listing.receiver + _BY_SENDER + listing.sender):
        state.put(_COUNTS, key, _count(state, key) + change or None)


def _check(action: Propose, network: bytes) -> None:
    check_trade(action.offered, network)
    if action.offered.payer is None:
        raise Malformed("a trade with no payer has nobody to be proposed to; record it yourself")
    if action.sender not in (action.offered.payer, action.offered.payee):
        raise Malformed("an offer's sender is its payer or its payee")


def _verify(action: Propose, verify: SignatureRule) -> None:
    if not is_signed(action.offered, action.sender, action.key, action.signature, verify):
        raise Malformed("the offer is not signed by its sender")


ACTIONS = (
    ActionKind("propose", Propose, _propose, _check, _verify, since=2),
    ActionKind("decline_offer", DeclineOffer, _decline, since=2),
    ActionKind("welcome", Welcome, _welcome, since=2),
)
DEADLINES: deadlines.Handlers = {EXPIRY: _on_expiry}
