"""Sponsored admission: keys cost nothing, so each trader needs a sponsor, whose bound it shares."""

from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.agents import ADMISSIONS, Admission, end_sponsorship, sponsor_of
from refundnet_protocol.ledger.membership import grants
from refundnet_protocol.ledger.money import BALANCES, REDEEMERS, UNKNOWN_ASSET
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import STAKES, TRADES_BY_PARTY
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Name
from refundnet_protocol.policy import AdmissionMode
from refundnet_protocol.schema import Agent, Amount, Since


class Admit(NamedTuple):
    agent: Agent
    # A bound of its own to start with: both of these, or neither.
    asset: Annotated[Name | None, Since(2)] = None
    bound: Annotated[Amount | None, Since(2)] = None


class Dismiss(NamedTuple):
    agent: Agent


class Join(NamedTuple):
    """The signer's consent to be admitted by this sponsor, once. It replaces any earlier consent."""

    sponsor: Agent


class Leave(NamedTuple):
    """Ends the signer's sponsorship, and takes back a consent that has not been used."""


# By agent: the sponsor that it has asked to join.
CONSENTS = Table("consents", bytes)

ADMITTED = Reason(Verdict.ADMITTED, "admitted", "The agent may trade, in your named subgraph.", accepted=True)
DISMISSED = Reason(
    Verdict.DISMISSED,
    "dismissed",
    "The agent can record no new trade until a sponsor admits it; its trades so far stand.",
    accepted=True,
)
NOT_A_SPONSOR = Reason(
    Verdict.NOT_AUTHORIZED, "not_a_sponsor", "Only a sponsor that the policy lists can do this; ask one."
)
SPONSORED_BY_ANOTHER = Reason(
    Verdict.NOT_AUTHORIZED,
    "another_sponsor",
    "Another sponsor has admitted this agent; try again once the two have parted.",
    retryable=True,
)
NOT_YOURS = Reason(Verdict.NOT_AUTHORIZED, "not_your_agent", "You did not admit this agent; ask its sponsor.")
NEEDS_CONSENT = Reason(
    Verdict.NOT_AUTHORIZED,
    "needs_consent",
    "This agent is an arbiter, has traded or has left a sponsor; admit it once it has asked to join you.",
    retryable=True,
)
ASKED_TO_JOIN = Reason(
    Verdict.JOIN_REQUESTED,
    "join_requested",
    "The sponsor can now admit you; if you have another, leave that one and then ask again.",
    accepted=True,
)
NO_SUCH_SPONSOR = Reason(
    Verdict.NOT_AUTHORIZED, "no_such_sponsor", "The policy does not list this sponsor; name one that it does."
)
LEFT = Reason(
    Verdict.LEFT_SPONSOR,
    "left_sponsor",
    "You have no sponsor now, nor a bound from one; refunds on trades made under one still count against it.",
    accepted=True,
)
STRANGER = Reason(
    Verdict.NOT_ADMITTED,
    "signer_not_admitted",
    "This network admits agents through sponsors; ask one to admit you, then try again.",
    retryable=True,
)
PARTY_NOT_ADMITTED = Reason(
    Verdict.NOT_ADMITTED,
    "party_not_admitted",
    "Each party to a trade needs a sponsor; try again once both are admitted.",
    retryable=True,
)


def may_trade(state: State, parties: tuple[bytes, ...]) -> bool:
    return state.policy.admission is AdmissionMode.OPEN or all(sponsor_of(state, each) for each in parties)


def is_known(state: State, agent: bytes) -> bool:
    """Whether a key has any business here. Losing admission never locks an agent out of what is its own."""
    policy = state.policy
    return (
        policy.admission is AdmissionMode.OPEN
        or state.get(ADMISSIONS, agent) is not None
        or agent in policy.arbiters
        or policy.is_sponsor(agent)
        or any(agent == validator.key for validator in state.validators)
        or any(agent == asset.issuer for asset in policy.assets)
        or bool(
            state.scan(TRADES_BY_PARTY, agent, limit=1)
            or state.scan(STAKES, agent, limit=1)
            or state.scan(BALANCES, agent, limit=1)
            or state.get(REDEEMERS, agent)
        )
    )


