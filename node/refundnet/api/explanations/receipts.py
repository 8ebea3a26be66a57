"""Why a verdict is what it is, and what a pending operation waits for."""

from refundnet.api.operations import result_of
from refundnet.api.rendering import receipt_view
from refundnet.packs.grants import grants_cited
from refundnet.server.service import Service
from refundnet.text import count_of
from refundnet.times import format_time
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet.views.receipts import OperationStatus, Receipt
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.accounts.reasons import KEY_RECOVERED
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT

_UNJUDGED = {
    OperationStatus.PENDING: "It has no verdict yet, and waits for: {}.",
    OperationStatus.UNKNOWN: "This node has no trace of it. It may be on its way; sending it again is safe.",
}


def explain_receipt(state: State, view: Receipt) -> Explanation:
    receipt = None if view.sequence is None else log.entry_at(state, view.sequence)
    if not isinstance(receipt, log.Receipt):
        summary = _UNJUDGED[view.status].format(view.waits_for)
        return Explanation(view.id, "receipt", summary, data=to_json(view), settled=False)
    related = [_cause(state, receipt, sequence) for sequence in view.detail.get("caused_by", ())]
    if view.subject and view.subject != view.case:
        related.append(Related("subject", view.subject))
    for grant in (log.entry_at(state, sequence) for sequence in grants_cited(receipt)):
        related.append(mention(state, "key's rights", grant))
    if view.case:
        related.append(Related("case", view.case))
    flag = f"{MALICIOUS_LOOP_ATTEMPT}: the signer could have known that this sends value round"
    fields = {**view.action, **view.detail}
    for told_otherwise in ("signed", "flagged", "caused_by", "path", "path_edge_count", "case", "key_grants"):
        fields.pop(told_otherwise, None)
    if "original_transaction_id" in fields:
        fields.pop("metadata", None)
        fields.pop("trade", None)
    shown = facts(
        ("action", view.kind),
        ("cause", view.cause),
        ("flag", flag if view.flagged else None),
        ("loop", _loop(view)),
        ("signer", view.signer),
        ("signing key", view.signing_key),
        ("idempotency key", view.idempotency_key),
        ("may be retried", None if view.accepted else view.retryable),
        ("try again", view.retry_in and f"{view.retry_in} after the verdict"),
        ("asset", view.asset),
        *((name.replace("_", " "), value) for name, value in fields.items()),
        *(("metadata", f"{name}={value}") for name, value in view.metadata.items()),
        ("time", view.timestamp_ms and format_time(view.timestamp_ms)),
        ("judged", f"at height {view.height}, by a signer who had seen height {view.seen}"),
        ("block", f"validator {view.author}, round {view.round}, vector {list(view.vector)}"),
        ("digest", view.digest),
    )
    summary = f"{view.verdict}: {view.directive}" + (f" {view.outcome.summary}" if view.outcome else "")
    settled = not (view.outcome and view.outcome.state == "held")
    return Explanation(view.id, "receipt", summary, shown, tuple(related), to_json(view), settled)


def _loop(view: Receipt) -> str | None:
    path = view.detail.get("path")
    if not path or "path_edge_count" not in view.detail:
        return None
    left_out = view.detail["path_edge_count"] + 1 - len(path)
    return " -> ".join([path[-1], *path[:-1], *([f"({left_out} more)"] if left_out else []), path[-1]])


def _cause(state: State, refusal: log.Receipt, sequence: int) -> Related:
    entry = carrier = log.entry_at(state, sequence)
    # A released refund's entry is a notice. It follows the receipt of the vote that caused it.
    while isinstance(carrier, log.Notice):
        carrier = log.entry_at(state, carrier.sequence - 1)
    assert carrier is not None
    relation = "before" if carrier.is_before(refusal) else "concurrent"
    return mention(state, "cause", entry, relation)


def mention(state: State, role: str, entry: log.Entry | None, relation: str | None = None) -> Related:
    assert entry is not None
    if isinstance(entry, log.Notice):
        cause = "a recovery" if entry.kind == KEY_RECOVERED.name else "a panel's ruling"
        return Related(role, entry.subject.hex(), f"{cause} at height {entry.height}", relation)
    view = receipt_view(state, entry)
    what = view.kind
    if "sender" in view.detail and "amount" in view.detail:
        receiver = view.detail.get("receiver") or "the payer"
        what = f"{view.detail['sender']} -> {receiver} {view.detail['amount']} {view.asset or ''}".rstrip()
    return Related(role, view.id, f"{what}, {view.verdict} at height {view.height}", relation)


def explain_operation(service: Service, id: bytes) -> Explanation | None:
    result = result_of(service, id, None, brief=False)
    if result.status is OperationStatus.UNKNOWN:
        return None
    receipts = service.ledger.receipts(id)
    if receipts is None:
        summary = _UNJUDGED[result.status].format(result.waits_for)
        return Explanation(id.hex(), "operation", summary, data=to_json(result), settled=False)
    summary = f"It is final, with {count_of(len(receipts), 'receipt')}."
    related = tuple(mention(service.ledger.state, "receipt", each) for each in receipts)
    shown = facts(("signer", result.receipts[0].signer), ("signing key", result.receipts[0].signing_key))
    return Explanation(id.hex(), "operation", summary, shown, related, to_json(result))
