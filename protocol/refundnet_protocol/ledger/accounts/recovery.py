"""Recovery keys: a threshold of them can freeze an account at once, and replace its key after a delay.

They outrank the account's key, since the ledger cannot tell its owner from a thief. That key can neither
lift a freeze nor cancel a recovery, and rotating stops neither. It can change the recovery keys only after
the same delay, and a freeze or a recovery in that time drops the change.
"""

from typing import Annotated, NamedTuple

from refundnet_protocol.durations import DAY_MS, SECOND_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import deadlines, log
from refundnet_protocol.ledger.accounts import reasons
from refundnet_protocol.ledger.accounts.owning import changed, with_owner, without_workers
from refundnet_protocol.ledger.accounts.reasons import RecoveryDetail
from refundnet_protocol.ledger.accounts.records import (
    KEYS,
    MAX_RECOVERY_KEYS,
    Account,
    Ballot,
    Motion,
    Recovery,
    Role,
    account_of,
    key_record,
    save_account,
)
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.state import State
from refundnet_protocol.schema import Agent, Range, Size

ACCOUNT_CHANGE = "account_change"
# A freeze lasts this many delays, which leaves one to agree on a new key and one for it to take effect.
_DELAYS_PER_FREEZE = 2
_OPPOSITES = {
    Motion.FREEZE: Motion.UNFREEZE,
    Motion.UNFREEZE: Motion.FREEZE,
    Motion.RECOVER: Motion.CANCEL,
    Motion.CANCEL: Motion.RECOVER,
}


class SetRecovery(NamedTuple):
    """With no keys and a threshold of 0, the account gives up recovery."""

    keys: Annotated[tuple[Agent, ...], Size(0, MAX_RECOVERY_KEYS)]
    threshold: Annotated[int, Range(0, MAX_RECOVERY_KEYS)]
    delay_ms: Annotated[int, Range(SECOND_MS, 365 * DAY_MS)]


class Freeze(NamedTuple):
    """A recovery key's vote to stop the account's key and its workers."""


class Unfreeze(NamedTuple):
    """A recovery key's vote to end a freeze early."""


class Recover(NamedTuple):
    """A recovery key's vote to make this the account's key."""

    new_key: Agent


class CancelRecovery(NamedTuple):
    """A recovery key's vote to drop the change that is waiting out the delay."""


def _set_recovery(state: State, call: Call, action: SetRecovery) -> Outcome:
    agent, account = call.signer, account_of(state, call.signer)
    if account.is_in_recovery(state.clock_ms):
        return Outcome(reasons.BEING_RECOVERED)
    if any(key == agent or state.get(KEYS, agent + key) for key in action.keys):
        return Outcome(reasons.KEY_IN_USE)
    new = Recovery(action.keys, action.threshold, action.delay_ms, call.sequence)
    if account.recovery is None:
        if not new.keys:
            return Outcome(reasons.NOTHING_TO_UNDO)
        return changed(state, call, account._replace(recovery=new), reasons.RECOVERY_SET)
    account = _waiting(state, agent, account)._replace(next_recovery=new)
    return changed(state, call, account, reasons.RECOVERY_QUEUED, RecoveryDetail(0, 0, due_ms=account.due_ms))


def _freeze(state: State, call: Call, action: Freeze) -> Outcome:
    account, passed = _cast(state, call, Motion.FREEZE)
    if passed:
        if account.next_recovery:
            account = _not_waiting(state, call.signer, account)
        until_ms = state.clock_ms + _DELAYS_PER_FREEZE * _recovery_of(account).delay_ms
        account = account._replace(frozen_until_ms=until_ms)
    return _answer(state, call, account, Motion.FREEZE, reasons.FREEZE_PASSED if passed else None)


def _unfreeze(state: State, call: Call, action: Unfreeze) -> Outcome:
    if not account_of(state, call.signer).is_frozen(state.clock_ms):
        return Outcome(reasons.NOTHING_TO_UNDO)
    account, passed = _cast(state, call, Motion.UNFREEZE)
    if passed:
        account = account._replace(frozen_until_ms=0)
    return _answer(state, call, account, Motion.UNFREEZE, reasons.UNFREEZE_PASSED if passed else None)


def _recover(state: State, call: Call, action: Recover) -> Outcome:
    # A worker's key will do. Otherwise a thief could add each key that the votes name, and so block them.
    former = key_record(state, call.signer, action.new_key)
    if former and former.role is not Role.WORKER:
        return Outcome(reasons.KEY_IN_USE)
    account, passed = _cast(state, call, Motion.RECOVER, action.new_key)
    if account.next_owner == action.new_key:
        # One more vote for what has passed must not start the delay again. Nor may it end the other keys'
        # votes, or one key could keep all the rest from cancelling.
        kept = account._replace(ballots=account.ballots[:-1])
        return changed(state, call, kept, reasons.RECOVERY_STARTED, _tally(state, account))
    if passed:
        account = _waiting(state, call.signer, account)._replace(next_owner=action.new_key)
        if account.is_frozen(state.clock_ms):
            # The thief must not get a moment between the freeze's end and the new key.
            account = account._replace(frozen_until_ms=max(account.frozen_until_ms, account.due_ms or 0))
    return _answer(state, call, account, Motion.RECOVER, reasons.RECOVERY_STARTED if passed else None)


