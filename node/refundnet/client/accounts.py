"""The clients' calls for an account's keys: workers, rotation and recovery."""

from collections.abc import Iterable, Mapping
from hashlib import sha256

from refundnet.client.core import Core, check_idempotency_key
from refundnet.client.matching import having
from refundnet.client.steps import Steps, call
from refundnet.views.accounts import Account, AccountKey
from refundnet.views.receipts import Receipt
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.durations import FOREVER_MS, parse_duration
from refundnet_protocol.keys import Signer, from_did
from refundnet_protocol.ledger.accounts.owning import AddKey, RemoveKey, RotateKey, succession_bytes
from refundnet_protocol.ledger.accounts.records import Limit
from refundnet_protocol.ledger.accounts.recovery import CancelRecovery, Freeze, Recover, SetRecovery, Unfreeze
from refundnet_protocol.ledger.rights import RIGHTS, worker_actions


class AccountCalls(Core):
    @call
    def account(self, agent: str | None = None) -> Steps[Account]:
        """An account's keys, with any freeze or recovery; by default this one's. It is the node's word."""
        asked = self._agent(agent)
        return (yield from self._get(Account, f"/v1/agents/{asked}/keys", having(id=asked)))

    @call
    def keys(self, agent: str | None = None) -> Steps[list[AccountKey]]:
        """An account's own key, its workers with what is left of their limits, and its recovery keys."""
        return list((yield from AccountCalls.account.steps(self, agent)).keys)

    @call
    def add_key(
        self,
        key_id: str,
        *,
        actions: Iterable[str],
        limits: Mapping[str, str] | None = None,
        per: str = "1d",
        valid_for: str = "forever",
        idempotency_key: str,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Let a worker take these actions, and give away or commit at most `limits` in any span of `per`.

        An asset with no limit is closed to it. Adding a worker again replaces its rights.
        """
        key, names = _key(key_id), _worker_actions(actions)
        per_ms, valid_ms = _span_ms("per", per), _span_ms("valid_for", valid_for)
        if not isinstance(limits, Mapping | None):
            raise TypeError('limits are by asset, such as {"credit": "50"}')
        rows = []
        for asset, amount in (limits or {}).items():
            units = yield from self._units(amount, asset, allow_zero=True)
            rows.append(Limit(asset, format_amount(units, (yield from self._decimals(asset)))))
        action = AddKey(key, names, tuple(sorted(rows)), per_ms, None if valid_ms == FOREVER_MS else valid_ms)
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def remove_key(
        self, key_id: str, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Take a worker's rights away. Whatever it has signed that is not yet judged is refused."""
        return (yield from self._act(RemoveKey(_key(key_id)), idempotency_key, timeout))

    @call
    def rotate_key(
        self,
        new_key: Signer,
        *,
        remove_workers: bool = False,
        idempotency_key: str,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Make `new_key`, which signs too, the account's own. Save it first.

        This client keeps the old key, so go on with `Client(nodes, new_key, agent=client.id)`.
        """
        if not isinstance(new_key, Signer):
            raise TypeError(f"the new key signs too, so give a Key or a Signer, not {type(new_key).__name__}")
        account = from_did(self.id)
        network = bytes.fromhex((yield from self._network_hex()))
        signature = new_key.sign(succession_bytes(network, account, new_key.public))
        action = RotateKey(network, account, new_key.public, signature, remove_workers)
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def set_recovery(
        self,
        key_ids: Iterable[str],
        *,
        threshold: int,
        delay: str = "3d",
        idempotency_key: str,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Name the keys of which `threshold` can freeze this account, and replace its key after `delay`.

        The first naming holds at once. A later one, or none with a threshold of 0, waits out the old delay.
        """
        if isinstance(key_ids, str):
            raise TypeError("give a list of the recovery keys' ids, not one string")
        action = SetRecovery(tuple(sorted(map(_key, key_ids))), threshold, _span_ms("delay", delay))
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def freeze(self, *, idempotency_key: str, timeout: float | None = None) -> Steps[Receipt]:
        """As a recovery key, vote to stop the account's key and its workers, for twice the delay."""
        return (yield from self._vote(Freeze(), idempotency_key, timeout))

    @call
    def unfreeze(self, *, idempotency_key: str, timeout: float | None = None) -> Steps[Receipt]:
        """As a recovery key, vote to end a freeze early."""
        return (yield from self._vote(Unfreeze(), idempotency_key, timeout))

    @call
    def recover(
        self, new_key_id: str, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As a recovery key, vote for a key to replace the account's own and its workers, after the delay."""
        return (yield from self._vote(Recover(_key(new_key_id)), idempotency_key, timeout))

    @call
    def cancel_recovery(self, *, idempotency_key: str, timeout: float | None = None) -> Steps[Receipt]:
        """As a recovery key, vote to drop the new key, or the new recovery keys, that are waiting."""
        return (yield from self._vote(CancelRecovery(), idempotency_key, timeout))

    def _vote(self, action: object, idempotency_key: str, timeout: float | None) -> Steps[Receipt]:
        if self._signing_key is None:
            raise ValueError(
                "a recovery key votes for another account; name it with `agent=`, or as KEY@ACCOUNT"
            )
        check_idempotency_key(idempotency_key)
        # Idempotency keys are the account's, and a second voter must not be handed the first one's receipt.
        own = f"vote:{sha256(self.key.public + idempotency_key.encode()).hexdigest()[:32]}"
        return (yield from self._act(action, own, timeout))


def _key(key_id: str) -> bytes:
    if not isinstance(key_id, str):
        raise TypeError(f"name a key by its did:key, such as `key.id`, not {type(key_id).__name__}")
    return from_did(key_id)


def _span_ms(name: str, duration: str) -> int:
    if not isinstance(duration, str):
        raise TypeError(f'{name} is a string such as "30d", not {type(duration).__name__}')
    if not (span_ms := parse_duration(duration)):
        raise ValueError(f"{name} must be above zero")
    return span_ms


def _worker_actions(actions: Iterable[str]) -> tuple[str, ...]:
    if isinstance(actions, str):
        raise TypeError(f"actions is a list, such as [{actions[:40]!r}]")
    names, allowed = set(actions), worker_actions()
    for name in names.difference(allowed):
        cause = "is not for workers" if name in RIGHTS else "is not an action"
        raise ValueError(f"{str(name)[:64]!r} {cause}; a worker can be given {', '.join(allowed)}")
    if not names:
        raise ValueError("give the worker at least one action")
    return tuple(sorted(names))
