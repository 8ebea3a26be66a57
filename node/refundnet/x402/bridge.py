"""What a seller and a buyer share: which token is which asset, and hooks that block or await as they must."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.routines import Routine, run_routine, run_routine_async
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.ledger.trades import canonical_reference

# (x402 network, token address): the name of an asset here that has the token's decimals.
Assets = Mapping[tuple[str, str], str]


class Bridge:
    def __init__(self, client: Client | AsyncClient, assets: Assets, x402_method: object) -> None:
        self._is_async = isinstance(client, AsyncClient)
        if inspect.iscoroutinefunction(x402_method) != self._is_async:
            raise TypeError("pair x402's async classes with an AsyncClient, and its Sync ones with a Client")
        self._client: Any = client
        self._assets = {
            (network, canonical_reference(token)): name for (network, token), name in assets.items()
        }
        self._decimals: dict[str, int] = {}

    def _run(self, routine: Routine[Any]) -> Any:
        return run_routine_async(routine) if self._is_async else run_routine(routine)

    def _hook(self, routine: Callable[[Any], Routine[Any]]) -> Callable[[Any], Any]:
        return lambda context: self._run(routine(context))

    def _in_asset(self, network: str, token: str, units: int) -> Routine[tuple[str, str]]:
        """The amount in whole units, and its asset."""
        asset = self._assets.get((network, canonical_reference(token)))
        if asset is None:
            raise ValueError(
                f"no asset stands for token {token[:80]!r} on {network[:80]!r}; add it to `assets`"
            )
        if asset not in self._decimals:
            self._decimals = {each.name: each.decimals for each in (yield self._client.network).assets}
        if asset not in self._decimals:
            raise ValueError(f"this network has no asset {asset!r}; it has {', '.join(self._decimals)}")
        return format_amount(units, self._decimals[asset]), asset
