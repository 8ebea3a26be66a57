"""The clients' calls that carry offers through the network."""

from refundnet.client import signing
from refundnet.client.matching import require
from refundnet.client.steps import Steps, call
from refundnet.client.trades import TradeCalls
from refundnet.views.ids import parse_id
from refundnet.views.offers import ProposedOffer
from refundnet.views.receipts import Receipt
from refundnet.views.tasks import Task
from refundnet.views.trades import Offer
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.offers import DeclineOffer, Propose, Welcome

# An offer, its task, or its id.
OfferLike = Offer | ProposedOffer | Task | str


class OfferCalls(TradeCalls):
    @call
    def propose(
        self, offer: Offer, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Put an offer of yours among the other party's tasks. Every member can read it. Safe to repeat.

        It waits until it is answered, until its `record_within` has passed, or for 7 days. To list it again
        after those, give a new `idempotency_key`.
        """
        if not isinstance(offer, Offer):
            raise TypeError(f"propose takes an Offer, not {type(offer).__name__}; see `client.offer`")
        action = yield from self._proposal(offer)
        if to_did(action.sender) != self.id:
            raise ValueError(f"this offer is {to_did(action.sender)}'s; only its sender can propose it")
        key = f"propose:{offer.id}" if idempotency_key is None else idempotency_key
        return (yield from self._act(action, key, timeout))

    @call
    def proposed(self, offer: OfferLike) -> Steps[ProposedOffer]:
        """A proposed offer, and whether it has been answered. Pass its `offer` to `accept`.

        A light client has its terms and its sender proved. Raises `NotFound`.
        """
        asked = self._offer_id(offer).hex()

        def expect(found: ProposedOffer) -> None:
            require(found, id=asked)
            # `accept` holds an offer's terms to its id.
            require(found.offer, id=asked)

        return (yield from self._get(ProposedOffer, f"/v1/offers/{asked}", expect))

    @call
    def decline(
        self,
        offer: OfferLike,
        note: str = "",
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Take an offer off your tasks, and tell its sender. Safe to repeat with the same note."""
        action = DeclineOffer(self._offer_id(offer), note)
        key = f"decline:{action.offer.hex()}" if idempotency_key is None else idempotency_key
        return (yield from self._act(action, key, timeout))

    @call
    def welcome(
        self,
        agent: str,
        is_welcome: bool = True,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Give an agent's offers places that no stranger can take or, with False, refuse its later ones."""
        action = Welcome(self._named_agent(agent), is_welcome)
        return (yield from self._act_with_any_key(action, idempotency_key, timeout))

    def _proposal(self, offer: Offer) -> Steps[Propose]:
        network = yield from self._network_hex()
        return signing.proposal_of(offer, network, (yield from self._decimals(offer.asset)))

    def _offer_id(self, offer: OfferLike) -> bytes:
        if not isinstance(offer, Offer | ProposedOffer | Task | str):
            raise TypeError(f"give an offer, its task or its id, not {type(offer).__name__}")
        return parse_id(offer if isinstance(offer, str) else offer.id, "an offer's id")
