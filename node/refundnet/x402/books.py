"""A seller's work on a payment: find whether it was paid, record it, refund it, and send the money back.

Each step is safe to repeat, and is struck off the journal only once the ledger has taken it.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.errors import Refused, require_accepted
from refundnet.client.rail import RailReport
from refundnet.client.routines import Routine
from refundnet.client.wallet import AsyncWallet, Wallet
from refundnet.errors import RefundnetError
from refundnet.text import printable
from refundnet.views.payments import PaymentResult
from refundnet.views.receipts import Receipt
from refundnet.views.trades import Trade, TradeRecord
from refundnet.x402.bridge import Assets, Bridge, same_address
from refundnet.x402.journal import Entry, Journal, Note
from refundnet.x402.settlements import Sale, sale_reference
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.verdicts import Verdict

if TYPE_CHECKING:
    from refundnet.rails.evm import EvmRail

# Half of what a payout may have, so that a person can still pay it once the rail is mended.
MAX_PAYOUT_ATTEMPTS = 8

_log = logging.getLogger("refundnet.x402")


class Books(Bridge):
    def __init__(
        self,
        client: Client | AsyncClient,
        assets: Assets,
        x402_method: object,
        *,
        rail: "EvmRail | None",
        on_sale: Callable[[Trade], object] | None,
        max_refunds: int,
        timeout: float,
    ) -> None:
        super().__init__(client, assets, x402_method, rail)
        self._on_sale, self._max_refunds, self._timeout = on_sale, max_refunds, timeout
        # Two workers on one payout would cancel each other's attempts, which wastes them.
        self._in_hand: set[str] = set()
        self._taking = threading.Lock()

    def _record(self, sale: Sale) -> Routine[Trade]:
        trade = yield from self._trade_for(sale)
        if self._on_sale:
            yield partial(self._on_sale, trade)
        return trade

    def _trade_for(self, sale: Sale) -> Routine[Trade]:
        amount, asset = yield from self._in_asset(sale.network, sale.token, sale.units)
        record = partial(self._client.record_sale, amount=amount, asset=asset, timeout=self._timeout)
        note = "\n".join(filter(None, (sale.nonce and f"x402 nonce {sale.nonce}", sale.terms)))
        try:
            trade: Trade = yield partial(
                record,
                reference=sale.reference,
                paying_address=sale.payer,
                max_refunds=self._max_refunds,
                note=note,
            )
        except Refused as refusal:
            if refusal.receipt.verdict is not Verdict.DUPLICATE_REFERENCE:
                raise
            # A reconciler has seen the money first, and its trade has terms of its own.
            first: TradeRecord = yield partial(self._client.trade, refusal.receipt.subject)
            address = first.terms.get("paying_address", "")
            if (first.amount, first.asset) != (amount, asset) or not same_address(address, sale.payer):
                raise
            terms = {name: first.terms[name] for name in ("paying_address", "max_refunds", "note")}
            trade = yield partial(record, reference=sale.reference, **terms)
        return trade

    def _work_on(self, journal: Journal, id_: str, *, is_fresh: bool = False) -> Routine[bool]:
        """Take a payment as far as it will go now. Returns False if the ledger or the chain gave no answer.

        `is_fresh` says that it has only just been settled, so that no reconciler can have recorded it.
        """
        with self._taking:
            if id_ in self._in_hand:
                return True
            self._in_hand.add(id_)
        try:
            if not (yield from self._advance(journal, id_, is_fresh)):
                journal.put_off(id_)
        except Exception as error:
            is_expected = isinstance(error, RefundnetError | ValueError)
            problem = printable(str(error) or type(error).__name__)
            _log.warning("payment %s waits: %s", id_, problem, exc_info=None if is_expected else error)
            journal.put_off(id_)
            return not isinstance(error, ConnectionError)
        finally:
            self._in_hand.discard(id_)
        return True

    def _advance(self, journal: Journal, id_: str, is_fresh: bool) -> Routine[bool]:
        """Returns whether the payment is done with."""
        entry = journal.entry(id_)
        if entry and entry.note and entry.sale is None:
            if not (yield from self._end_doubt(journal, entry.note)):
                return False
            entry = journal.entry(id_)
        if entry and entry.note and entry.is_held and not is_fresh:
            # Its request died between paying and being served.
            journal.end_hold(id_, is_owed=entry.note.refunds_failures)
            entry = journal.entry(id_)
        if entry is None or entry.sale is None:
            return True
        try:
            trade = entry.trade or (yield from self._record_entry(journal, entry, entry.sale, is_fresh))
            if entry.is_owed and not (yield from self._refund(entry, entry.sale, trade)):
                return False
        except Refused as refusal:
            if refusal.receipt.retryable:
                raise
            _log.error("%r is not %s: %s", entry.sale, "refunded" if entry.is_owed else "recorded", refusal)
        journal.finish(entry)
        return True

    def _end_doubt(self, journal: Journal, note: Note) -> Routine[bool]:
        found = yield from self._on_chain(note)
        if isinstance(found, Sale):
            # No request was let through on it, or the journal would have its sale.
            journal.settle(note.id, found, is_owed=note.refunds_failures)
        elif found is RailStatus.FAILED:
            journal.forget(note.id)
        return found is not RailStatus.PENDING

    def _on_chain(self, note: Note) -> Routine[Sale | RailStatus]:
        """The sale, as finalized blocks show it; or else `FAILED` if there will be none, or `PENDING`."""
        rail = self._rail_for(note.network, note.token)
        if rail is None:
            raise ValueError(f"it was noted with a rail for {note.token} on {note.network}; pass that `rail`")
        found: RailReport = yield from self._block_on(
            partial(
                rail.outcome, note.payer, note.nonce, signed_at=note.noted_at, valid_before=note.valid_before
            )
        )
        if found.status is not RailStatus.PAID:
            return RailStatus.FAILED if found.status is RailStatus.FAILED else RailStatus.PENDING
        # A buyer can sign a second authorization with the same nonce, for less or to somebody else.
        units: int = yield from self._block_on(
            partial(rail.units_paid, note.payer, note.nonce, to=note.pay_to, transaction=found.rail_reference)
        )
        return sale_of(note, found.rail_reference, units) if units else RailStatus.FAILED

    def _record_entry(self, journal: Journal, entry: Entry, sale: Sale, is_fresh: bool) -> Routine[str]:
        if entry.note and entry.note.is_followed and not is_fresh:
            # A facilitator may name a transaction that was replaced. A reconciler goes by the chain's.
            found = yield from self._on_chain(entry.note)
            sale = replace(sale, reference=found.reference) if isinstance(found, Sale) else sale
        trade = yield from self._trade_for(sale)
        try:
            if self._on_sale:
                yield partial(self._on_sale, trade)
        except Exception:
            _log.exception("`on_sale` failed for trade %s", trade.id)
        journal.recorded(entry.id, trade.id)
        return trade.id

    def _refund(self, entry: Entry, sale: Sale, trade: str) -> Routine[bool]:
        """Returns whether it is done with."""
        rail = self._rail_for(sale.network, sale.token)
        if rail or (entry.note and entry.note.is_followed):
            # Money that a facilitator made up, or that a reorganisation may yet take away, is not sent back.
            status = yield from self._confirm(rail, entry.note, sale)
            if status is RailStatus.FAILED:
                _log.error("%r is not refunded: the chain does not show that it was paid", sale)
            if status is not RailStatus.PAID:
                return status is RailStatus.FAILED
        amount, _ = yield from self._in_asset(sale.network, sale.token, sale.units)
        receipt = yield from self._approve(trade, amount, f"x402-failed:{entry.id}")
        if rail is None:
            return True
        wallet = AsyncWallet if self._is_async else Wallet
        pay = wallet(self._client, rail=rail, max_attempts=MAX_PAYOUT_ATTEMPTS).pay
        result: PaymentResult = yield partial(pay, receipt, timeout=self._timeout)
        if not result.paid and (result.error or result.decision != Decision.RECONCILE):
            _log.warning("the refund of %r is not paid yet: %s", sale, result.error or result.directive)
        return result.paid or result.decision == Decision.STOP

    def _confirm(self, rail: "EvmRail | None", note: Note | None, sale: Sale) -> Routine[RailStatus]:
        """`PAID` once finalized blocks show the whole sale, and `FAILED` if they never will."""
        if note is None:
            return RailStatus.FAILED
        if note.is_followed or rail is None:
            found = yield from self._on_chain(note)
            if isinstance(found, Sale):
                return RailStatus.PAID if found.units >= sale.units else RailStatus.FAILED
            return found
        # The buyer chooses the payload's shape, so one by Permit2 must not be believed more readily.
        report: RailReport = yield from self._block_on(
            partial(
                rail.transfer_outcome,
                sale.transaction,
                sender=sale.payer,
                to=note.pay_to,
                units=sale.units,
                sent_at=note.noted_at,
                valid_before=note.valid_before,
            )
        )
        return report.status

    def _approve(self, trade: str, amount: str, key: str) -> Routine[Receipt]:
        """A refund that passes a bound must wait. If it were held, a buyer could halt the seller at will."""
        refund = partial(self._client.refund, trade, amount, idempotency_key=key, timeout=self._timeout)
        if (yield self._client.status).protocol_version > 1:
            return require_accepted((yield partial(refund, hold=False)))
        # Version 1 holds every such refund, so the best that can be done there is to ask first.
        trial: Receipt = yield partial(self._client.dry_run, trade, amount, idempotency_key=key)
        if not trial.accepted:
            would_hold = trial.verdict is Verdict.HELD_FOR_ARBITRATION
            raise Refused(replace(trial, retryable=trial.retryable or would_hold))
        return require_accepted((yield refund))


def sale_of(note: Note, transaction: str, units: int) -> Sale:
    """The sale that a noted payment came to."""
    return Sale(
        network=note.network,
        token=note.token,
        units=units,
        payer=note.payer,
        reference=sale_reference(note.network, transaction, note.payer),
        nonce=note.nonce,
        terms=note.terms,
        transaction=transaction.strip(),
    )
