"""Draws up one page of a statement from the books, which `indexes/books/` keeps."""

import re
from collections.abc import Iterator
from dataclasses import fields
from itertools import groupby
from typing import Any, NamedTuple

from refundnet.api.answers import MAX_PAGE_BYTES, json_of
from refundnet.api.parameters import PageRequest
from refundnet.api.periods import cuts_of, need_index
from refundnet.api.rendering import amount_of, did_or_none
from refundnet.periods import Bounds
from refundnet.views.books import AssetFigures, Figures, Statement, StatementRow
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.indexes.books import journal
from refundnet_protocol.indexes.books.index import BOOKS
from refundnet_protocol.indexes.books.movements import Figure, Movement, MovementKind
from refundnet_protocol.indexes.calendar import Cut
from refundnet_protocol.indexes.dates import timestamp_of
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.cases.reasons import CASE_ENDED
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State

_CURSOR = re.compile(r"([0-9]{1,16})-([0-9]{1,16})-([0-9]{1,4})-((?:[0-9a-f]{2}){1,64})")
_AWARDS = (MovementKind.AWARD_SENT, MovementKind.AWARD_RECEIVED)


class _Place(NamedTuple):
    """Where a row stands in a statement. One entry can make several rows."""

    asset: bytes = b""
    sequence: int = 0
    number: int = 0


def draw_up(state: State, genesis: Genesis, agent: bytes, bounds: Bounds, paging: PageRequest) -> Statement:
    length, first = _read_cursor(paging.cursor) if paging.cursor else (state.log_length, _Place())
    cuts = cuts_of(state, bounds, length)
    need_index(state, BOOKS, max((cut.within.stop for cut in cuts if cut.before or cut.within), default=0))
    founded = {each.asset: each.amount for each in genesis.balances if each.agent == agent}
    assets, active, is_exact = [], [], True
    for asset in sorted(each.name for each in state.policy.assets):
        book = journal.book_of(agent, asset)
        if asset not in founded and not _has_movements(state, book, [range(length)]):
            continue
        opening = _sum(state, book, [cut.before for cut in cuts])
        opening[Figure.BALANCE] += founded.get(asset, 0)
        change = _sum(state, book, [cut.within for cut in cuts])
        closing = {figure: opening[figure] + change[figure] for figure in Figure}
        is_exact = is_exact and not _has_movements(state, book, [cut.in_doubt for cut in cuts])
        if any(opening.values()) or _has_movements(state, book, [cut.within for cut in cuts]):
            assets.append(AssetFigures(asset, _shown(state, asset, opening), _shown(state, asset, closing)))
            active.append(asset)

    rows: list[StatementRow] = []
    size_bytes, following = 0, None
    for place, movement in _movements(state, agent, active, cuts, first):
        if len(rows) == paging.limit or size_bytes >= MAX_PAGE_BYTES:
            following = f"{length}-{place.sequence}-{place.number}-{place.asset.hex()}"
            break
        rows.append(_row(state, agent, place.asset.decode(), movement))
        size_bytes += len(json_of(rows[-1]))
    is_over = bounds.end_ms is not None and bounds.end_ms <= state.timestamp_ms
    return Statement(
        agent=to_did(agent),
        start_ms=bounds.start_ms,
        end_ms=bounds.end_ms,
        log_length=length,
        final=is_over and (length == state.log_length or (bool(cuts) and cuts[-1].within.stop < length)),
        exact=is_exact,
        assets=tuple(assets),
        rows=tuple(rows),
        next=following,
    )


def _read_cursor(cursor: str) -> tuple[int, _Place]:
    match = _CURSOR.fullmatch(cursor)
    if not match:
        raise Malformed("after: pass the `next` of the page before, as it came")
    return int(match[1]), _Place(bytes.fromhex(match[4]), int(match[2]), int(match[3]))


def _has_movements(state: State, book: bytes, parts: list[range]) -> bool:
    return any(next(journal.movements_in(state.store, book, part), None) for part in parts)


