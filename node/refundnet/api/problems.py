"""A node's own errors. `web/problems.py` sends them."""

from refundnet.server.runtime import Unavailable
from refundnet.server.storage import StorageError
from refundnet.web.problems import Refusal

__all__ = ["FAILURES", "Refusal", "behind", "not_found", "pruned"]

FAILURES = {
    Unavailable: lambda error: Refusal(503, "unavailable", str(error), 1),
    # A storage error's text names this machine's paths.
    StorageError: lambda error: Refusal(503, "unavailable", "this node's storage failed; use another", 1),
}


def not_found(what: str, name: object) -> Refusal:
    detail = f"this node knows no {what} {name}; check the id, or wait if it is very new"
    return Refusal(404, "not_found", detail)


def behind(height: int, needed: int) -> Refusal:
    return Refusal(
        503, "behind", f"this node is at height {height}, not yet {needed}; wait, or use another", 1
    )


def pruned(what: str) -> Refusal:
    return Refusal(410, "pruned", f"this node no longer keeps {what}; ask an archive node")
