"""What an account's own key can do to its keys: add and remove workers, and hand over to a new key."""

from typing import Annotated, NamedTuple

from refundnet_protocol.amounts import MAX_DECIMALS, parse_amount
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.hashing import tagged
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.accounts import reasons
from refundnet_protocol.ledger.accounts.records import (
    KEYS,
    MAX_WORKER_ACTIONS,
    MAX_WORKER_LIMITS,
    MAX_WORKERS,
    Account,
    KeyRecord,
    Limit,
    Role,
    account_of,
    key_record,
    retire,
    save_account,
)
from refundnet_protocol.ledger.money import UNKNOWN_ASSET
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.state import State
from refundnet_protocol.limits import Name
from refundnet_protocol.schema import Agent, Digest, Range, Signature, Size
from refundnet_protocol.signatures import SignatureRule

_Span = Annotated[int, Range(1, FOREVER_MS)]


class AddKey(NamedTuple):
    """For a key that is or was a worker, this replaces its rights, and what it has spent still counts."""

    key: Agent
    actions: Annotated[tuple[Name, ...], Size(1, MAX_WORKER_ACTIONS)]
    limits: Annotated[tuple[Limit, ...], Size(0, MAX_WORKER_LIMITS)]
    per_ms: _Span
    # Counted from the action, so that a retry is the same action.
    valid_for_ms: _Span | None = None


class RemoveKey(NamedTuple):
    key: Agent


class RotateKey(NamedTuple):
    network: Digest
    account: Agent
    new_key: Agent
    # The new key's, over `succession_bytes`. It shows that somebody holds that key.
    signature: Signature
    # After a leak, the thief may have added workers of its own.
    remove_workers: bool = False


def succession_bytes(network: bytes, account: bytes, new_key: bytes) -> bytes:
    return tagged(b"new-key/1", network + account + new_key)


def changed(state: State, call: Call, account: Account, reason: Reason, detail: object = None) -> Outcome:
    """Save the account. Its recovery keys hear of every change, since the change may be a thief's."""
    save_account(state, call.signer, account)
    log.remember(state, call.signer, call.sequence)
    return Outcome(reason, detail, call.signer, audience=account.recovery_keys)


def with_owner(state: State, agent: bytes, account: Account, new_key: bytes, sequence: int) -> Account:
    retire(state, agent, account.owner, sequence)
    state.put(KEYS, agent + new_key, KeyRecord(Role.OWNER, sequence))
    return account._replace(owner=new_key)


def without_workers(state: State, agent: bytes, account: Account, sequence: int) -> Account:
    for worker in account.workers:
        retire(state, agent, worker, sequence)
    return account._replace(workers=())


def _add_key(state: State, call: Call, action: AddKey) -> Outcome:
    agent, key = call.signer, action.key
    account, former = account_of(state, agent), key_record(state, agent, key)
    if (former and former.role is not Role.WORKER) or key in account.next_recovery_keys:
        return Outcome(reasons.KEY_IN_USE)
    for limit in action.limits:
        asset = state.policy.asset(limit.asset)
        if asset is None:
            return Outcome(UNKNOWN_ASSET)
        try:
            parse_amount(limit.amount, asset.decimals, allow_zero=True)
        except Malformed:
            return Outcome(reasons.BAD_LIMIT)
    others = [each for each in account.workers if each != key]
    if len(others) >= MAX_WORKERS:
        return Outcome(reasons.TOO_MANY_WORKERS)
    record = KeyRecord(
        role=Role.WORKER,
        granted_by=call.sequence,
        actions=action.actions,
        limits=action.limits,
        per_ms=action.per_ms,
        expires_ms=None if action.valid_for_ms is None else state.clock_ms + action.valid_for_ms,
    )
    state.put(KEYS, agent + key, record)
    return changed(state, call, account._replace(workers=(*others, key)), reasons.ADDED)


def _remove_key(state: State, call: Call, action: RemoveKey) -> Outcome:
    agent, key = call.signer, action.key
    account, record = account_of(state, agent), key_record(state, agent, key)
    if record is None or record.role is not Role.WORKER:
        return Outcome(reasons.NOT_A_WORKER)
    if record.removed_by is None:
        retire(state, agent, key, call.sequence)
    workers = tuple(each for each in account.workers if each != key)
    return changed(state, call, account._replace(workers=workers), reasons.REMOVED)


def _rotate_key(state: State, call: Call, action: RotateKey) -> Outcome:
    agent, account = call.signer, account_of(state, call.signer)
    if action.account != agent:
        return Outcome(reasons.OTHER_ACCOUNT)
    if key_record(state, agent, action.new_key) or action.new_key in account.next_recovery_keys:
        return Outcome(reasons.KEY_IN_USE)
    if action.remove_workers:
        account = without_workers(state, agent, account, call.sequence)
    return changed(
        state, call, with_owner(state, agent, account, action.new_key, call.sequence), reasons.ROTATED
    )


def _check_add(action: AddKey, network: bytes) -> None:
    if len(set(action.actions)) < len(action.actions):
        raise Malformed("actions: lists an action twice")
    if len({limit.asset for limit in action.limits}) < len(action.limits):
        raise Malformed("limits: lists an asset twice")
    for limit in action.limits:
        decimals = len(limit.amount.partition(".")[2].rstrip("0"))
        parse_amount(limit.amount, min(decimals, MAX_DECIMALS), allow_zero=True)


def _check_rotate(action: RotateKey, network: bytes) -> None:
    if action.network != network:
        raise Malformed(f"the new key signed for network {action.network.hex()}, not {network.hex()}")


def _verify_rotate(action: RotateKey, verify: SignatureRule) -> None:
    message = succession_bytes(action.network, action.account, action.new_key)
    if not verify(action.new_key, message, action.signature):
        raise Malformed("the rotation is not signed by the new key")


ACTIONS = (
    ActionKind("add_key", AddKey, _add_key, _check_add, since=2),
    ActionKind("remove_key", RemoveKey, _remove_key, since=2),
    ActionKind("rotate_key", RotateKey, _rotate_key, _check_rotate, _verify_rotate, since=2),
)