def _sum(state: State, book: bytes, parts: list[range]) -> dict[Figure, int]:
    total = dict.fromkeys(Figure, 0)
    for part in filter(None, parts):
        before = journal.figures_before(state.store, book, part.start)
        after = journal.figures_before(state.store, book, part.stop)
        total = {figure: total[figure] + after[figure] - before[figure] for figure in Figure}
    return total


def _shown(state: State, asset: str, figures: dict[Figure, int]) -> Figures:
    return Figures(
        **{each.name: _signed(state, asset, figures[Figure(each.name)]) for each in fields(Figures)}
    )


def _signed(state: State, asset: str, units: int) -> str:
    return ("-" if units < 0 else "") + amount_of(state, abs(units), asset)


def _movements(
    state: State, agent: bytes, assets: list[str], cuts: list[Cut], first: _Place
) -> Iterator[tuple[_Place, Movement]]:
    for asset in assets:
        if (name := asset.encode()) < first.asset:
            continue
        book, start = journal.book_of(agent, asset), first.sequence if name == first.asset else 0
        for cut in cuts:
            found = journal.movements_in(
                state.store, book, range(max(cut.within.start, start), cut.within.stop)
            )
            for sequence, movements in groupby(found, lambda each: each.sequence):
                for number, movement in enumerate(movements):
                    if (place := _Place(name, sequence, number)) >= first:
                        yield place, movement


def _row(state: State, agent: bytes, asset: str, movement: Movement) -> StatementRow:
    entry = _entry(state, movement.sequence)
    changes = ((movement.lowers, -movement.amount), (movement.raises, movement.amount))
    return StatementRow(
        sequence=entry.sequence,
        timestamp_ms=timestamp_of(state.store, entry),
        kind=movement.kind,
        asset=asset,
        amount=amount_of(state, movement.amount, asset),
        changes={figure.value: _signed(state, asset, units) for figure, units in changes if figure},
        **_particulars(state, agent, entry, movement.kind),
    )


def _particulars(state: State, agent: bytes, entry: log.Entry, kind: MovementKind) -> dict[str, Any]:
    """The fields of a row that say what it was about."""
    found: dict[str, Any] = {"counterpart": None, "reference": None}
    subject, trade = entry.subject or b"", entry.subject
    if entry.kind == CASE_ENDED.name:
        case = state.need(CASES, subject)
        found["case"], trade = case.id.hex(), case.trade
        if kind not in _AWARDS:
            entry = _entry(state, case.opened_by_receipt)
    found["receipt"] = entry.id if isinstance(entry, log.Receipt) else subject.hex()
    if isinstance(entry, log.Receipt):
        found |= _from_receipt(entry, agent)
    record = state.get(TRADES, trade) if trade else None
    if record is None and subject and (payment := state.get(PAYMENTS, subject)):
        other = payment.creditor if agent == payment.owner else payment.owner
        found |= {"payout": subject.hex(), "counterpart": did_or_none(other), "reference": payment.reference}
        found["trade"] = payment.trade.hex() if payment.trade else None
    elif record:
        found |= {"trade": record.id.hex(), "reference": record.reference}
        found["counterpart"] = did_or_none(record.other_party(agent))
    return found


def _from_receipt(receipt: log.Receipt, agent: bytes) -> dict[str, Any]:
    if receipt.kind == "refund":
        refund = action_of(receipt)
        held = {"case": receipt.detail.case.hex()} if receipt.detail.case else {}
        return {"reason": refund.reason, "metadata": dict(refund.metadata), **held}
    if receipt.kind == "claim" and receipt.detail.payout:
        return {"payout": receipt.detail.payout.hex()}
    if receipt.kind == "prove_address":
        return {"reference": action_of(receipt).address}
    if receipt.kind in ("give", "issue", "issue_deposit"):
        other = next(iter(receipt.audience), None) if agent == receipt.signer else receipt.signer
        # A gift or a plain issue has no other name than its signer's key for it.
        reference = action_of(receipt).reference if receipt.kind == "issue_deposit" else receipt.key
        return {"counterpart": did_or_none(other), "reference": reference}
    return {}


def _entry(state: State, sequence: int) -> log.Entry:
    return log.load_entry(state.need(log.LOG, ordered(sequence)))
