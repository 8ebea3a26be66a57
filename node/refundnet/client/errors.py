"""What the clients raise, beyond `ValueError` and `TypeError` for bad arguments."""

from refundnet.errors import RefundnetError
from refundnet.views.problems import Problem
from refundnet.views.receipts import Receipt


class Unreachable(RefundnetError, ConnectionError):
    """No node gave an answer. A call that raises this has sent no operation."""


class FalseAnswer(Unreachable):
    """A node's answer was false, and no other node gave one. `nodes` has the cause for each that lied."""

    def __init__(self, message: str, nodes: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.nodes = nodes or {}


class RolledBack(RefundnetError):
    """The network no longer has history that was seen, as after every node was restored from a backup.

    From `events`, `resume_after` is the last sequence that is known to have survived, or -1.
    """

    def __init__(self, cause: str, resume_after: int | None = None) -> None:
        super().__init__(cause, resume_after)
        self.cause, self.resume_after = cause, resume_after

    def __str__(self) -> str:
        remedy = (
            "record later trades and send later actions again, with the same idempotency keys"
            if self.resume_after is None
            else f"later events may be void, so read again after {self.resume_after}"
        )
        return f"history was rolled back, or a node lied: {self.cause}; {remedy}"


class ApiError(RefundnetError):
    """A node turned the request down."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return self.problem.detail or f"HTTP status {self.problem.status}"


class NotFound(ApiError, LookupError):
    """The node knows no such id."""


class Unreadable(RefundnetError):
    """None of the given keys opens a sealed file to the file whose hash is on the ledger."""

    exit_status = 1


class _Unsuccessful(RefundnetError):
    def __init__(self, receipt: Receipt) -> None:
        super().__init__(receipt)
        self.receipt = receipt


class Refused(_Unsuccessful):
    """The rules refused an action whose call has no other way to say so."""

    exit_status = 1

    def __str__(self) -> str:
        return f"{self.receipt.verdict}: {self.receipt.directive}"


class Pending(_Unsuccessful):
    """The time ran out before there was a verdict. The same call can safely be made again."""

    exit_status = 3

    def __str__(self) -> str:
        waits_for = f" (waiting for: {self.receipt.waits_for})" if self.receipt.waits_for else ""
        return f"{self.receipt.id} is {self.receipt.status}{waits_for}; it is safe to try again"


def require_accepted(receipt: Receipt) -> Receipt:
    if receipt.verdict is None:
        raise Pending(receipt)
    if not receipt.accepted:
        raise Refused(receipt)
    return receipt