def _cancel(state: State, call: Call, action: CancelRecovery) -> Outcome:
    if account_of(state, call.signer).due_ms is None:
        return Outcome(reasons.NOTHING_TO_UNDO)
    account, passed = _cast(state, call, Motion.CANCEL)
    if passed:
        account = _not_waiting(state, call.signer, account)
    return _answer(state, call, account, Motion.CANCEL, reasons.CANCELLED if passed else None)


def on_due(state: State, agent: bytes) -> None:
    account = account_of(state, agent)
    audience = (agent, *account.recovery_keys, *account.next_recovery_keys)
    if new_key := account.next_owner:
        sequence = log.notify(
            state, reasons.KEY_RECOVERED, agent, audience, reasons.KeyRecovered(agent, new_key)
        )
        # A thief may have added any of the workers.
        account = with_owner(
            state, agent, without_workers(state, agent, account, sequence), new_key, sequence
        )
        account = account._replace(frozen_until_ms=0)
    elif new := account.next_recovery:
        detail = reasons.RecoveryChanged(agent, new.keys, new.threshold)
        log.notify(state, reasons.RECOVERY_CHANGED, agent, audience, detail)
        account = account._replace(recovery=new if new.keys else None)
    save_account(state, agent, account._replace(ballots=(), due_ms=None, next_owner=None, next_recovery=None))


def _cast(state: State, call: Call, motion: Motion, new_key: bytes | None = None) -> tuple[Account, bool]:
    """The account with this vote in place of the key's last on the matter, and whether the motion passes."""
    account, key = account_of(state, call.signer), call.signing_key or call.signer
    recovery, matter = _recovery_of(account), (motion, _OPPOSITES[motion])
    ballots = [
        each
        for each in account.ballots
        if each.lapses_ms > state.clock_ms and not (each.key == key and each.motion in matter)
    ]
    ballots.append(Ballot(key, motion, new_key, state.clock_ms + recovery.delay_ms))
    account = account._replace(ballots=tuple(ballots))
    return account, _support(account) >= recovery.threshold


def _support(account: Account) -> int:
    """How many votes agree with the one just cast."""
    last = account.ballots[-1]
    return sum((each.motion, each.new_key) == (last.motion, last.new_key) for each in account.ballots)


def _tally(state: State, account: Account) -> RecoveryDetail:
    return RecoveryDetail(
        vote_count=_support(account),
        needed=_recovery_of(account).threshold,
        frozen_until_ms=account.frozen_until_ms if account.is_frozen(state.clock_ms) else None,
        due_ms=account.due_ms,
    )


def _answer(state: State, call: Call, account: Account, motion: Motion, passed: Reason | None) -> Outcome:
    detail = _tally(state, account)
    if passed:
        matter = (motion, _OPPOSITES[motion])
        account = account._replace(
            ballots=tuple(each for each in account.ballots if each.motion not in matter)
        )
    return changed(state, call, account, passed or reasons.COUNTED, detail)


def _recovery_of(account: Account) -> Recovery:
    assert account.recovery, "only an account's recovery keys can vote"
    return account.recovery


def _waiting(state: State, agent: bytes, account: Account) -> Account:
    """Start the delay, in place of any change that was waiting."""
    account, due_ms = _not_waiting(state, agent, account), state.clock_ms + _recovery_of(account).delay_ms
    deadlines.schedule(state, due_ms, ACCOUNT_CHANGE, agent)
    return account._replace(due_ms=due_ms)


def _not_waiting(state: State, agent: bytes, account: Account) -> Account:
    if account.due_ms is not None:
        deadlines.unschedule(state, account.due_ms, ACCOUNT_CHANGE, agent)
    return account._replace(due_ms=None, next_owner=None, next_recovery=None)


def _check_set(action: SetRecovery, network: bytes) -> None:
    if len(set(action.keys)) < len(action.keys):
        raise Malformed("keys: lists a key twice")
    if not min(1, len(action.keys)) <= action.threshold <= len(action.keys):
        raise Malformed(f"threshold: must be from 1 to the number of keys, which is {len(action.keys)}")


ACTIONS = (
    ActionKind("set_recovery", SetRecovery, _set_recovery, _check_set, since=2),
    ActionKind("freeze", Freeze, _freeze, since=2),
    ActionKind("unfreeze", Unfreeze, _unfreeze, since=2),
    ActionKind("recover", Recover, _recover, since=2),
    ActionKind("cancel_recovery", CancelRecovery, _cancel, since=2),
)
DEADLINES: deadlines.Handlers = {ACCOUNT_CHANGE: on_due}
