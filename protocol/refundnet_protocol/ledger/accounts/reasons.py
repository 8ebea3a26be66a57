"""The verdicts and notices about keys."""

from functools import partial
from typing import NamedTuple

from refundnet_protocol.ledger.accounts.records import MAX_WORKERS
from refundnet_protocol.ledger.log import NoticeKind
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Total, Units


class LimitDetail(NamedTuple):
    key: Agent
    limit: Units
    per_ms: int
    left: Units
    needed: Total
    # When some of what the key has spent stops counting. The receipt's `retry_at_ms` is when enough has.
    more_at_ms: int | None


class RecoveryDetail(NamedTuple):
    vote_count: int
    needed: int
    frozen_until_ms: int | None = None
    # When the change takes effect.
    due_ms: int | None = None


class KeyRecovered(NamedTuple):
    account: Agent
    new_key: Agent


class RecoveryChanged(NamedTuple):
    account: Agent
    keys: tuple[Agent, ...]
    threshold: int


# A key with no right must not use up the account's idempotency keys, so all of these are retryable.
_no_right = partial(Reason, Verdict.NOT_AUTHORIZED, retryable=True)
UNKNOWN_KEY = _no_right("unknown_key", "The key is none of that account's; have its owner add it.")
KEY_REMOVED = _no_right("key_removed", "The key has been removed from its account; sign with a present one.")
KEY_EXPIRED = _no_right("key_expired", "The worker key has expired; have the account's owner add it again.")
NOT_GRANTED = _no_right(
    "action_not_granted", "The worker key was not given this action; have the account's owner add it."
)
OWNER_ONLY = _no_right("owner_only", "No worker key can do this; sign with the account's own key.")
ASSET_CLOSED = _no_right(
    "asset_not_granted", "The worker key has no limit in this asset; have the account's owner give it one."
)
RECOVERY_ONLY = _no_right("not_a_recovery_key", "Only a recovery key of the account can do this.")
NOT_FOR_RECOVERY = _no_right(
    "recovery_key",
    "A recovery key can only freeze and recover the account, and dispute for it while either lasts.",
)
FROZEN = Reason(
    Verdict.ACCOUNT_FROZEN,
    "frozen",
    "The account's recovery keys have frozen it; try again once the freeze has ended.",
    retryable=True,
)
_over = partial(Reason, Verdict.LIMIT_REACHED, retryable=True, detail=LimitDetail)
LIMIT_USED = _over(
    "key_limit", "This needs more than is left of the worker key's limit; try again when there is more."
)
ABOVE_LIMIT = _over(
    "above_key_limit", "The worker key's limit will never have room for this; ask the account's owner."
)

_changed = partial(Reason, Verdict.KEYS_CHANGED, accepted=True)
ADDED = _changed("key_added", "The key can now act for the account, within these rights.")
REMOVED = _changed("key_removed", "The key can do nothing more for the account.")
ROTATED = _changed("key_rotated", "The new key is the account's own from now on, and the old one is removed.")
RECOVERY_SET = _changed("recovery_set", "These keys can now freeze the account, and replace its key.")
RECOVERY_QUEUED = _changed(
    "recovery_change_queued",
    "The recovery keys change after the delay, unless the present ones freeze or recover the account first.",
    detail=RecoveryDetail,
)

_invalid = partial(Reason, Verdict.INVALID_CHANGE)
KEY_IN_USE = _invalid("key_in_use", "The key has, or has had, another role in this account; use a new key.")
NOT_A_WORKER = _invalid("not_a_worker", "The account has never had this worker key; list its keys.")
BAD_LIMIT = _invalid("bad_limit", "A limit has more decimals than its asset, or is too large; correct it.")
OTHER_ACCOUNT = _invalid(
    "other_account", "The new key signed for another account; have it sign for this one."
)
TOO_MANY_WORKERS = Reason(
    Verdict.LIMIT_REACHED,
    "workers",
    f"An account has at most {MAX_WORKERS} worker keys; remove one, then try again.",
    retryable=True,
)
BEING_RECOVERED = Reason(
    Verdict.ACCOUNT_FROZEN,
    "being_recovered",
    "The recovery keys are replacing the account's key; they cannot be changed until that has ended.",
    retryable=True,
)
NOTHING_TO_UNDO = Reason(
    Verdict.STALE_CHANGE,
    "nothing_to_undo",
    "The account has no such freeze or waiting change; nothing changed.",
)

COUNTED = Reason(
    Verdict.VOTE_RECORDED,
    "recovery_vote_counted",
    "Your vote stands for the length of the delay; more of the recovery keys must ask for the same.",
    accepted=True,
    detail=RecoveryDetail,
)
_passed = partial(_changed, detail=RecoveryDetail)
FREEZE_PASSED = _passed("frozen", "Until the freeze ends, neither the account's key nor its workers can act.")
UNFREEZE_PASSED = _passed("unfrozen", "The account's key and its workers can act again.")
RECOVERY_STARTED = _passed(
    "recovery_started", "The new key replaces the account's key and all its workers after the delay."
)
CANCELLED = _passed("change_cancelled", "The change that was waiting will not happen.")

KEY_RECOVERED = NoticeKind(
    "key_recovered",
    "The recovery keys have replaced the account's key, and its workers are removed.",
    KeyRecovered,
)
RECOVERY_CHANGED = NoticeKind(
    "recovery_changed", "The account's recovery keys have changed.", RecoveryChanged
)
