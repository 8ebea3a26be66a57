"""An offer that was proposed through the network."""

from dataclasses import dataclass

from refundnet.views.trades import Offer
from refundnet_protocol.ledger.offers import OfferState


@dataclass(frozen=True)
class ProposedOffer:
    """How it stands. `expires_ms` is on the ledger's clock, and `note` is why it was declined."""

    id: str
    state: OfferState
    sender: str
    receiver: str
    expires_ms: int
    receipt: str
    note: str
    offer: Offer
