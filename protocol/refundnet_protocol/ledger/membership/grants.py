"""A sponsor gives its agents bounds of their own, unasked or when they ask.

A grant risks only what the sponsor already could: it is at most the sponsor's own bound, and all that the
agent sends still counts against that.
"""

from typing import NamedTuple

from refundnet_protocol.ledger import rations
from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.graph import own_bounds
from refundnet_protocol.ledger.money import UNKNOWN_ASSET
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Name, Note
from refundnet_protocol.schema import Agent, Amount, Units


class SetBound(NamedTuple):
    """It answers the agent's request, if there is one. An amount of 0 takes the sponsor's grant back."""

    agent: Agent
    asset: Name
    amount: Units


class AskForBound(NamedTuple):
    """It replaces the signer's earlier request in that asset."""

    asset: Name
    amount: Amount
    note: Note = ""


class DeclineBound(NamedTuple):
    agent: Agent
    asset: Name
    note: Note = ""


class BoundRequest(NamedTuple):
    agent: Agent
    asset: str
    amount: Amount
    note: str
    receipt: int


class SponsorsBound(NamedTuple):
    # None if the sponsor has none in that asset.
    sponsors_bound: Units | None


# sponsor + agent + asset: the requests that wait for an answer.
BOUND_REQUESTS = Table("bound_requests", BoundRequest)

GRANTED = Reason(
    Verdict.BOUND_SET, "bound_granted", "The agent has this bound of its own from now on.", accepted=True
)
WITHDRAWN = Reason(
    Verdict.BOUND_SET,
    "bound_withdrawn",
    "The agent has no bound from its sponsor in this asset any more.",
    accepted=True,
)
ASKED = Reason(
    Verdict.BOUND_REQUESTED,
    "bound_requested",
    "Your sponsor has the request; your bound stays as it is until it grants one.",
    accepted=True,
)
DECLINED = Reason(
    Verdict.BOUND_DECLINED,
    "bound_declined",
    "The request is declined, and the agent's bound stays as it is.",
    accepted=True,
)
NOT_ITS_SPONSOR = Reason(
    Verdict.NOT_AUTHORIZED,
    "not_its_sponsor",
    "Only an agent's present sponsor decides its bound; admit the agent first.",
    retryable=True,
)
NO_SPONSOR = Reason(
    Verdict.NOT_ADMITTED, "no_sponsor", "You have no sponsor; join one, then try again.", retryable=True
)
ABOVE_SPONSORS = Reason(
    Verdict.BOUND_EXCEEDED,
    "above_sponsors_bound",
    "A sponsor can give no more than its own bound in an asset, and none where it has none; name less.",
    detail=SponsorsBound,
)
RATIONED = Reason(
    Verdict.LIMIT_REACHED,
    "work_rationed",
    "You have given too many new bounds to busy agents just now; send this again at the time given.",
    retryable=True,
)
NOT_ASKED = Reason(
    Verdict.STALE_CHANGE, "no_bound_request", "This agent has no open request in this asset; nothing changed."
)


def why_not_grantable(state: State, sponsor: bytes, asset: str, amount: int) -> Outcome | None:
    """The refusal, unless this sponsor can give such a bound."""
    if state.policy.asset(asset) is None:
        return Outcome(UNKNOWN_ASSET)
    volumes = state.graph.volumes.get(asset)
    named = volumes.named_subgraphs.by_sponsor.get(sponsor) if volumes else None
    if amount > (named.bound if named else 0):
        return Outcome(ABOVE_SPONSORS, SponsorsBound(named.bound if named else None), asset=asset)
    return None


def pay_for_grant(state: State, sponsor: bytes, agent: bytes, asset: str, amount: int) -> Outcome | None:
    """The refusal, unless the sponsor can give this bound and its ration covers unlinking the agent."""
    if refusal := why_not_grantable(state, sponsor, asset, amount):
        return refusal
    if not amount or agent in (volumes := state.graph.volumes[asset]).own:
        return None
    retry_at_ms = rations.draw(state, sponsor, volumes.counterpart_count(agent))
    return Outcome(RATIONED, asset=asset, retry_at_ms=retry_at_ms) if retry_at_ms else None


def give(state: State, sponsor: bytes, agent: bytes, asset: str, amount: int) -> None:
    """Set a bound that `pay_for_grant` has passed."""
    own_bounds.grant(state, agent, asset, sponsor, amount)
    state.delete(BOUND_REQUESTS, sponsor + agent + asset.encode())


def end_all(state: State, sponsor: bytes, agent: bytes) -> None:
    """An agent and its sponsor have parted: the grants end, and so do the requests."""
    own_bounds.end_grants(state, agent)
    for asset, _ in list(state.walk(BOUND_REQUESTS, sponsor + agent)):
        state.delete(BOUND_REQUESTS, sponsor + agent + asset)


def _set_bound(state: State, call: Call, action: SetBound) -> Outcome:
    if sponsor_of(state, action.agent) != call.signer:
        return _refuse(state, NOT_ITS_SPONSOR, action.asset)
    if refusal := pay_for_grant(state, call.signer, action.agent, action.asset, action.amount):
        return refusal
    give(state, call.signer, action.agent, action.asset, action.amount)
    return Outcome(GRANTED if action.amount else WITHDRAWN, asset=action.asset, audience=(action.agent,))


def _ask(state: State, call: Call, action: AskForBound) -> Outcome:
    sponsor = sponsor_of(state, call.signer)
    if sponsor is None:
        return _refuse(state, NO_SPONSOR, action.asset)
    if refusal := why_not_grantable(state, sponsor, action.asset, action.amount):
        return refusal
    request = BoundRequest(
        agent=call.signer, asset=action.asset, amount=action.amount, note=action.note, receipt=call.sequence
    )
    state.put(BOUND_REQUESTS, sponsor + call.signer + action.asset.encode(), request)
    return Outcome(ASKED, asset=action.asset, audience=(sponsor,))


def _decline(state: State, call: Call, action: DeclineBound) -> Outcome:
    key = call.signer + action.agent + action.asset.encode()
    if sponsor_of(state, action.agent) != call.signer:
        return _refuse(state, NOT_ITS_SPONSOR, action.asset)
    if state.get(BOUND_REQUESTS, key) is None:
        return _refuse(state, NOT_ASKED, action.asset)
    state.delete(BOUND_REQUESTS, key)
    return Outcome(DECLINED, asset=action.asset, audience=(action.agent,))


def _refuse(state: State, reason: Reason, asset: str) -> Outcome:
    """A receipt names only an asset that exists, since its amounts are shown in that asset's decimals."""
    return Outcome(reason, asset=asset) if state.policy.asset(asset) else Outcome(UNKNOWN_ASSET)


ACTIONS = (
    ActionKind("set_bound", SetBound, _set_bound, since=2),
    ActionKind("ask_for_bound", AskForBound, _ask, since=2),
    ActionKind("decline_bound", DeclineBound, _decline, since=2),
)
