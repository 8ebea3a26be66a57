"""A quorum of validators changes the validators, the arbiters or the policy. Nobody else can."""

from functools import partial
from typing import NamedTuple

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Validator, check_validators, quorum_of
from refundnet_protocol.ledger import log, money
from refundnet_protocol.ledger.graph import edges, own_bounds
from refundnet_protocol.ledger.log import NoticeKind
from refundnet_protocol.ledger.membership.records import VOTES, Change, asset_subject
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.state import CHARTER, Charter, State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import check_bounds_have_assets, check_succession
from refundnet_protocol.schema import Agent, Digest
from refundnet_protocol.upgrades import split_version
from refundnet_protocol.versions import rules_of


class VoteForChange(NamedTuple):
    """Replaces the signer's standing vote. None only withdraws it."""

    change: Change | None


class Tally(NamedTuple):
    change: Digest
    vote_count: int
    needed: int


class Proposal(NamedTuple):
    change: Change
    voters: tuple[bytes, ...]


class ValidatorsChanged(NamedTuple):
    dag: int
    validators: tuple[Validator, ...]


class PolicyChanged(NamedTuple):
    charter: int
    arbiters: tuple[Agent, ...]


# The change that has passed in the running commit. It is empty between commits.
_PASSED = Table("passed_change", Change)

_counted = partial(Reason, accepted=True, detail=Tally)
COUNTED = _counted(
    Verdict.VOTE_RECORDED, "change_vote_counted", "Your vote stands; the change needs more validators' votes."
)
PASSED = _counted(Verdict.CHANGE_ENACTED, "quorum_reached", "The change governs from the next height on.")
WITHDRAWN = Reason(
    Verdict.VOTE_RECORDED, "change_vote_withdrawn", "You have no standing vote any more.", accepted=True
)
NOT_A_VALIDATOR = Reason(
    Verdict.NOT_AUTHORIZED, "not_a_validator", "Only a validator votes on a change; sign with its node's key."
)
STALE = Reason(
    Verdict.STALE_CHANGE,
    "charter_replaced",
    "A change has passed since this one was drawn up; see how the network stands, and propose afresh.",
)
INVALID = Reason(
    Verdict.INVALID_CHANGE,
    "not_allowed",
    "The change is not valid, alters nothing, or alters what must stay fixed; a client says which.",
)
VALIDATORS_CHANGED = NoticeKind(
    "validators_changed", "This commit ends its DAG; these validators start the next.", ValidatorsChanged
)
POLICY_CHANGED = NoticeKind("policy_changed", "A new policy governs from the next height on.", PolicyChanged)


def check_change(change: Change, charter: Charter) -> None:
    """Raises `Malformed`, naming the field, unless this change can follow that charter."""
    if change.validators is None and change.policy is None:
        raise Malformed("the change alters nothing")
    if change.validators is not None:
        check_validators(change.validators)
        if change.validators == charter.validators:
            raise Malformed("validators: these are the validators already")
        _, version = split_version(change.validators)
        if version is not None and version <= charter.protocol_version:
            raise Malformed(f"the network runs protocol version {charter.protocol_version} already")
    if change.policy is not None:
        check_succession(charter.policy, change.policy)


def proposals(state: State) -> list[Proposal]:
    """The changes that have standing votes."""
    voters: dict[Change, list[bytes]] = {}
    for validator, change in state.walk(VOTES):
        voters.setdefault(change, []).append(validator)
    return [Proposal(change, tuple(keys)) for change, keys in voters.items()]


def enact_passed(state: State) -> tuple[Validator, ...] | None:
    """End a commit, so that one charter governs all of it. Returns the validators, if they are new."""
    change, old = state.written_now(_PASSED, b""), state.charter
    if change is None:
        return None
    state.delete(_PASSED, b"")
    dag = old.dag + (change.validators is not None)
    # Until this commit has ended, every byte is as the old version writes it.
    new = old._replace(
        number=old.number + 1,
        dag=dag,
        validators=change.validators or old.validators,
        policy=change.policy or old.policy,
    )
    state.put(CHARTER, b"", new)
    audience = tuple(validator.key for validator in (*old.validators, *new.validators))
    if change.policy is not None:
        state.policy, old_graph = new.policy, state.graph
        edges.load(state)
        own_bounds.follow_policy(state, old_graph)
        edges.expire(state)
        log.notify(state, POLICY_CHANGED, change.id, audience, PolicyChanged(new.number, new.policy.arbiters))
    if change.validators is not None:
        log.notify(state, VALIDATORS_CHANGED, change.id, audience, ValidatorsChanged(dag, new.validators))
        state.paces = ()
    state.charter = new.in_force()
    state.rules = rules_of(state.charter.protocol_version)
    return None if change.validators is None else state.charter.validators


def _vote(state: State, call: Call, action: VoteForChange) -> Outcome:
    change, keys = action.change, tuple(validator.key for validator in state.validators)
    if call.signer not in keys:
        return Outcome(NOT_A_VALIDATOR)
    if change is None:
        state.delete(VOTES, call.signer)
        return Outcome(WITHDRAWN, audience=keys)
    if change.charter != state.charter.number or state.written_now(_PASSED, b"") is not None:
        return Outcome(STALE, subject=change.id)
    try:
        check_change(change, state.charter)
    except Malformed:
        return Outcome(INVALID, subject=change.id)
    if change.policy and money.would_back_old_money(state, change.policy):
        return Outcome(INVALID, subject=change.id)

    state.put(VOTES, call.signer, change)
    log.remember(state, change.id, call.sequence)
    standing = list(state.walk(VOTES))
    tally = Tally(change.id, sum(other == change for _, other in standing), quorum_of(len(keys)))
    if tally.vote_count < tally.needed:
        return Outcome(COUNTED, tally, change.id, audience=keys)
    for validator, _ in standing:
        state.delete(VOTES, validator)
    for asset in change.policy.assets if change.policy else ():
        if state.policy.asset(asset.name) is None:
            log.remember(state, asset_subject(asset.name), call.sequence)
    state.put(_PASSED, b"", change)
    return Outcome(PASSED, tally, change.id, audience=keys)


def _check(action: VoteForChange, network: bytes) -> None:
    """Anybody can send a vote, and even a refused one is in the log, where every reader must show it."""
    if action.change and action.change.policy:
        check_bounds_have_assets(action.change.policy)


ACTIONS = (ActionKind("vote_for_change", VoteForChange, _vote, _check),)
