"""Reads and writes a network's policy file, in which own bounds may stand under the history's names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from refundnet.files.documents import blaming, read_document, write_document
from refundnet.files.durable import write_whole
from refundnet.replay.history import History, Row, agent_key, agents_of, assets_of
from refundnet.replay.numbers import DECIMALS, show_amount
from refundnet.replay.rules import (
    OwnBound,
    Rules,
    SharedBound,
    ledger_name,
    match_assets,
    rescaled,
    rules_from_policy,
)
from refundnet.text import count_of
from refundnet_protocol import fields
from refundnet_protocol.fields import Fields
from refundnet_protocol.keys import to_did
from refundnet_protocol.policy import Asset, Policy, policy_from_dict, policy_to_dict
from refundnet_protocol.versions import NEWEST_VERSION

_FEWEST_DECIMALS = 2
# About as many as fit in the bytes that a policy may take.
_OWN_BOUNDS_IN_A_POLICY = 1800
_PREFACE = """\
# Suggested by `refundnet replay`. Try a change to it with `refundnet replay FILE --policy THIS_FILE`.
# `refundnet genesis create --policy THIS_FILE` needs each agent's key: write its did:key in place of its
# name, or run `refundnet key add NAME DID`. Check each asset's decimals too: a network cannot change them.

"""


def read_rules(path: Path, history: History, asset: str | None) -> tuple[Rules, list[str]]:
    """A policy file's rules for this history, and notes on what does not apply. Raises `FileError`."""
    with blaming(path):
        document = read_document(path)
        if "validators" in document:
            raise ValueError("this is a genesis; save its policy as a file of its own")
        own_bounds = Fields(document.pop("agent_bounds", {}), "agent_bounds", None)
        policy = policy_from_dict(document)
        names = assets_of(history.rows) if policy.assets else []
        assets = match_assets(names, policy, asset, are_inferred=history.asset_is_inferred, owner="it")
        agents = {agent_key(name): name for name in agents_of(history.rows)}
        rules = rules_from_policy(policy, assets, NEWEST_VERSION)._replace(
            own_bounds=_own_bounds(own_bounds, policy, assets, agents),
            shared_bounds=_shared_bounds(policy, assets, agents),
        )
    notes = []
    if strangers := [name for name in own_bounds.data if agent_key(name) not in agents]:
        notes.append(
            f"The policy gives an own bound to {count_of(len(strangers), 'agent')} that the history lacks, "
            f"first {strangers[0][:80]!r}."
        )
    applied = {shared.name for shared in rules.shared_bounds}
    if idle := [named.name for named in policy.named_subgraphs if named.name not in applied]:
        notes.append(f"No agent of the history is a listed member of these subgraphs: {', '.join(idle)}.")
    return rules, notes


def _own_bounds(
    table: Fields, policy: Policy, assets: Mapping[str, Asset], agents: Mapping[str, str]
) -> tuple[OwnBound, ...]:
    own_bounds, spellings = [], dict[str, str]()
    for spelling in table.data:
        if (first := spellings.setdefault(agent_key(spelling), spelling)) != spelling:
            raise table.error(spelling, f"is the same agent as {first}; remove one")
        listed = table.table(spelling, [asset.name for asset in policy.assets])
        if not listed.data:
            raise table.error(spelling, 'must give a bound for an asset, such as credit = "100"')
        for name, asset in assets.items():
            bound = listed.optional(asset.name, fields.amount(asset.decimals), None)
            if bound and (agent := agents.get(agent_key(spelling))):
                own_bounds.append(OwnBound(agent, name, rescaled(bound, asset)))
    return tuple(sorted(own_bounds))


def _shared_bounds(
    policy: Policy, assets: Mapping[str, Asset], agents: Mapping[str, str]
) -> tuple[SharedBound, ...]:
    shared = []
    for named in policy.named_subgraphs:
        members = tuple(did for did in map(to_did, named.members) if did in agents)
        for name, asset in assets.items():
            if members and (bound := dict(named.bounds).get(asset.name)):
                shared.append(SharedBound(named.name, members, name, rescaled(bound, asset)))
    return tuple(sorted(shared))


def decimals_of(rows: Sequence[Row]) -> dict[str, int]:
    """For each asset, enough decimals for all of its amounts."""
    decimals = dict.fromkeys(assets_of(rows), _FEWEST_DECIMALS)
    for row in rows:
        while row.amount % 10 ** (DECIMALS - decimals[row.trade.asset]):
            decimals[row.trade.asset] += 1
    return decimals


def write_rules(path: Path, rules: Rules, decimals: Mapping[str, int]) -> list[str]:
    """Write what differs from the default policy, and return notes for its user. Raises `FileError`."""
    defaults, document = policy_to_dict(Policy()), dict[str, Any]()
    for name, value in policy_to_dict(rules.policy._replace(assets=(), named_subgraphs=())).items():
        if value != defaults.get(name) or name in ("cycle_window", "bound_window"):
            document[name] = value
    allowances = dict(rules.loop_allowances)
    document["assets"] = {
        ledger_name(asset): {
            "decimals": decimals[asset],
            "bound": show_amount(bound),
            "loop_allowance": show_amount(allowances.get(asset, 0)),
        }
        for asset, bound in rules.bounds
    }
    for own in rules.own_bounds:
        listed = document.setdefault("agent_bounds", {}).setdefault(own.agent, {})
        listed[ledger_name(own.asset)] = show_amount(own.bound)
    with blaming(path):
        if path.suffix.lower() == ".toml":
            write_whole(path, (_PREFACE + tomli_w.dumps(document)).encode(), replace=True)
        else:
            write_document(path, document, replace=True)
    if len(rules.own_bounds) > _OWN_BOUNDS_IN_A_POLICY:
        return [
            f"A network's policy has room for about {_OWN_BOUNDS_IN_A_POLICY:,} own bounds, and "
            f"this one has {len(rules.own_bounds):,}. Keep the highest, and let sponsors grant the rest."
        ]
    return []
