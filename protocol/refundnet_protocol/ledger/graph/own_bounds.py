"""Agents' own bounds: where each comes from, and which is in force.

An agent can have one from the policy, one from its sponsor and one from a ruling. The highest is in force, so
no source can take away what another gave. A sponsor's grant is cut to the sponsor's own bound as it stands.
An asset for which the policy has no bound of any kind has no own bounds either.

Each change goes to the table and to `Volumes.own`, from which the gates read.
"""

from typing import NamedTuple

from refundnet_protocol.ledger.graph.index import Graph
from refundnet_protocol.ledger.graph.volumes import Volumes
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.schema import Agent, Units

_KEY_BYTES = 32


class OwnBound(NamedTuple):
    """What the ledger has given an agent in one asset. A bound of 0 is none."""

    granted: Units = 0
    granted_by: Agent | None = None
    ruled: Units = 0
    # The log's length when the agent last came to have an own bound. Its earlier refunds make no links.
    links_from: int = 0


class Sources(NamedTuple):
    """An agent's own bound from each source, as far as it is in force. A bound of 0 is none."""

    policy: int
    sponsor: int
    ruling: int


# agent + asset
_OWN_BOUNDS = Table("own_bounds", OwnBound)


def load(state: State) -> None:
    """Fill a new graph's own bounds, before it is given its backlog."""
    for key, record in state.walk(_OWN_BOUNDS):
        agent, asset = key[:_KEY_BYTES], key[_KEY_BYTES:].decode()
        if volumes := state.graph.volumes.get(asset):
            volumes.sever_before(agent, record.links_from)
            _index(volumes, agent, record)


def sources(state: State, agent: bytes, asset: str) -> Sources:
    """For an asset that is in `state.graph.volumes`."""
    return _sources(state.graph.volumes[asset], agent, _stored(state, agent, asset))


def grant(state: State, agent: bytes, asset: str, sponsor: bytes, amount: int) -> None:
    """Replace the bound that the agent has from its sponsor. An amount of 0 takes it back."""
    record = _stored(state, agent, asset)
    _save(state, agent, asset, record._replace(granted=amount, granted_by=sponsor if amount else None))


def end_grants(state: State, agent: bytes) -> None:
    """Take back all that the agent has from its sponsor."""
    for asset, record in list(state.walk(_OWN_BOUNDS, agent)):
        if record.granted:
            _save(state, agent, asset.decode(), record._replace(granted=0, granted_by=None))


def rule(state: State, agent: bytes, asset: str, amount: int) -> None:
    """Replace the bound that the agent has from a ruling."""
    _save(state, agent, asset, _stored(state, agent, asset)._replace(ruled=amount))


def follow_policy(state: State, old: Graph) -> None:
    """Call it once a new policy's graph is loaded, with the graph that it replaced."""
    for asset, volumes in state.graph.volumes.items():
        before = old.volumes.get(asset)
        had_own, was_listed = (before.own, before.listed) if before else ({}, {})
        # Validators who set an agent's bound overrule its panel. Nothing else could take that bound back.
        for agent, bound in volumes.listed.items():
            if bound != was_listed.get(agent) and _stored(state, agent, asset).ruled:
                rule(state, agent, asset, 0)
        for agent in sorted(volumes.own.keys() - had_own.keys()):
            record = _stored(state, agent, asset)._replace(links_from=state.log_length)
            state.put(_OWN_BOUNDS, agent + asset.encode(), record)
            volumes.sever_before(agent, record.links_from)


def _stored(state: State, agent: bytes, asset: str) -> OwnBound:
    return state.get(_OWN_BOUNDS, agent + asset.encode()) or OwnBound()


def _save(state: State, agent: bytes, asset: str, record: OwnBound) -> None:
    volumes = state.graph.volumes.get(asset)
    is_new = volumes is not None and agent not in volumes.own and any(_sources(volumes, agent, record))
    if is_new:
        record = record._replace(links_from=state.log_length)
    state.put(_OWN_BOUNDS, agent + asset.encode(), None if record == OwnBound() else record)
    if volumes and not state.trial:
        if is_new:
            volumes.sever_before(agent, record.links_from)
        _index(volumes, agent, record)


def _index(volumes: Volumes, agent: bytes, record: OwnBound) -> None:
    if bound := max(_sources(volumes, agent, record)):
        volumes.own[agent] = bound
    else:
        volumes.own.pop(agent, None)


def _sources(volumes: Volumes, agent: bytes, record: OwnBound) -> Sources:
    sponsored = volumes.named_subgraphs.by_sponsor.get(record.granted_by or b"")
    return Sources(
        policy=volumes.listed.get(agent, 0),
        sponsor=min(record.granted, sponsored.bound) if sponsored else 0,
        ruling=record.ruled,
    )
