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
from refundnet.mcp.limits import Budget, Spend
from refundnet.views.receipts import Receipt

T = TypeVar("T")
Answer = dict[str, Any]
MAX_LISTED = 20

AMOUNT = Field(strict=True, description='A decimal string in whole units, such as "4.02". Never a number.')
Amount = Annotated[str, AMOUNT]
TradeId = Annotated[str, Field(description="A trade's id: 64 hex digits, from list_trades or accept_trade.")]
Note = Annotated[str, Field(description="Every member of the network can read this, for ever.")]


@dataclass(frozen=True)
class Session:
    client: AsyncClient
    budget: Budget

    async def account(self) -> tuple[str, int]:
        """Whose spending it is, and the ledger's clock."""
        status = await self.client.status()
        clock_ms = await self.client.clock_ms() if self.client.is_light else status.clock_ms
        return f"{status.network}/{self.client.id}", clock_ms

    async def spend_of(self, asset: str, amount: str, name: str) -> Spend:
        account, clock_ms = await self.account()
        return Spend(account, asset, name, amount, clock_ms)

    async def check(self, spend: Spend) -> None:
        await trio.to_thread.run_sync(self.budget.check, spend)

    async def spending(
        self, spend: Spend, send: Callable[[], Awaitable[T]], may_count: Callable[[T], bool]
    ) -> T:
        """Send within the budget. If this is cancelled, or we fail, the amount stays counted."""
        reservation = await trio.to_thread.run_sync(self.budget.reserve, spend)
        try:
            result = await send()
        except (Unreachable, ApiError, ValueError) as error:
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


async def first_items(items: AsyncGenerator[T, None]) -> list[T]:
    found = []
    async with aclosing(items):
        async for item in items:
            found.append(item)
            if len(found) == MAX_LISTED:
                break
    return found
