"""A network's policy: every number in the ledger's rules, and how people write it down."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, TypeVar

from refundnet_protocol import fields
from refundnet_protocol.amounts import MAX_DECIMALS, format_amount
from refundnet_protocol.backing import Backing, read_backing, write_backing
from refundnet_protocol.durations import DAY_MS, FOREVER_MS, MINUTE_MS, SECOND_MS, format_duration
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.fields import Fields
from refundnet_protocol.keys import to_did
from refundnet_protocol.limits import (
    MAX_ARBITERS,
    MAX_ASSETS,
    MAX_NAMED_MEMBERS,
    MAX_NAMED_SUBGRAPHS,
    MAX_POLICY_BYTES,
    Name,
)
from refundnet_protocol.schema import Agent, Amount, Range, Since, Units, added_fields, codec


class AdmissionMode(StrEnum):
    OPEN = "open"
    SPONSORED = "sponsored"


class Asset(NamedTuple):
    name: Name
    decimals: Annotated[int, Range(0, MAX_DECIMALS)]
    bound: Amount | None = None
    issuer: Agent | None = None
    # What each agent may be charged, in one cycle window, for refunds that close loops.
    loop_allowance: Annotated[Units, Since(2)] = 0
    # If set, its ledger money is issued only for deposits of these tokens, and can be redeemed for them.
    backing: Annotated[Backing | None, Since(2)] = None


class NamedBound(NamedTuple):
    asset: Name
    bound: Amount


class NamedSubgraph(NamedTuple):
    name: Name
    members: tuple[Agent, ...]
    bounds: tuple[NamedBound, ...]
    # In place of listed members: all the agents that this key admits.
    sponsor: Agent | None = None


class AgentBounds(NamedTuple):
    """An agent's own bounds, which take the place of its assets'."""

    agent: Agent
    bounds: tuple[NamedBound, ...]


class LoopPreventionConfig(NamedTuple):
    """The thresholds of the guards on refund requests."""

    max_depth: int = 5
    duplicate_window_ms: int = 60 * SECOND_MS
    rate_limit: int = 10
    rate_window_ms: int = MINUTE_MS
    max_bounces: int = 3
    cooldown_ms: int = 5 * MINUTE_MS
    fingerprint_length: int = 4
    turn_budget: int = 12
    progress_share_ppm: int = 100_000
    evidence_per_party: int = 16
    thread_timeout_ms: int = 7 * DAY_MS
    max_repeats: Annotated[int, Since(2)] = 3


class Policy(NamedTuple):
    assets: tuple[Asset, ...] = ()
    epoch_length_ms: int = 10 * SECOND_MS
    max_clock_gap_ms: int = 60 * SECOND_MS
    operation_epochs: int = 30
    cycle_window_ms: int = 30 * DAY_MS
    bound_window_ms: int = 30 * DAY_MS
    link_share_ppm: int = 100_000
    named_subgraphs: tuple[NamedSubgraph, ...] = ()
    arbiters: tuple[Agent, ...] = ()
    panel_size: int = 3
    panel_timeout_ms: int = 3 * DAY_MS
    open_cases_per_agent: int = 3
    evidence_per_party: int = 16
    payout_dispute_window_ms: int = 7 * DAY_MS
    loop_prevention: LoopPreventionConfig = LoopPreventionConfig()
    admission: AdmissionMode = AdmissionMode.OPEN
    snapshot_heights: int = 5000
    agent_bounds: Annotated[tuple[AgentBounds, ...], Since(2)] = ()
    # How long the ruling of a dispute waits for an appeal. At zero there are no appeals.
    appeal_window_ms: Annotated[int, Since(2)] = 0
    # How long after a case's end nodes keep its sealed files.
    evidence_retention_ms: Annotated[int, Since(2)] = 30 * DAY_MS

    def is_sponsor(self, key: bytes) -> bool:
        return any(named.sponsor == key for named in self.named_subgraphs)

    def asset(self, name: str) -> Asset | None:
        return next((asset for asset in self.assets if asset.name == name), None)

    def backing(self, name: str) -> Backing | None:
        asset = self.asset(name)
        return asset.backing if asset else None


_Config = TypeVar("_Config", Policy, LoopPreventionConfig)
_Parsers = Mapping[str, Callable[[Any], Any]]
# Whatever ends a halt or a thread must come: no "forever" there.
_DECADE_MS = 3650 * DAY_MS

# A document spells each of these without its unit's suffix, since the value carries the unit.
_POLICY_NUMBERS: _Parsers = {
    "epoch_length_ms": fields.duration(100, DAY_MS),
    "max_clock_gap_ms": fields.duration(SECOND_MS),
    "operation_epochs": fields.integer(2, 10_000),
    "cycle_window_ms": fields.duration(0),
    "bound_window_ms": fields.duration(1, FOREVER_MS),
    "link_share_ppm": fields.share(0),
    "snapshot_heights": fields.integer(8, 1_000_000),
    "panel_size": fields.integer(1, 15),
    "panel_timeout_ms": fields.duration(SECOND_MS, _DECADE_MS),
    "appeal_window_ms": fields.duration(0, _DECADE_MS),
    "evidence_retention_ms": fields.duration(0, _DECADE_MS),
    "open_cases_per_agent": fields.integer(1, 1000),
    "evidence_per_party": fields.integer(1, 64),
    "payout_dispute_window_ms": fields.duration(SECOND_MS, _DECADE_MS),
}
_LOOP_NUMBERS: _Parsers = {
    "max_depth": fields.integer(1, 32),
    "duplicate_window_ms": fields.duration(1, DAY_MS),
    "rate_limit": fields.integer(1, 1000),
    "rate_window_ms": fields.duration(1, DAY_MS),
    "max_bounces": fields.integer(1, 100),
    "cooldown_ms": fields.duration(1, 30 * DAY_MS),
    "fingerprint_length": fields.integer(2, 32),
    "turn_budget": fields.integer(2, 200),
    "progress_share_ppm": fields.share(10_000),
    "evidence_per_party": fields.integer(1, 64),
    "thread_timeout_ms": fields.duration(SECOND_MS, _DECADE_MS),
    "max_repeats": fields.integer(1, 100),
}


def policy_from_dict(data: Any, base: Policy | None = None, *, path: str = "") -> Policy:
    """Read a document that holds only what differs from `base`. Raises `Malformed`, naming the field."""
    base = base or Policy()
    tables = ("assets", "named_subgraphs", "agent_bounds", "arbiters", "loop_prevention", "admission")
    document = Fields(data, path, [*map(_spelling, _POLICY_NUMBERS), *tables])
    loops = document.table("loop_prevention", [*map(_spelling, _LOOP_NUMBERS)])
    assets = _read_assets(document, base.assets)
    policy = _read_numbers(document, _POLICY_NUMBERS, base)._replace(
        assets=assets,
        named_subgraphs=_read_named_subgraphs(document, assets, base.named_subgraphs),
        agent_bounds=_read_agent_bounds(document, assets, base.agent_bounds),
        arbiters=document.optional("arbiters", fields.agents(MAX_ARBITERS), base.arbiters),
        loop_prevention=_read_numbers(loops, _LOOP_NUMBERS, base.loop_prevention),
        admission=document.optional("admission", _admission, base.admission),
    )
    if policy.loop_prevention.fingerprint_length >= policy.loop_prevention.turn_budget:
        raise loops.error("fingerprint_length", "must be below turn_budget, or no fingerprint could recur")
    if policy.admission is AdmissionMode.SPONSORED and not any(
        each.sponsor for each in policy.named_subgraphs
    ):
        raise document.error(
            "admission", "sponsored needs a named subgraph with a sponsor, or nobody could trade"
        )
    if (size := len(codec(Policy).encode(policy))) > MAX_POLICY_BYTES:
        problem = (
            f"the policy takes {size} bytes, and the limit is {MAX_POLICY_BYTES}; let a sponsor admit them"
        )
        listed = sum(len(named.members) for named in policy.named_subgraphs)
        longer = "agent_bounds" if len(policy.agent_bounds) > listed else "named_subgraphs"
        raise document.error(longer, problem)
    return policy


def check_bounds_have_assets(policy: Policy) -> None:
    """Raises `Malformed`. A bound with no asset has no decimals, so the policy could not even be shown."""
    assets = {asset.name for asset in policy.assets}
    for field in ("named_subgraphs", "agent_bounds"):
        if any(bound.asset not in assets for listed in getattr(policy, field) for bound in listed.bounds):
            raise Malformed(f"{field}: a bound is for an asset that the policy does not list")


def check_succession(old: Policy, new: Policy) -> None:
    """Raises `Malformed`, naming the field, unless `new` is a policy that may follow `old`."""
    check_bounds_have_assets(new)
    if policy_from_dict(policy_to_dict(new)) != new:
        raise Malformed("the policy's lists must be in order, and name nothing twice")
    if new == old:
        raise Malformed("this is the policy already")
    for field in ("epoch_length_ms", "operation_epochs"):
        if getattr(new, field) != getattr(old, field):
            raise Malformed(f"{_spelling(field)}: cannot change, or an expired operation could take effect")
    for asset in old.assets:
        kept = new.asset(asset.name)
        if kept is None or kept.decimals != asset.decimals:
            raise Malformed(
                f"assets.{asset.name}: must stay, with its decimals, since amounts are kept in them"
            )
        if asset.backing and (kept.backing is None or kept.backing.holding != asset.backing.holding):
            raise Malformed(
                f"assets.{asset.name}.backing: its network, token and reserve cannot change; add a new asset"
            )
        if kept.backing and asset.issuer and not asset.backing:
            raise Malformed(
                f"assets.{asset.name}.backing: its issuer may have made money that has none; add a new asset"
            )


def policy_to_dict(policy: Policy) -> dict[str, Any]:
    """The whole policy, in a form that TOML and JSON can both hold."""
    decimals = {asset.name: asset.decimals for asset in policy.assets}
    own = {to_did(each.agent): _write_bounds(each.bounds, decimals) for each in policy.agent_bounds}
    return {
        **_write_numbers(policy, _POLICY_NUMBERS),
        "admission": policy.admission.value,
        "arbiters": [to_did(arbiter) for arbiter in policy.arbiters],
        "assets": {asset.name: _write_asset(asset) for asset in policy.assets},
        "named_subgraphs": {
            named.name: {
                **(
                    {"sponsor": to_did(named.sponsor)}
                    if named.sponsor
                    else {"members": [to_did(member) for member in named.members]}
                ),
                "bounds": _write_bounds(named.bounds, decimals),
            }
            for named in policy.named_subgraphs
        },
        **({"agent_bounds": own} if own else {}),
        "loop_prevention": _write_numbers(policy.loop_prevention, _LOOP_NUMBERS),
    }


def _admission(value: Any) -> AdmissionMode:
    if value not in tuple(AdmissionMode):
        raise Malformed('must be "open" or "sponsored"')
    return AdmissionMode(value)


def _spelling(field: str) -> str:
    return field.removesuffix("_ms").removesuffix("_ppm")


def _read_numbers(document: Fields, parsers: _Parsers, base: _Config) -> _Config:
    numbers = {
        field: document.optional(_spelling(field), parse, getattr(base, field))
        for field, parse in parsers.items()
    }
    return base._replace(**numbers)


def _write_numbers(config: Policy | LoopPreventionConfig, parsers: _Parsers) -> dict[str, Any]:
    record: Any = type(config)
    written = {}
    for field in parsers:
        value = getattr(config, field)
        # A policy that uses nothing new must stay readable by the release that lacks it.
        if field in added_fields(record) and value == config._field_defaults[field]:
            continue
        if field.endswith("_ms"):
            value = format_duration(value)
        elif field.endswith("_ppm"):
            value = fields.format_share(value)
        written[_spelling(field)] = value
    return written


def _read_assets(document: Fields, base: tuple[Asset, ...]) -> tuple[Asset, ...]:
    assets = {asset.name: asset for asset in base}
    known = ("decimals", "bound", "issuer", "backing", "loop_allowance")
    for name, table in document.named_tables("assets", known).items():
        # Laid over the base as text, so that a bound keeps its worth when the decimals change.
        merged = {**(_write_asset(assets[name]) if name in assets else {}), **table.data}
        asset = Fields(merged, document.path(f"assets.{name}"), None)
        decimals = asset.required("decimals", fields.integer(0, MAX_DECIMALS))
        assets[name] = Asset(
            name=name,
            decimals=decimals,
            bound=asset.optional("bound", fields.amount(decimals), None),
            issuer=asset.optional("issuer", fields.agent, None),
            loop_allowance=asset.optional("loop_allowance", fields.amount(decimals, allow_zero=True), 0),
            backing=read_backing(asset, decimals) if "backing" in merged else None,
        )
        if assets[name].backing and assets[name].issuer is None:
            raise asset.error("backing", "needs an issuer, which holds the reserve")
    holdings = [each.backing.holding for each in assets.values() if each.backing]
    if len(set(holdings)) < len(holdings):
        raise document.error("assets", "two are backed by the same tokens; give each its own reserve")
    if len(assets) > MAX_ASSETS:
        raise document.error("assets", f"the limit is {MAX_ASSETS}")
    return tuple(assets[name] for name in sorted(assets))


def _write_asset(asset: Asset) -> dict[str, Any]:
    written: dict[str, Any] = {"decimals": asset.decimals}
    if asset.bound is not None:
        written["bound"] = format_amount(asset.bound, asset.decimals)
    if asset.issuer is not None:
        written["issuer"] = to_did(asset.issuer)
    if asset.loop_allowance:
        written["loop_allowance"] = format_amount(asset.loop_allowance, asset.decimals)
    if asset.backing:
        written["backing"] = write_backing(asset.backing, asset.decimals)
    return written


def _write_bounds(bounds: tuple[NamedBound, ...], decimals: Mapping[str, int]) -> dict[str, str]:
    return {asset: format_amount(bound, decimals[asset]) for asset, bound in bounds}


def _read_bounds(table: Fields, field: str, assets: tuple[Asset, ...]) -> tuple[NamedBound, ...]:
    listed = table.table(field, [asset.name for asset in assets])
    bounds = tuple(
        NamedBound(asset.name, listed.required(asset.name, fields.amount(asset.decimals)))
        for asset in assets
        if asset.name in listed.data
    )
    if not bounds:
        raise table.error(field, 'must give a bound for an asset, such as { credit = "100" }')
    return bounds


def _read_agent_bounds(
    document: Fields, assets: tuple[Asset, ...], base: tuple[AgentBounds, ...]
) -> tuple[AgentBounds, ...]:
    """An agent's bounds in the assets that the document does not mention stay as they are in `base`."""
    table = document.table("agent_bounds", None)
    own, seen = {each.agent: dict(each.bounds) for each in base}, set()
    for did in table.data:
        try:
            agent = fields.agent(did)
        except Malformed as error:
            raise document.error("agent_bounds", str(error)) from None
        if agent in seen:
            raise document.error("agent_bounds", f"lists {to_did(agent)} twice")
        seen.add(agent)
        own.setdefault(agent, {}).update(_read_bounds(table, did, assets))
    return tuple(
        AgentBounds(agent, tuple(NamedBound(asset, bound) for asset, bound in sorted(own[agent].items())))
        for agent in sorted(own)
    )


def _read_named_subgraphs(
    document: Fields, assets: tuple[Asset, ...], base: tuple[NamedSubgraph, ...]
) -> tuple[NamedSubgraph, ...]:
    named = {subgraph.name: subgraph for subgraph in base}
    for name, table in document.named_tables("named_subgraphs", ("members", "sponsor", "bounds")).items():
        bounds = _read_bounds(table, "bounds", assets)
        sponsor = table.optional("sponsor", fields.agent, None)
        if sponsor and "members" in table.data:
            raise table.error("members", "cannot stand beside a sponsor, which admits its own")
        if sponsor and any(other.sponsor == sponsor and other.name != name for other in named.values()):
            raise table.error("sponsor", "has another named subgraph already")
        members = () if sponsor else table.required("members", fields.agents(MAX_NAMED_MEMBERS))
        named[name] = NamedSubgraph(name, members, bounds, sponsor)
    if len(named) > MAX_NAMED_SUBGRAPHS:
        raise document.error("named_subgraphs", f"the limit is {MAX_NAMED_SUBGRAPHS}")
    return tuple(named[name] for name in sorted(named))
