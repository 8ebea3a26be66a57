"""The route for offers that were proposed through the network."""

from fastapi import APIRouter

from refundnet.api.parameters import Node, parse_id
from refundnet.api.problems import not_found
from refundnet.api.rendering import decimals_of, did_or_none, entry_id
from refundnet.server.service import Service
from refundnet.views.codec import to_json
from refundnet.views.deriving import derive
from refundnet.views.explanations import Explanation, Related, facts
from refundnet.views.offers import ProposedOffer
from refundnet.views.trades import Offer
from refundnet_protocol.ledger import log, offers
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.state import State
from refundnet_protocol.plain import to_plain

router = APIRouter(prefix="/v1", tags=["trades"])


@router.get("/offers/{id}")
async def get_offer(service: Node, id: str) -> ProposedOffer:
    """A proposed offer with its sender's signature, and whether it has been answered."""
    state = service.ledger.state
    listing = state.get(offers.LISTINGS, parse_id(id, "an offer's id"))
    if listing is None:
        raise not_found("proposed offer", id)
    return offer_view(state, listing)


def offer_view(state: State, listing: offers.Listing) -> ProposedOffer:
    proposal, declined = action_of(_receipt(state, listing.receipt)), listing.declined_by_receipt
    trade = proposal.offered
    side = "payee" if listing.sender == trade.payee else "payer"
    plain = {**to_plain(trade, decimals_of(state, trade.asset)), "kind": trade.kind}
    plain |= {f"{side}_signature": proposal.signature.hex(), f"{side}_key": did_or_none(proposal.key)}
    return derive(
        ProposedOffer,
        listing,
        receipt=entry_id(state, listing.receipt),
        note="" if declined is None else action_of(_receipt(state, declined)).note,
        offer=Offer(id=trade.id.hex(), **plain),
    )


def explain_offer(service: Service, id: bytes) -> Explanation | None:
    """An accepted offer is explained as its trade, which has the same id."""
    listing = service.ledger.state.get(offers.LISTINGS, id)
    if listing is None:
        return None
    view = offer_view(service.ledger.state, listing)
    offer, is_waiting = view.offer, listing.state is offers.OfferState.WAITING
    stands = "waits for an answer" if is_waiting else f"is {listing.state.lower()}"
    shown = facts(
        ("kind", offer.kind),
        ("payer", offer.payer),
        ("payee", offer.payee),
        ("amount", f"{offer.amount} {offer.asset}"),
        ("reference", offer.reference),
        ("terms", offer.terms),
        ("declined because", view.note),
    )
    summary = f"This offer from {view.sender} to {view.receiver} {stands}."
    related = (Related("proposed by", view.receipt),)
    return Explanation(view.id, "offer", summary, shown, related, to_json(view), settled=not is_waiting)


def _receipt(state: State, sequence: int) -> log.Receipt:
    entry = log.entry_at(state, sequence)
    if not isinstance(entry, log.Receipt):
        raise LookupError(f"the log has no receipt at {sequence}")
    return entry
