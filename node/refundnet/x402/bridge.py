"""What a seller and a buyer share: which token is which asset, and hooks that block or await as they must."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import anyio.to_thread

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.rail import Rail
from refundnet.client.routines import Routine, run_routine, run_routine_async
from refundnet.nesting import cap_recursion
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.ledger.trades import canonical_reference

if TYPE_CHECKING:
    from refundnet.rails.evm import EvmRail

# (x402 network, token address): the name of an asset here that has the token's decimals.
Assets = Mapping[tuple[str, str], str]


def same_address(one: str, other: str) -> bool:
    return canonical_reference(one) == canonical_reference(other)


class Bridge:
    def __init__(
        self, client: Client | AsyncClient, assets: Assets, x402_method: object, rail: "EvmRail | None"
    ) -> None:
        self._is_async = isinstance(client, AsyncClient)
        if inspect.iscoroutinefunction(x402_method) != self._is_async:
            raise TypeError("pair x402's async classes with an AsyncClient, and its Sync ones with a Client")
        # x402 parses the other side's headers and answers itself.
        cap_recursion()
        self._client: Any = client
        self._assets = {
            (network, canonical_reference(token)): name for (network, token), name in assets.items()
        }
        self._decimals: dict[str, int] = {}
        self._rail, self._is_rail_checked = rail, False
        if rail is not None:
            if not isinstance(rail, Rail) or not hasattr(rail, "token"):
                raise TypeError("rail is a refundnet.rails.evm.EvmRail")
            if self._asset_of(rail.network, rail.token) != rail.asset:
                raise ValueError(f"`assets` must map ({rail.network!r}, {rail.token!r}) to {rail.asset!r}")

    def _run(self, routine: Routine[Any]) -> Any:
        return run_routine_async(routine) if self._is_async else run_routine(routine)

    def _hook(self, routine: Callable[[Any], Routine[Any]]) -> Callable[[Any], Any]:
        return lambda context: self._run(routine(context))

    def _block_on(self, call: Callable[[], Any]) -> Routine[Any]:
        """Make a call that blocks, as a rail's do."""
        if self._is_async:
            return (yield lambda: anyio.to_thread.run_sync(call, abandon_on_cancel=True))
        return (yield call)

    def _rail_for(self, network: str, token: str) -> "EvmRail | None":
        rail = self._rail
        return rail if rail and rail.network == network and same_address(rail.token, token) else None

    def _asset_of(self, network: str, token: str) -> str | None:
        return self._assets.get((network, canonical_reference(token)))

    def _in_asset(self, network: str, token: str, units: int) -> Routine[tuple[str, str]]:
        """The amount in whole units, and its asset."""
        asset = self._asset_of(network, token)
        if asset is None:
            raise ValueError(
                f"no asset stands for token {token[:80]!r} on {network[:80]!r}; add it to `assets`"
            )
        if asset not in self._decimals:
            self._decimals = {each.name: each.decimals for each in (yield self._client.network).assets}
        if asset not in self._decimals:
            raise ValueError(f"this network has no asset {asset!r}; it has {', '.join(self._decimals)}")
        if (rail := self._rail_for(network, token)) and not self._is_rail_checked:
            # x402 counts in smallest units and a rail in whole ones, so the rail would move another amount.
            if (decimals := (yield from self._block_on(rail.decimals))) != self._decimals[asset]:
                raise ValueError(
                    f"the token has {decimals} decimals, and {asset} has {self._decimals[asset]}"
                )
            self._is_rail_checked = True
        return format_amount(units, self._decimals[asset]), asset
