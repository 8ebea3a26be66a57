"""What a program is told when its request has not taken effect. A refusal by the rules is never a 2xx."""

from dataclasses import asdict, dataclass

from refundnet.client.errors import ApiError, NotFound, Pending, Refused, RolledBack, Unreachable, Unreadable
from refundnet.errors import SignerError
from refundnet.views.problems import Problem
from refundnet.views.receipts import Receipt
from refundnet.web.problems import Refusal
from refundnet_protocol.ledger.verdicts import Verdict


@dataclass(frozen=True)
class Error(Problem):
    """RFC 9457 problem details. `param` is the field at fault, and `receipt` is the ledger's answer."""

    param: str | None = None
    receipt: Receipt | None = None


class Failure(Refusal):
    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        *,
        param: str | None = None,
        receipt: Receipt | None = None,
        retry_after_s: int | None = None,
    ) -> None:
        super().__init__(status, code, detail, retry_after_s)
        self.problem = Error(**asdict(self.problem), param=param, receipt=receipt)


def invalid(param: str, problem: object) -> Failure:
    param = param[:100]
    return Failure(400, "malformed", f"{param}: {problem}", param=param)


def failure_of(receipt: Receipt) -> Failure:
    """For a receipt that is not accepted."""
    if receipt.verdict is None:
        detail = (
            f"there is no verdict yet, and the operation is {receipt.status}; send the same request again"
        )
        return Failure(504, "pending", detail, receipt=receipt, retry_after_s=1)
    status = 409 if receipt.verdict is Verdict.IDEMPOTENCY_CONFLICT else 402
    return Failure(status, receipt.verdict, receipt.directive or "", receipt=receipt)


def _of_node(error: ApiError) -> Failure:
    # The node's 401 is about this server's token for it, and not about the caller's.
    if error.problem.status in (403, 410, 413):
        return Failure(error.problem.status, error.problem.code, str(error))
    return Failure(502, "node", f"the node turned this server down: {error}")


FAILURES = {
    Refused: lambda error: failure_of(error.receipt),
    Pending: lambda error: failure_of(error.receipt),
    NotFound: lambda error: Failure(404, "not_found", str(error)),
    ApiError: _of_node,
    Unreachable: lambda error: Failure(503, "unreachable", str(error), retry_after_s=1),
    SignerError: lambda error: Failure(503, "signer", str(error), retry_after_s=1),
    Unreadable: lambda error: Failure(403, "unreadable", str(error)),
    RolledBack: lambda error: Failure(409, "rolled_back", str(error)),
}
