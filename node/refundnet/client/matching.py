"""Checks that need no proof: an answer must be about what was asked, or signed. Every client makes them.

Each raises `Malformed`, which drops the node. They tolerate fields that this release does not know, so that
an older client can talk to a newer node.
"""

from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from refundnet.client.steps import Lied
from refundnet.text import printable
from refundnet.views.facts import judge_detail
from refundnet.views.receipts import OperationResult, OperationStatus, Receipt
from refundnet_protocol.amounts import MAX_DECIMALS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_kind
from refundnet_protocol.ledger.payments.attempts import rail_key_of
from refundnet_protocol.ledger.payments.facts import MAX_ATTEMPTS
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Operation
from refundnet_protocol.plain import to_plain
from refundnet_protocol.schema import codec


@contextmanager
def refuting() -> Iterator[None]:
    """Turns a failed check of an answer into the `Lied` that drops its node."""
    try:
        yield
    except ValueError as error:
        raise Lied(f"its answer is false: {printable(error)}") from None


def require(view: object, **fields: object) -> None:
    """Raises `Malformed`, naming the first of the view's fields that does not have the given value."""
    for name, value in fields.items():
        if (shown := getattr(view, name)) != value:
            what = f"{type(view).__name__}.{name}"
            raise Malformed(f"it gave {what} as {_brief(shown)}, and that is {_brief(value)}")


def having(**fields: object) -> Callable[[Any], None]:
    """An `expect` for `_get`: the answer must have these values."""
    return lambda view: require(view, **fields)


def match_result(result: OperationResult, operation: Operation, decimals: Mapping[str, int]) -> None:
    """A final result has one receipt for each action. Any other result has none."""
    require(result, id=operation.id.hex())
    wanted = len(operation.actions) if result.status is OperationStatus.FINAL else 0
    if len(result.receipts) != wanted:
        raise Malformed(f"it gave {len(result.receipts)} receipts where {wanted} were due")
    for position, receipt in enumerate(result.receipts):
        match_receipt(receipt, operation, position, decimals)
        if not 0 < (receipt.height or 0) <= (result.height or 0):
            raise Malformed(f"it gave a receipt of height {receipt.height} at height {result.height}")
    if result.verdicts != tuple(receipt.verdict for receipt in result.receipts):
        raise Malformed("it gave verdicts that are not those of its receipts")


def match_receipt(receipt: Receipt, operation: Operation, position: int, decimals: Mapping[str, int]) -> None:
    """The receipt may be an earlier operation's, since a repeated action gets its first receipt again."""
    key, action = operation.actions[position]
    kind = action_kind(action)
    require(
        receipt,
        status=OperationStatus.FINAL,
        signer=to_did(operation.signer),
        idempotency_key=key,
        kind=kind.name,
    )
    if receipt.verdict is None:
        raise Malformed("it gave a final receipt with no verdict")
    if receipt.id == log.receipt_id(operation.id, position):
        # An earlier operation may have been signed by another of the account's keys.
        require(receipt, signing_key=operation.signing_key and to_did(operation.signing_key))
    if receipt.retryable:
        # Such a refusal leaves its key free, so it is never given again.
        require(receipt, id=log.receipt_id(operation.id, position))
    if receipt.proved:
        entry = log.load_entry(b64decode(receipt.encoded or ""))
        is_ours = isinstance(entry, log.Receipt) and entry.encoded_action == codec(kind.action).encode(action)
    else:
        known = decimals.get(receipt.asset or "")
        scales = [*decimals.values(), *range(MAX_DECIMALS + 1)] if known is None else [known]
        is_ours = any(_holds(receipt.action, to_plain(action, scale)) for scale in scales)
    if not is_ours:
        raise Malformed(f"it gave the receipt of another action than the {kind.name} that was signed")
    if "facts" in receipt.detail:
        judge_detail(receipt.detail)
    if receipt.verdict is Verdict.ATTEMPT_OPENED:
        _match_attempt(receipt, action)


def _match_attempt(receipt: Receipt, action: Any) -> None:
    number = receipt.detail.get("attempt")
    if not (
        receipt.kind == "open_attempt"
        and "facts" in receipt.detail
        and type(number) is int
        and 1 <= number <= MAX_ATTEMPTS
        and receipt.detail.get("rail_key") == rail_key_of(action.payment, number, action.token).hex()
    ):
        raise Malformed("it gave an attempt whose key does not follow from what was signed")


def _holds(shown: Any, signed: Any) -> bool:
    # This recurses over what we signed, never over the depth of the node's data.
    if isinstance(signed, dict):
        # An older node leaves out the fields that came later, which then have empty values.
        return isinstance(shown, dict) and all(
            _holds(shown[name], value) if name in shown else not value for name, value in signed.items()
        )
    if isinstance(signed, list):
        return isinstance(shown, list) and len(shown) == len(signed) and all(map(_holds, shown, signed))
    return bool(shown == signed)


def _brief(value: object) -> str:
    return f"{str(value) if isinstance(value, str) else value!a:.120}"
