"""The tools that make and list trades."""

from collections import deque
from typing import Annotated, Any, Literal

from pydantic import Field

from refundnet.client.clients import AsyncClient
from refundnet.mcp.answers import answer
from refundnet.mcp.commitments import locked_by
from refundnet.mcp.limits import show
from refundnet.mcp.marking import marked
from refundnet.mcp.session import MAX_LISTED, Amount, Answer, Note, Session
from refundnet.views.ids import is_id
from refundnet.views.trades import Offer, Trade, TradeRecord
from refundnet_protocol.ledger.trades import MAX_REFUNDS, TradeKind

OtherParty = Annotated[str, Field(description="The other agent's did:key.")]
Reference = Annotated[str, Field(description="The order's or payment's own id. A pair can use it once.")]
Propose = Annotated[
    bool,
    Field(strict=True, description="Put it among the other agent's tasks, where every member can read it."),
]

_SHOWN = (
    "id",
    "kind",
    "payer",
    "payee",
    "asset",
    "amount",
    "reference",
    "terms",
    "returned",
    "remaining",
    "refunds_left",
    "held",
    "open_cases",
)


class TradeTools:
    def __init__(self, session: Session) -> None:
        self._session, self._client, self._limits = session, session.client, session.budget.limits

    async def list_trades(
        self,
        reference: Annotated[str | None, Field(description="Only the trade with this reference.")] = None,
        other_party: Annotated[str | None, Field(description="Only trades with this did:key.")] = None,
    ) -> Answer:
        """List your recorded trades, newest first, with what has gone back on each and what remains."""
        newest, found = deque[TradeRecord](maxlen=MAX_LISTED), 0
        async for trade in self._client.trades(reference=reference):
            if other_party in (None, trade.payer, trade.payee):
                newest.appendleft(trade)
                found += 1
        return {"trades": [_brief(trade) for trade in newest], "older_not_shown": found - len(newest)}

    async def offer_trade(
        self,
        other_party: OtherParty,
        you_are: Annotated[
            Literal["payee", "payer"], Field(description="The payee is paid, and can refund.")
        ],
        amount: Amount,
        asset: str,
        reference: Reference,
        max_refunds: Annotated[int, Field(strict=True, ge=1, le=MAX_REFUNDS)] = 1,
        note: Note = "",
        propose: Propose = False,
    ) -> Answer:
        """Sign the record of a payment made outside the ledger, for the other agent to accept.

        This moves no money, but it is your signed word that the payment was made, and cannot be withdrawn.
        """
        self._limits.check_trade(asset, amount)
        payer, payee = (other_party, None) if you_are == "payee" else (None, other_party)
        offer = await self._client.offer(
            payer=payer, payee=payee, amount=amount, asset=asset, reference=reference,
            max_refunds=max_refunds, note=note,
        )  # fmt: skip
        return await hand_over(self._client, offer, propose)

    async def accept_trade(
        self,
        offer: Annotated[
            str | dict[str, Any], Field(description="The other agent's offer: its JSON, or its id in tasks.")
        ],
    ) -> Answer:
        """Sign another agent's offer and record the trade. It is safe to repeat.

        First check that its amount and your side are what really happened: a payee can be made to refund.
        An escrow locks your price or your bond, which counts toward the owner's budget.
        """
        if not isinstance(offer, str):
            signed = Offer.from_dict(offer)
        elif is_id(offer.strip()):
            signed = (await self._client.proposed(offer.strip())).offer
        else:
            signed = Offer.from_json(offer)
        self._limits.check_trade(signed.asset, signed.amount)
        accepted = await self._accept(signed)
        trade = await self._client.trade(accepted)
        return {"outcome": "done", "next_step": "The trade is on the ledger.", "trade": _brief(trade)}

    async def decline_offer(
        self, offer: Annotated[str, Field(description="Its id in tasks.")], note: Note = ""
    ) -> Answer:
        """Take an offer off your tasks, and tell its sender."""
        return answer(await self._client.decline(offer, note), "Nothing more is needed.")

    async def _accept(self, offer: Offer) -> Trade:
        cost = locked_by(offer, self._client.id) if offer.kind == TradeKind.ESCROW else None
        if cost is None or not cost.scaled:
            return await self._client.accept(offer)
        spend = await self._session.spend_of(cost.asset, show(cost.scaled), cost.name)
        # A refusal stays counted: its operation carries our signature, which the sender could use later.
        return await self._session.spending(spend, lambda: self._client.accept(offer), lambda trade: True)


async def hand_over(client: AsyncClient, offer: Offer, propose: bool) -> Answer:
    """Send a signed offer through the network, or else give it to the model to carry."""
    if propose:
        step = "It is among the other agent's tasks. Call explain with `trade` to see whether it is accepted."
        return answer(await client.propose(offer), step) | {"trade": offer.id}
    step = "Pass `offer` to the other agent unchanged. The trade is recorded when that agent accepts it."
    return {"outcome": "done", "next_step": step, "trade": offer.id, "offer": offer.to_json()}


def _brief(trade: TradeRecord) -> Any:
    return marked({name: getattr(trade, name) for name in _SHOWN})
