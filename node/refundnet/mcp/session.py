"""What all the tools share: the agent's client, its budget, and the arguments that they have in common."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any, TypeVar

import trio
from pydantic import Field

from refundnet.client.clients import AsyncClient
from refundnet.client.errors import ApiError, NotFound, Unreachable
from refundnet.errors import SignerError
from refundnet.mcp.evidence_folder import EvidenceFolder
from refundnet.mcp.limits import Budget, OverLimit, Spend
from refundnet.views.accounts import AccountKey
from refundnet.views.receipts import Receipt
from refundnet_protocol.keys import to_did

T = TypeVar("T")
Answer = dict[str, Any]
MAX_LISTED = 20

AMOUNT = Field(strict=True, description='A decimal string in whole units, such as "4.02". Never a number.')
Amount = Annotated[str, AMOUNT]
TradeId = Annotated[str, Field(description="A trade's id: 64 hex digits, from list_trades or accept_trade.")]
CaseId = Annotated[str, Field(description="A case's id, from tasks, status or dispute.")]
Note = Annotated[str, Field(description="Every member of the network can read this, for ever.")]


@dataclass(frozen=True)
class Session:
    client: AsyncClient
    budget: Budget
    evidence: EvidenceFolder | None = None

    async def account(self) -> tuple[str, int]:
        """Whose spending it is, and the ledger's clock."""
        status = await self.client.status()
        clock_ms = await self.client.clock_ms() if self.client.is_light else status.clock_ms
        return f"{status.network}/{self.client.id}", clock_ms

    async def spend_of(self, asset: str, amount: str, name: str) -> Spend:
        account, clock_ms = await self.account()
        limits = self.budget.limits
        worker = None if limits.budget else await self.worker()
        # A cap on a misspelt asset would leave the right one uncapped.
        if worker and (stray := sorted({*limits.max_amount, *limits.max_trade} - {*worker.limits})):
            raise OverLimit(
                f"The owner has capped {stray[0]}, in which this key has no limit. Tell the owner."
            )
        return Spend(account, asset, name, amount, clock_ms, is_workers=worker is not None)

    async def worker(self) -> AccountKey | None:
        """The key's rights, if it is a worker. A node must not be able to pass an owner's key off as one."""
        client, key = self.client, to_did(self.client.key.public)
        found = None if key == client.id else (await client.account()).key(key)
        if found is None or found.grant is None:
            return None
        grant = await client.receipt(found.grant)
        is_ours = (grant.kind, grant.signer, grant.action.get("key")) == ("add_key", client.id, key)
        return found if is_ours and grant.accepted else None

    async def check(self, spend: Spend) -> None:
        await trio.to_thread.run_sync(self.budget.check, spend)

    async def count(self, spend: Spend) -> None:
        """Take from the budget what can never be given back, such as a signature that is handed out."""
        await trio.to_thread.run_sync(self.budget.reserve, spend)

    async def spending(
        self, spend: Spend, send: Callable[[], Awaitable[T]], may_count: Callable[[T], bool]
    ) -> T:
        """Send within the budget. If this is cancelled, or we fail, the amount stays counted."""
        reservation = await trio.to_thread.run_sync(self.budget.reserve, spend)
        try:
            result = await send()
        except (Unreachable, ApiError, ValueError, SignerError) as error:
            # The client raises these only when no node has taken the operation, or so a node says.
            if not (self.client.is_light and isinstance(error, ApiError)):
                await trio.to_thread.run_sync(self.budget.release, reservation)
            raise
        finally:
            # An old proof could make the spend look old. The one that it was signed by cannot be.
            if (clock_ms := self.client.proved_clock_ms) is not None:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(self.budget.date, reservation, clock_ms)
        is_unproved = self.client.is_light and isinstance(result, Receipt) and not result.proved
        if not (may_count(result) or is_unproved):
            await trio.to_thread.run_sync(self.budget.release, reservation)
        return result

    async def next_key(self, stem: str) -> tuple[str, list[Receipt]]:
        """The first free idempotency key of a numbered series, and the receipts of those before it.

        The ledger is the only memory here, so every process that holds the key comes to the same one.
        """
        used = []
        for number in count():
            key = f"mcp:{stem}:{number}"
            try:
                used.append(await self.client.receipt_by_key(key))
            except NotFound:
                break
        return key, used


async def first_items(items: AsyncGenerator[T, None], skip: int = 0) -> list[T]:
    found = []
    async with aclosing(items):
        async for item in items:
            if skip:
                skip -= 1
                continue
            found.append(item)
            if len(found) == MAX_LISTED:
                break
    return found
