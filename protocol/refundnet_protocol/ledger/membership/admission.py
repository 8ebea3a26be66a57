"""Sponsored admission: keys cost nothing, so each trader needs a sponsor, whose bound it shares."""

from typing import NamedTuple

from refundnet_protocol.ledger.agents import ADMISSIONS, Admission
from refundnet_protocol.ledger.money import BALANCES
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import STAKES, TRADES_BY_PARTY
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import AdmissionMode
from refundnet_protocol.schema import Agent


class Admit(NamedTuple):
    agent: Agent


class Dismiss(NamedTuple):
    agent: Agent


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
    "Another sponsor has admitted this agent; try again once that one has dismissed it.",
    retryable=True,
)
NOT_YOURS = Reason(Verdict.NOT_AUTHORIZED, "not_your_agent", "You did not admit this agent; ask its sponsor.")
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


def sponsor_of(state: State, agent: bytes) -> bytes | None:
    """None too if it was dismissed, or if the policy no longer lists its sponsor."""
    admission = state.get(ADMISSIONS, agent)
    if admission and not admission.dismissed and state.policy.is_sponsor(admission.sponsor):
        return admission.sponsor
    return None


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
        )
    )


def _admit(state: State, call: Call, action: Admit) -> Outcome:
    if not state.policy.is_sponsor(call.signer):
        return Outcome(NOT_A_SPONSOR)
    if sponsor_of(state, action.agent) not in (None, call.signer):
        return Outcome(SPONSORED_BY_ANOTHER)
    former = state.get(ADMISSIONS, action.agent)
    state.put(ADMISSIONS, action.agent, Admission(call.signer))
    if not state.trial:
        for volumes in state.graph.volumes.values():
            volumes.set_sponsor(action.agent, call.signer, former.sponsor if former else None)
    return Outcome(ADMITTED, audience=(action.agent,))


def _dismiss(state: State, call: Call, action: Dismiss) -> Outcome:
    admission = state.get(ADMISSIONS, action.agent)
    if admission is None or admission.sponsor != call.signer:
        return Outcome(NOT_YOURS)
    state.put(ADMISSIONS, action.agent, admission._replace(dismissed=True))
    return Outcome(DISMISSED, audience=(action.agent,))


ACTIONS = (ActionKind("admit", Admit, _admit), ActionKind("dismiss", Dismiss, _dismiss))
