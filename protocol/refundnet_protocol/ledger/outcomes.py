"""What an action's rule is given, and what it answers.

A receipt stores a verdict and a cause, not the directive's words, so that rewording a directive does
not change any hash.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.signatures import SignatureRule

if TYPE_CHECKING:
    from refundnet_protocol.ledger.state import State

REASONS: dict[tuple[Verdict, str], "Reason"] = {}


@dataclass(frozen=True, eq=False)
class Reason:
    """One way that an action can end. Declare each once, at the top level of a module."""

    verdict: Verdict
    cause: str
    # One plain sentence: what happened, and what to do next.
    directive: str
    # Whether the action did what it asked. A held refund has not, yet.
    accepted: bool = False
    # Whether the same action may pass later. Only then is its idempotency key left free.
    retryable: bool = False
    # The NamedTuple in which receipts with this reason say more.
    detail: type[Any] | None = None

    def __post_init__(self) -> None:
        if REASONS.setdefault((self.verdict, self.cause), self) is not self:
            raise ValueError(f"{self.verdict} {self.cause} is declared twice")


# No action's rule gives this. It is declared here so that a client, which imports no ledger, can read it too.
IDEMPOTENCY_CONFLICT = Reason(
    Verdict.IDEMPOTENCY_CONFLICT,
    "key_used",
    "This idempotency key was already used for a different action; read that receipt before using a new key.",
)


class Call(NamedTuple):
    # The account that acts. Its key's right has been checked.
    signer: bytes
    # The place that this action's receipt will have in the log.
    sequence: int
    seen: int
    signed_epoch: int
    # The action's idempotency key.
    key: str = ""
    # The key that signed, unless it is the account's first.
    signing_key: bytes | None = None

    def could_know(self, height: int, epoch: int) -> bool:
        """Whether the signer could have known, when it signed, of what happened at that point."""
        return height <= self.seen or epoch < self.signed_epoch


class Outcome(NamedTuple):
    reason: Reason
    detail: Any = None
    # The trade, case, thread or payment that the action was about.
    subject: bytes | None = None
    # The asset of the amounts in the action and the detail.
    asset: str | None = None
    # Who hears of it on the event stream, besides the signer.
    audience: tuple[bytes, ...] = ()
    retry_at_ms: int | None = None


class ActionKind(NamedTuple):
    name: str
    action: type[Any]
    # A rule checks first and writes last: a refusal must move nothing.
    run: Callable[["State", Call, Any], Outcome]
    # Given the action and the network, raises `Malformed` for what no ledger state could make valid.
    check: Callable[[Any, bytes], None] | None = None
    # Raises `Malformed` unless the signatures inside the action are valid by this rule.
    verify: Callable[[Any, SignatureRule], None] | None = None
    # The protocol version that added it.
    since: int = 1
