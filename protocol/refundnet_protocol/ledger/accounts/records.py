"""An account's keys. An agent that has only ever had its first key has no row here."""

from enum import StrEnum
from typing import Annotated, NamedTuple

from refundnet_protocol.ledger.agents import AGENTS, agent_record
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.limits import Name
from refundnet_protocol.schema import Agent, Size

MAX_WORKERS = 256
MAX_WORKER_ACTIONS = 64
MAX_WORKER_LIMITS = 16
MAX_RECOVERY_KEYS = 16


class Role(StrEnum):
    OWNER = "owner"
    WORKER = "worker"
    RECOVERY = "recovery"


class Limit(NamedTuple):
    asset: Name
    # In whole units, as text. One action lists several assets, and a receipt has only one asset's decimals.
    amount: Annotated[str, Size(1, 128)]


class KeyRecord(NamedTuple):
    role: Role
    # The log entry that gave the key its rights. The first key needs none.
    granted_by: int | None = None
    actions: tuple[str, ...] = ()
    limits: tuple[Limit, ...] = ()
    per_ms: int = 0
    expires_ms: int | None = None
    # The log entry that took them away.
    removed_by: int | None = None

    def has_expired(self, clock_ms: int) -> bool:
        return self.expires_ms is not None and self.expires_ms <= clock_ms


class Recovery(NamedTuple):
    keys: tuple[Agent, ...]
    threshold: int
    delay_ms: int
    granted_by: int


class Motion(StrEnum):
    FREEZE = "freeze"
    UNFREEZE = "unfreeze"
    RECOVER = "recover"
    CANCEL = "cancel"


class Ballot(NamedTuple):
    key: Agent
    motion: Motion
    new_key: Agent | None
    lapses_ms: int


class Account(NamedTuple):
    owner: Agent
    workers: tuple[Agent, ...] = ()
    recovery: Recovery | None = None
    ballots: tuple[Ballot, ...] = ()
    frozen_until_ms: int = 0
    # At most one change waits out the delay: a key from the recovery keys, or recovery keys from the owner.
    due_ms: int | None = None
    next_owner: Agent | None = None
    next_recovery: Recovery | None = None

    def is_frozen(self, clock_ms: int) -> bool:
        return clock_ms < self.frozen_until_ms

    def is_in_recovery(self, clock_ms: int) -> bool:
        return self.is_frozen(clock_ms) or self.next_owner is not None

    @property
    def recovery_keys(self) -> tuple[bytes, ...]:
        return self.recovery.keys if self.recovery else ()

    @property
    def next_recovery_keys(self) -> tuple[bytes, ...]:
        return self.next_recovery.keys if self.next_recovery else ()


ACCOUNTS = Table("accounts", Account, cached=True)
# account + key: its owners and workers, past and present. A key's own account is never touched.
KEYS = Table("account_keys", KeyRecord, cached=True)
_FIRST_KEY = KeyRecord(Role.OWNER)


def account_of(state: State, agent: bytes) -> Account:
    return state.need(ACCOUNTS, agent) if agent_record(state, agent).has_account else Account(agent)


def save_account(state: State, agent: bytes, account: Account) -> None:
    record = agent_record(state, agent)
    if not record.has_account:
        state.put(AGENTS, agent, record._replace(has_account=True))
    state.put(ACCOUNTS, agent, account)


def key_record(state: State, agent: bytes, key: bytes) -> KeyRecord | None:
    """What this key is, or was, to the account."""
    account = account_of(state, agent)
    if account.recovery and key in account.recovery.keys:
        return KeyRecord(Role.RECOVERY, account.recovery.granted_by)
    return state.get(KEYS, agent + key) or (_FIRST_KEY if key == agent else None)


def retire(state: State, agent: bytes, key: bytes, sequence: int) -> None:
    """Take away the rights of an owner or a worker. The caller takes it off the account."""
    record = state.get(KEYS, agent + key) or _FIRST_KEY
    state.put(KEYS, agent + key, record._replace(removed_by=sequence))
