"""Compares a receipt, as a node showed it, with the entry that the validators certified."""

from base64 import b64encode
from dataclasses import replace
from typing import Any

from refundnet.packs.container import FalsePack
from refundnet.packs.evidence import Item
from refundnet.views.gate import detail_to_dict
from refundnet.views.receipts import OperationStatus, Receipt
from refundnet_protocol.amounts import MAX_DECIMALS
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.plain import to_plain

# Fields that a view has as the log has them.
_COPIED = (
    "id",
    "verdict",
    "cause",
    "retryable",
    "retry_at_ms",
    "kind",
    "sequence",
    "height",
    "clock_ms",
    "epoch",
    "signed_epoch",
    "seen",
    "dag",
    "author",
    "round",
    "vector",
    "granted_by",
)


def check_receipt(shown: Receipt, item: Item) -> Receipt:
    """Returns it without what no proof covers: the node's wording, and how a held refund stands now."""
    entry = item.entry
    if not isinstance(entry, log.Receipt):
        raise FalsePack("the proof is not of a receipt")
    encoded = log.encode_entry(entry)
    # Where the ledger knew no asset, the node chose where to put the decimal point.
    scales = range(MAX_DECIMALS + 1) if item.decimals is None else [item.decimals]
    decimals = next((each for each in scales if to_plain(item.action, each) == shown.action), scales[0])
    detail = detail_to_dict(item.detail, decimals)
    if "refund_dependency_graph_hash" in detail:
        detail["refund_epoch"] = entry.epoch
    proved: dict[str, Any] = {
        **{name: getattr(entry, name) for name in _COPIED},
        "status": OperationStatus.FINAL,
        "accepted": entry.reason.accepted,
        "flagged": detail.get("flagged", False),
        "signer": to_did(entry.signer),
        "signing_key": entry.signing_key and to_did(entry.signing_key),
        "idempotency_key": entry.key,
        "subject": entry.subject.hex() if entry.subject else None,
        "asset": entry.asset or shown.asset,
        "action": to_plain(item.action, decimals),
        "detail": detail,
        "digest": log.entry_digest(encoded).hex(),
        "encoded": b64encode(encoded).decode(),
    }
    # An entry of version 1 holds no time. What a node shows for it is that node's word, and is taken off.
    if entry.timestamp_ms is not None:
        proved["timestamp_ms"] = entry.timestamp_ms
    for name, value in proved.items():
        if getattr(shown, name) != value:
            raise FalsePack(f"the receipt's {name} is not what the validators certified: {value!s:.200}")
    return replace(
        shown,
        directive=entry.reason.directive,
        asset=entry.asset,
        outcome=None,
        waits_for=None,
        timestamp_ms=entry.timestamp_ms,
        proved=True,
    )
