"""The rules that a history runs under, in the history's own names and in units of 10^-18."""

import re
from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import NamedTuple

from refundnet.replay.history import asset_key
from refundnet.replay.numbers import DECIMALS, show_amount
from refundnet_protocol.limits import MAX_NAME_BYTES
from refundnet_protocol.policy import Asset, Policy
from refundnet_protocol.versions import OLDEST_VERSION

# What `genesis create` calls an asset by default.
_UNNAMED_ASSET = "credit"
_NOT_IN_A_NAME = re.compile(r"^[^A-Za-z0-9]+|[^A-Za-z0-9._:/-]+")


class OwnBound(NamedTuple):
    """One agent's own bound in one asset."""

    agent: str
    asset: str
    bound: int


class SharedBound(NamedTuple):
    """A named subgraph's bound in one asset. Its members are agents that the history names by did:key."""

    name: str
    members: tuple[str, ...]
    asset: str
    bound: int


class Rules(NamedTuple):
    """Each tuple is sorted, so that equal rules compare equal."""

    # For its windows and time-outs. What it says of assets and agents gives way to the fields below.
    policy: Policy
    # Pairs of an asset and an amount.
    bounds: tuple[tuple[str, int], ...] = ()
    loop_allowances: tuple[tuple[str, int], ...] = ()
    own_bounds: tuple[OwnBound, ...] = ()
    shared_bounds: tuple[SharedBound, ...] = ()
    protocol_version: int = OLDEST_VERSION

    @property
    def bounds_text(self) -> str:
        """Such as "600 usd, 90000 jpy"."""
        return _amounts_text(self.bounds)

    @property
    def loop_allowances_text(self) -> str:
        """Such as "50 usd"."""
        return _amounts_text(self.loop_allowances)

    @property
    def agents_with_own_bound(self) -> set[str]:
        """In any asset."""
        return {own.agent for own in self.own_bounds}


def _amounts_text(amounts: Collection[tuple[str, int]]) -> str:
    return ", ".join(show_amount(amount, asset) for asset, amount in amounts) or "none"


def by_asset(amounts: Mapping[str, int | None]) -> tuple[tuple[str, int], ...]:
    """The pairs that `Rules` holds, without assets that have no amount."""
    return tuple(sorted((asset, amount) for asset, amount in amounts.items() if amount))


def rules_from_policy(policy: Policy, assets: Mapping[str, Asset], protocol_version: int) -> Rules:
    """A policy's bounds and allowances, given its asset for each of the history's. It names no agents."""
    return Rules(
        policy=policy,
        bounds=by_asset({name: each.bound and rescaled(each.bound, each) for name, each in assets.items()}),
        loop_allowances=by_asset(
            {
                name: each.loop_allowance and rescaled(each.loop_allowance, each)
                for name, each in assets.items()
            }
        ),
        protocol_version=protocol_version,
    )


def rescaled(units: int, asset: Asset) -> int:
    """An amount of the asset in units of 10^-18, and at least one."""
    return max(1, int(units * 10**DECIMALS // 10**asset.decimals))


def ledger_name(asset: str) -> str:
    """A name that a policy can give to one of the history's assets. Two assets never get the same."""
    if not asset:
        return _UNNAMED_ASSET
    if len(asset) <= MAX_NAME_BYTES and not _NOT_IN_A_NAME.search(asset):
        return asset
    suffix = sha256(asset_key(asset).encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{_NOT_IN_A_NAME.sub('', asset)[:32].lstrip('._:/-') or 'asset'}-{suffix}"


def match_assets(
    names: Collection[str], policy: Policy, chosen: str | None, *, are_inferred: bool, owner: str
) -> dict[str, Asset]:
    """The policy's asset for each of the history's. Raises `ValueError`, calling the policy `owner`."""
    if chosen and len(names) > 1:
        raise ValueError(f"the file has {len(names)} assets, which --asset would add together; leave it out")
    only = policy.assets[0].name if len(policy.assets) == 1 else ""
    alike = {asset_key(asset.name): asset for asset in policy.assets}
    matched = {}
    for name in names:
        # A file in one currency, like one that names none, fits a policy with one asset.
        wanted = chosen or (only if are_inferred and len(names) == 1 else "") or name or only
        asset = policy.asset(wanted) or (alike.get(asset_key(ledger_name(wanted))) if wanted else None)
        if asset is None:
            problem = f"{owner} has no asset {wanted[:80]!r}" if wanted else "the file names no asset"
            remedy = "pass --asset with" if len(names) == 1 else "in the asset column, write"
            raise ValueError(f"{problem}; {remedy} one of {', '.join(each.name for each in policy.assets)}")
        matched[name] = asset
    return matched