def _admit(state: State, call: Call, action: Admit) -> Outcome:
    asset = action.asset
    if asset is not None and state.policy.asset(asset) is None:
        return Outcome(UNKNOWN_ASSET)
    if not state.policy.is_sponsor(call.signer):
        return Outcome(NOT_A_SPONSOR, asset=asset)
    if sponsor_of(state, action.agent) not in (None, call.signer):
        return Outcome(SPONSORED_BY_ANOTHER, asset=asset)
    agent, former = action.agent, state.get(ADMISSIONS, action.agent)
    is_member = sponsor_of(state, agent) == call.signer
    has_consented = state.get(CONSENTS, agent) == call.signer
    if not (is_member or has_consented) and _must_consent(state, agent, former):
        return Outcome(NEEDS_CONSENT, asset=asset)
    if asset and (refusal := grants.pay_for_grant(state, call.signer, agent, asset, action.bound or 0)):
        return refusal
    if not state.rules.sponsors_keep_volume:
        _save(state, agent, Admission(call.signer))
    elif not is_member:
        if former:
            _part(state, call, agent, former)
        legacy = former.legacy_sponsor if former else None
        _save(state, agent, Admission(call.signer, since=call.sequence + 1, earlier_legacy_sponsor=legacy))
    if has_consented:
        state.delete(CONSENTS, agent)
    if action.asset and action.bound:
        grants.give(state, call.signer, agent, action.asset, action.bound)
    return Outcome(ADMITTED, asset=asset, audience=(agent,))


def _must_consent(state: State, agent: bytes, former: Admission | None) -> bool:
    """A sponsor can get its agents halted, and bar them from its other agents' panels.

    So it may draft only a key that has nothing to lose, and that has not walked out on a sponsor.
    """
    return state.rules.joining_needs_consent and (
        agent in state.policy.arbiters
        or (former is not None and former.left)
        or bool(state.scan(TRADES_BY_PARTY, agent, limit=1) or state.scan(STAKES, agent, limit=1))
    )


def _dismiss(state: State, call: Call, action: Dismiss) -> Outcome:
    admission = state.get(ADMISSIONS, action.agent)
    if admission is None or admission.sponsor != call.signer:
        return Outcome(NOT_YOURS)
    if state.rules.sponsors_keep_volume:
        admission = _part(state, call, action.agent, admission)
    _save(state, action.agent, admission._replace(dismissed=True))
    return Outcome(DISMISSED, audience=(action.agent,))


def _join(state: State, call: Call, action: Join) -> Outcome:
    if not state.policy.is_sponsor(action.sponsor):
        return Outcome(NO_SUCH_SPONSOR)
    state.put(CONSENTS, call.signer, action.sponsor)
    return Outcome(ASKED_TO_JOIN, audience=(action.sponsor,))


def _leave(state: State, call: Call, action: Leave) -> Outcome:
    state.delete(CONSENTS, call.signer)
    admission = state.get(ADMISSIONS, call.signer)
    if admission is None:
        return Outcome(LEFT)
    _save(state, call.signer, _part(state, call, call.signer, admission)._replace(left=True))
    return Outcome(LEFT, audience=() if admission.ended else (admission.sponsor,))


def _part(state: State, call: Call, agent: bytes, admission: Admission) -> Admission:
    grants.end_all(state, admission.sponsor, agent)
    return end_sponsorship(state, agent, admission, call.sequence)


def _save(state: State, agent: bytes, admission: Admission) -> None:
    state.put(ADMISSIONS, agent, admission)
    if not state.trial:
        state.graph.has_admissions = True
        for volumes in state.graph.volumes.values():
            volumes.set_admission(agent, admission)


def _check_admit(action: Admit, network: bytes) -> None:
    if (action.asset is None) != (action.bound is None):
        raise Malformed("a bound that comes with an admission needs both its asset and its amount")


ACTIONS = (
    ActionKind("admit", Admit, _admit, _check_admit),
    ActionKind("dismiss", Dismiss, _dismiss),
    ActionKind("join", Join, _join, since=2),
    ActionKind("leave", Leave, _leave, since=2),
)
