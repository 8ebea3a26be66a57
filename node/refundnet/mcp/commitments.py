"""Actions that a retry must not repeat, and what each takes from the owner's budget.

As with a worker key's limit, an action counts for the most that it gives away or commits.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from refundnet.mcp.answers import already_done, answer, may_count
from refundnet.mcp.limits import show, units
from refundnet.mcp.session import Answer, Session
from refundnet.views.receipts import Receipt
from refundnet.views.trades import Offer, TradeRecord
from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.trades import TradeKind


class Cost(NamedTuple):
    """`scaled` is in `units`. Of the costs that share a `name`, only the largest counts."""

    asset: str
    scaled: int
    name: str


async def once(
    session: Session,
    stem: str,
    send: Callable[[str], Awaitable[Receipt]],
    done: str,
    cost: Cost | None = None,
) -> Answer:
    """Call `send` with the next key of a series, unless the last action of that series was accepted."""
    key, used = await session.next_key(stem)
    if used and used[-1].accepted:
        return already_done(used[-1], done)
    return answer(await within_budget(session, cost, lambda: send(key)), done)


async def within_budget(
    session: Session, cost: Cost | None, send: Callable[[], Awaitable[Receipt]]
) -> Receipt:
    if cost is None or not cost.scaled:
        return await send()
    spend = await session.spend_of(cost.asset, show(cost.scaled), cost.name)
    return await session.spending(spend, send, may_count)


def at_stake(session: Session, trade: TradeRecord) -> int:
    """What has not gone back. No node can prove how much has, so a light client counts the whole trade."""
    return units(trade.amount) - (0 if session.client.is_light else units(trade.returned))


def lost_on_cancel(trade: TradeRecord) -> int:
    """The part of its bond that a payee forfeits by sending back the last of an escrow."""
    terms = trade.terms.get("escrow") or {}
    return units(terms.get("bond", "0")) * int(terms.get("slash_on_cancel_ppm", 0)) // WHOLE_PPM


def escrow_cost(trade: Offer | TradeRecord, scaled: int) -> Cost:
    """A pair can use a reference once. So an escrow counts once, from its offer to its confirmation."""
    named = digest(b"mcp-escrow/1", f"{trade.payer} {trade.payee} {trade.reference}".encode())
    return Cost(trade.asset, scaled, f"escrow:{named.hex()}")


def locked_by(offer: Offer, agent: str) -> Cost:
    """What recording this escrow takes from the agent's balance: the price, or the bond."""
    terms = offer.terms.get("escrow")
    bond = terms.get("bond", "0") if isinstance(terms, dict) else None
    if not isinstance(bond, str):
        raise ValueError("this offer lacks an escrow's terms")
    return escrow_cost(offer, units(offer.amount if agent == offer.payer else bond))


def risked_before_a_panel(session: Session, trade: TradeRecord) -> Cost | None:
    """The most that a ruling could take. A model that calls for one could also plead for the other side."""
    is_payee, stake = trade.payee == session.client.id, at_stake(session, trade)
    if trade.kind is TradeKind.ESCROW and not is_payee:
        return escrow_cost(trade, stake)
    if not is_payee and trade.kind is not TradeKind.SWAP:
        return None
    bond = (trade.terms.get("escrow") or {}).get("bond", "0")
    return Cost(trade.asset, stake + units(bond), f"ruling:{trade.id}")
