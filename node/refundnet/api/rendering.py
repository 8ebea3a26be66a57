"""From the log's entries to their views. Actions and details are spelt out by their own annotations."""

from binascii import b2a_base64
from typing import Any

from refundnet.views.gate import detail_to_dict
from refundnet.views.receipts import Event, HeldOutcome, Notice, OperationStatus, Receipt
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.indexes.dates import timestamp_of
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.records import find_trade
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.plain import to_plain


def decimals_of(state: State, asset: str | None) -> int:
    """For an unknown asset, those that all assets share. Failing that 0, which shows the smallest unit."""
    if asset is not None and (found := state.policy.asset(asset)):
        return found.decimals
    shared = {each.decimals for each in state.policy.assets}
    return shared.pop() if len(shared) == 1 else 0


def amount_of(state: State, units: int, asset: str) -> str:
    return format_amount(units, decimals_of(state, asset))


def did_or_none(agent: bytes | None) -> str | None:
    return None if agent is None else to_did(agent)


def base64_of(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()


def entry_id(state: State, sequence: int) -> str:
    """What `explain` takes for a log entry: a receipt's id, or a notice's subject."""
    entry = _need_entry(state, sequence)
    return entry.id if isinstance(entry, log.Receipt) else entry.subject.hex()


def entry_time_ms(state: State, sequence: int) -> int | None:
    return timestamp_of(state.store, _need_entry(state, sequence))


def _need_entry(state: State, sequence: int) -> log.Entry:
    entry = log.entry_at(state, sequence)
    if entry is None:
        raise LookupError(f"the log has no entry {sequence}")
    return entry


def receipt_view(state: State, receipt: log.Receipt) -> Receipt:
    action, reason, record = action_of(receipt), receipt.reason, receipt.detail
    encoded = log.encode_entry(receipt)
    asset = receipt.asset or _asset_named_by(state, action)
    decimals = decimals_of(state, asset)
    detail = detail_to_dict(record, decimals)
    if "refund_dependency_graph_hash" in detail:
        detail["refund_epoch"] = receipt.epoch
    return Receipt(
        id=receipt.id,
        status=OperationStatus.FINAL,
        verdict=receipt.verdict,
        cause=receipt.cause,
        directive=reason.directive,
        accepted=reason.accepted,
        retryable=receipt.retryable,
        retry_at_ms=receipt.retry_at_ms,
        flagged=detail.get("flagged", False),
        kind=receipt.kind,
        signer=to_did(receipt.signer),
        signing_key=did_or_none(receipt.signing_key),
        granted_by=receipt.granted_by,
        idempotency_key=receipt.key,
        subject=receipt.subject.hex() if receipt.subject else None,
        asset=asset,
        action=to_plain(action, decimals),
        detail=detail,
        outcome=_held_outcome(state, record.case)
        if receipt.verdict is Verdict.HELD_FOR_ARBITRATION
        else None,
        sequence=receipt.sequence,
        height=receipt.height,
        clock_ms=receipt.clock_ms,
        epoch=receipt.epoch,
        signed_epoch=receipt.signed_epoch,
        seen=receipt.seen,
        dag=receipt.dag,
        author=receipt.author,
        round=receipt.round,
        vector=receipt.vector,
        timestamp_ms=timestamp_of(state.store, receipt),
        digest=log.entry_digest(encoded).hex(),
        encoded=base64_of(encoded),
    )


def notice_view(state: State, notice: log.Notice) -> Notice:
    record, encoded = notice.detail, log.encode_entry(notice)
    return Notice(
        sequence=notice.sequence,
        height=notice.height,
        clock_ms=notice.clock_ms,
        epoch=notice.epoch,
        timestamp_ms=timestamp_of(state.store, notice),
        kind=notice.kind,
        meaning=notice.meaning,
        subject=notice.subject.hex(),
        asset=notice.asset,
        audience=tuple(map(to_did, notice.audience)),
        detail=detail_to_dict(record, decimals_of(state, notice.asset)),
        digest=log.entry_digest(encoded).hex(),
        encoded=base64_of(encoded),
    )


def event_view(state: State, entry: log.Entry) -> Event:
    subject = entry.subject.hex() if entry.subject else None
    if isinstance(entry, log.Receipt):
        return Event(entry.sequence, entry.kind, subject, receipt=receipt_view(state, entry))
    return Event(entry.sequence, entry.kind, subject, notice=notice_view(state, entry))


def _asset_named_by(state: State, action: Any) -> str | None:
    """A receipt that no rule made, such as a conflict of keys, has no asset of its own."""
    trade = getattr(action, "trade", None)
    if isinstance(trade, bytes) and (record := find_trade(state, trade)):
        return record.asset
    action = getattr(action, "offered", action)
    return getattr(action.signed.trade if hasattr(action, "signed") else action, "asset", None)


def _held_outcome(state: State, case_id: bytes) -> HeldOutcome | None:
    case = state.get(CASES, case_id)
    if case is None:
        # A dry run's case was never opened.
        return None
    ending = None if case.ended_by_notice is None else log.entry_at(state, case.ended_by_notice)
    if ending is None:
        stands, summary = "held", "It is still held: its case is open."
    elif ending.detail.released:
        stands, summary = "released", "The panel released it, so it is approved."
    else:
        stands, summary = "dropped", f"It was dropped when its case was {case.state.lower()}."
    return HeldOutcome(stands, case_id.hex(), case.state, summary)
