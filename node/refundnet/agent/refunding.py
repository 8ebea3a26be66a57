"""Refunding so that no bound halts the agent, and no loop flags it."""

from decimal import Decimal
from typing import Any

from refundnet.agent.work import Blocked
from refundnet.client.clients import Client
from refundnet.client.trades import TradeLike
from refundnet.views.receipts import Receipt
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.verdicts import Verdict


def refund_within_bounds(client: Client, trade: TradeLike, amount: str, key: str, **options: Any) -> Receipt:
    """A refund that does not fit is refused and not held, and the sponsor is asked for the bound it needs."""
    receipt = client.refund(trade, amount, idempotency_key=key, hold=False, **options)
    needed, asset = receipt.detail.get("own_bound_needed"), receipt.asset
    if (
        receipt.verdict is Verdict.BOUND_EXCEEDED
        and needed
        and asset
        and _is_worth_asking(client, asset, needed)
    ):
        # A sponsor that declines is asked again only once the figures have changed.
        occasion = digest(b"bound-ask/1", f"{needed}/{receipt.detail.get('own_bound')}/{key}".encode())
        note = f"To refund {amount} {asset} on trade {receipt.subject}."
        client.ask_for_bound(needed, asset=asset, note=note, idempotency_key=f"agent:bound:{occasion.hex()}")
    return receipt


def wait_if_futile(client: Client, trade: TradeLike, amount: str) -> None:
    """Raises `Blocked` if signing now would earn a flag, or only add a refusal to the log.

    A dry run is a node's word, so it may delay a refund and decides nothing else.
    """
    tried = client.dry_run(trade, amount, hold=False)
    if tried.verdict is Verdict.BOUND_EXCEEDED and (needed := tried.detail.get("own_bound_needed")):
        if not _is_worth_asking(client, tried.asset or "", needed):
            raise Blocked(tried)
    elif tried.retryable or tried.verdict is Verdict.CYCLE_DETECTED:
        raise Blocked(tried)


def _is_worth_asking(client: Client, asset: str, needed: str) -> bool:
    """Whether a sponsor could grant it. A new request would replace a higher one that still waits."""
    return any(
        Decimal(each.requested or 0) < Decimal(needed) <= Decimal(each.sponsors_bound or 0)
        for each in client.bounds().assets
        if each.asset == asset
    )
