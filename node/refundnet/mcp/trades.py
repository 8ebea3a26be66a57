"""The tools that make and list trades."""

from collections import deque
from typing import Annotated, Any, Literal

from pydantic import Field

from refundnet.errors import RefundnetError
from refundnet.mcp.marking import marked
from refundnet.mcp.session import MAX_LISTED, Amount, Answer, Note, Session
from refundnet.views.trades import Offer, TradeRecord
from refundnet_protocol.ledger.trades import MAX_REFUNDS, TradeKind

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
        self._client, self._limits = session.client, session.budget.limits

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
        other_party: Annotated[str, Field(description="The other agent's did:key.")],
        you_are: Annotated[
            Literal["payee", "payer"], Field(description="The payee is paid, and can refund.")
        ],
        amount: Amount,
        asset: str,
        reference: Annotated[
            str, Field(description="The order's or payment's own id. A pair can use it once.")
        ],
        max_refunds: Annotated[int, Field(strict=True, ge=1, le=MAX_REFUNDS)] = 1,
        note: Note = "",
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
        step = "Pass `offer` to the other agent unchanged. The trade is recorded when that agent accepts it."
        return {"outcome": "done", "next_step": step, "trade": offer.id, "offer": offer.to_json()}

    async def accept_trade(
        self,
        offer: Annotated[str | dict[str, Any], Field(description="The other agent's offer, as its JSON.")],
    ) -> Answer:
        """Sign another agent's offer and record the trade. It is safe to repeat.

        First check that its amount and your side are what really happened: a payee can be made to refund.
        """
        signed = Offer.from_json(offer) if isinstance(offer, str) else Offer.from_dict(offer)
        if signed.kind == TradeKind.ESCROW:
            raise RefundnetError(
                "An escrow locks money, so only the owner can accept one. Pass the offer on."
            )
        self._limits.check_trade(signed.asset, signed.amount)
        trade = await self._client.trade(await self._client.accept(signed))
        return {"outcome": "done", "next_step": "The trade is on the ledger.", "trade": _brief(trade)}


def _brief(trade: TradeRecord) -> Any:
    return marked({name: getattr(trade, name) for name in _SHOWN})
