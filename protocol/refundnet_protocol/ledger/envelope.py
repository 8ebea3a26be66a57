"""What the ledger is given: decoded operations, in the blocks that carried them."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Keyed(NamedTuple):
    """An action under its idempotency key."""

    key: str
    action: Any


class Operation(NamedTuple):
    id: bytes
    # The account that acts: the id of its first key.
    signer: bytes
    epoch: int
    # The height that the signer knew to have been executed.
    seen: int
    actions: tuple[Keyed, ...]
    raw: bytes
    # The first protocol version that has all its actions.
    version: int = 1
    # The key that signed, unless it is the account's first.
    signing_key: bytes | None = None


class Carrier(NamedTuple):
    """One block of a commit. Its vector includes the block itself."""

    author: int
    round: int
    vector: tuple[int, ...]
    operations: Sequence[Operation]
