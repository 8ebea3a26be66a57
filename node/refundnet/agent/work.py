"""What the work on every kind of task shares.

An agent keeps nothing of its own. Each action's idempotency key follows from what the action answers, and
only from facts that were proved. So the ledger is the memory that a restarted agent, or a second one, shares.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from refundnet.agent.answers import Decline
from refundnet.client.clients import Client
from refundnet.client.errors import NotFound, Pending, Refused
from refundnet.errors import RefundnetError
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.verdicts import Verdict

S = TypeVar("S")


class Later(Exception):
    """The task cannot be finished yet, and nothing is wrong."""


class Blocked(Later):
    """The rules refuse it for now, as this receipt or dry run says."""

    def __init__(self, receipt: Receipt) -> None:
        super().__init__(f"{receipt.verdict}: {receipt.directive}")
        self.receipt = receipt


class NotOurs(RefundnetError):
    """A node listed a task that its subject does not bear out."""


def ask(handler: Callable[[S], Any], subject: S, *allowed: type) -> Any:
    """The handler's answer, which is of an allowed type. False comes as a `Decline`."""
    answer = handler(subject)
    if answer is None:
        raise Later("its handler has no answer yet")
    if answer is False and Decline in allowed:
        return Decline()
    # An accident, such as returning a receipt or a number, must not count as a yes.
    if answer is False or not isinstance(answer, allowed):
        spelt = {bool: "True", str: "a string", Decline: "False, a Decline"}
        choices = ", ".join(spelt.get(kind, f"a {kind.__name__}") for kind in allowed)
        raise TypeError(f"this handler answers with {choices} or None, not {answer!r:.80}")
    return answer


def final(receipt: Receipt) -> Receipt:
    """The receipt, if it has used its key up. It may be a refusal."""
    if receipt.verdict is None:
        raise Pending(receipt)
    if receipt.retryable:
        raise Blocked(receipt)
    return receipt


def done(receipt: Receipt) -> Receipt | None:
    """The receipt if it was accepted, or None if another process has answered otherwise. Raises `Refused`."""
    if final(receipt).verdict is Verdict.IDEMPOTENCY_CONFLICT:
        return None
    if not receipt.accepted:
        raise Refused(receipt)
    return receipt


def used(client: Client, key: str) -> Receipt | None:
    """The receipt under this key, which later reads will reflect. A node that hides it gains nothing."""
    try:
        receipt = client.receipt_by_key(key)
    except NotFound:
        return None
    client._saw(receipt.height)
    return receipt
