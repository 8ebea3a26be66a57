"""Whether a key may take an action for an account. It is asked before the action's rule runs."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from refundnet_protocol.ledger.accounts import reasons, spending
from refundnet_protocol.ledger.accounts.records import Account, KeyRecord, Role, account_of, key_record
from refundnet_protocol.ledger.accounts.spending import Spend
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict


class Who(Enum):
    # The account's own key alone.
    OWNER = auto()
    # Also a worker that was given the action by name.
    WORKERS = auto()
    # Any worker may send it, since its rule judges the signatures inside it.
    CARRIERS = auto()
    # The recovery keys alone.
    RECOVERY = auto()


class Right(NamedTuple):
    """What keys other than the account's own can do with one kind of action."""

    who: Who
    # Given the state, the account and the action: what it gives away or commits if it is accepted or held.
    # It may return None only where the action costs nothing, or where its rule is sure to refuse it.
    spends: Callable[[State, bytes, Any], Spend | None] | None = None
    # Given the same: whether this use of the action is the owner's alone.
    needs_owner: Callable[[State, bytes, Any], bool] | None = None
    # Whether the recovery keys may take it while the account is frozen or being recovered.
    defends: bool = False


OWNER_ONLY = Right(Who.OWNER)


def run_with_key(state: State, call: Call, kind: ActionKind, right: Right, action: Any) -> Outcome:
    """Check the key, run the rule, and count what a worker spent."""
    agent, key = call.signer, call.signing_key or call.signer
    account, record = account_of(state, agent), key_record(state, agent, key)
    if record is None:
        return Outcome(reasons.UNKNOWN_KEY)
    if refusal := _why_not(state, account, record, kind.name, right):
        return refusal
    spend = None
    if record.role is Role.WORKER:
        if right.needs_owner and right.needs_owner(state, agent, action):
            return Outcome(reasons.OWNER_ONLY)
        spend = right.spends(state, agent, action) if right.spends else None
    if spend and (refusal := spending.why_not_within(state, agent, key, record, spend)):
        return refusal
    outcome = kind.run(state, call, action)
    # A held refund needs no further signature, so it counts now, whatever its panel decides.
    if spend and (outcome.reason.accepted or outcome.reason.verdict is Verdict.HELD_FOR_ARBITRATION):
        spending.charge(state, agent, key, record, spend)
    return outcome


def why_not_live(state: State, account: Account, record: KeyRecord) -> Outcome | None:
    """The refusal, unless this owner or worker can act now."""
    if record.removed_by is not None:
        return Outcome(reasons.KEY_REMOVED)
    if record.has_expired(state.clock_ms):
        return Outcome(reasons.KEY_EXPIRED)
    if account.is_frozen(state.clock_ms):
        return Outcome(reasons.FROZEN, retry_at_ms=account.frozen_until_ms)
    return None


def may_still(state: State, agent: bytes, key: bytes, name: str) -> bool:
    """Whether an owner or a worker that took this action earlier has the right to it now."""
    record = key_record(state, agent, key)
    if record is None or why_not_live(state, account_of(state, agent), record):
        return False
    return record.role is Role.OWNER or name in record.actions


def grant_of(state: State, agent: bytes, key: bytes) -> int | None:
    """The log entry from which a key has its present rights."""
    record = key_record(state, agent, key)
    is_present = record and record.removed_by is None and not record.has_expired(state.clock_ms)
    return record.granted_by if record and is_present else None


def share_of(state: State, agent: bytes, key: bytes) -> bytes:
    """Whose share of a node the operations of a key other than the account's first use.

    Workers have one between them, so that adding keys gains no room. No key can use up the share of one
    that could remove it, and removed keys cannot use up the workers'.
    """
    record = key_record(state, agent, key)
    if record is None or record.removed_by is not None or record.has_expired(state.clock_ms):
        return agent + b"others"
    return agent + (b"workers" if record.role is Role.WORKER else key)


def _why_not(state: State, account: Account, record: KeyRecord, name: str, right: Right) -> Outcome | None:
    if record.role is Role.RECOVERY:
        may = right.who is Who.RECOVERY or (right.defends and account.is_in_recovery(state.clock_ms))
        return None if may else Outcome(reasons.NOT_FOR_RECOVERY)
    if refusal := why_not_live(state, account, record):
        return refusal
    if right.who is Who.RECOVERY:
        return Outcome(reasons.RECOVERY_ONLY)
    if record.role is Role.OWNER or right.who is Who.CARRIERS:
        return None
    if right.who is Who.OWNER:
        return Outcome(reasons.OWNER_ONLY)
    return None if name in record.actions else Outcome(reasons.NOT_GRANTED)
