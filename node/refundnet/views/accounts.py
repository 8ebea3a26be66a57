"""An account's keys, as they stand."""

from dataclasses import dataclass, field

from refundnet_protocol.ledger.accounts.records import Motion, Role


@dataclass(frozen=True)
class AccountKey:
    """`grant` is the receipt that added a worker. `limits` and `left` are by asset, in any `per`."""

    id: str
    role: Role
    grant: str | None = None
    actions: tuple[str, ...] = ()
    limits: dict[str, str] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    per: str | None = None
    expires_ms: int | None = None
    expired: bool = False


@dataclass(frozen=True)
class Recovery:
    """A `threshold` of these keys can freeze the account, and replace its key after `delay`."""

    keys: tuple[str, ...]
    threshold: int
    delay: str


@dataclass(frozen=True)
class RecoveryVote:
    """A recovery key's vote that has not yet found enough others."""

    key: str
    motion: Motion
    new_key: str | None
    lapses_ms: int


@dataclass(frozen=True)
class Account:
    """`owner` is its own key now. `next_owner` or `next_recovery` takes effect at `due_ms`.

    Times are on the ledger's clock, which stood at `clock_ms`.
    """

    id: str
    height: int
    clock_ms: int
    owner: str
    keys: tuple[AccountKey, ...]
    recovery: Recovery | None
    votes: tuple[RecoveryVote, ...]
    frozen_until_ms: int | None
    due_ms: int | None
    next_owner: str | None
    next_recovery: Recovery | None

    def key(self, id: str) -> AccountKey | None:
        """The present key with this did:key."""
        return next((each for each in self.keys if each.id == id), None)
