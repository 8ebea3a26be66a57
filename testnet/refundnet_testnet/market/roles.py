"""Each role's handlers. Claiming, paying, acknowledging and retrying are left to `Agent`."""

import time
from decimal import Decimal

from refundnet import Agent, Offer, Ruling
from refundnet.agent import BoundAsk, Decline, Dispute, Hearing, Request, Vote
from refundnet.views.trades import TradeRecord
from refundnet_testnet.market.cast import BOND, OWN_BOUND, Fate, Role, half
from refundnet_testnet.market.desk import Desk

# Both are short, so that the market's day takes a minute.
PATIENCE = "4s"
_DELIVERY_S = 3


def make_agent(desk: Desk) -> Agent:
    handlers = Handlers(desk)
    if desk.part.role is Role.SPONSOR:
        return Agent(desk.client, on_bound=handlers.on_bound)
    if desk.part.role is Role.ARBITER:
        return Agent(desk.client, on_vote=handlers.on_vote)
    sells, buys = desk.part.role is not Role.BUYER, bool(desk.purchases)
    return Agent(
        desk.client,
        rail=desk.rail,
        patience=PATIENCE,
        on_offer=handlers.on_offer if sells else None,
        on_request=handlers.on_request if sells else None,
        on_reply=handlers.on_reply if buys else None,
        on_escrow=handlers.on_escrow if buys else None,
    )


class Handlers:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def on_offer(self, offer: Offer) -> bool | Decline:
        """To sign a sale is to say that its tokens came. An escrow locks its price as it is signed."""
        desk = self._desk
        if offer.kind != "escrow" and not self._is_paid(offer):
            return Decline("We have not been paid for this.")
        if desk.part.role is not Role.ABSENT:
            desk.directory.parcel(offer.reference).touch()
        return True

    def _is_paid(self, offer: Offer) -> bool:
        client = self._desk.client
        purchase = client.purchase(offer.reference, owner=offer.payer)
        attempts = (client.attempt(purchase, each.number) for each in purchase.gate.attempts)
        return purchase.amount == offer.amount and any(map(self._desk.rail.has_received, attempts))

    def on_request(self, request: Request) -> bool | Decline:
        return "broken" in request.note or Decline("We refund only breakages.")

    def on_reply(self, request: Request) -> bool | Dispute:
        (order,) = (each for each in self._desk.purchases if each.reference == request.trade.reference)
        return order.fate is Fate.DISPUTED and Dispute("It is not as described.")

    def on_escrow(self, trade: TradeRecord) -> bool | Dispute | None:
        if self._desk.directory.parcel(trade.reference).exists():
            return True
        is_late = time.time() > (trade.timestamp_ms or 0) / 1000 + _DELIVERY_S
        return Dispute("Nothing has come.") if is_late else None

    def on_bound(self, ask: BoundAsk) -> str | Decline:
        return OWN_BOUND if Decimal(ask.amount) <= Decimal(OWN_BOUND) else Decline("That is too much.")

    def on_vote(self, hearing: Hearing) -> Vote:
        case, trade = hearing.case, hearing.trade
        if case.kind == "halt":
            return Vote("release", "The recall is real.")
        if case.kind != "dispute":
            return Vote("reject", "The refunds went round in a ring.")
        if self._desk.directory.parcel(trade.reference).exists():
            return Vote(Ruling("award", award=half(trade.amount)), "It came, but not as described.")
        ruling = Ruling("reject", slash=BOND, end_escrow="cancel")
        return Vote(ruling, "The post has no record of it.")
