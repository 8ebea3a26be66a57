"""A seller's x402 payments become one-sided trades, and those for which it delivered nothing are refunded."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from x402 import x402ResourceServer, x402ResourceServerSync
from x402.schemas import (
    AbortResult,
    PaymentAbortedError,
    SettleContext,
    SettleFailureContext,
    SettleResultContext,
    VerifiedPaymentCanceledContext,
)

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.errors import ApiError, Pending, Refused, Unreachable
from refundnet.client.routines import Routine
from refundnet.errors import RefundnetError
from refundnet.files.documents import FileError
from refundnet.text import printable
from refundnet.views.trades import Trade
from refundnet.x402.books import Books, sale_of
from refundnet.x402.bridge import Assets
from refundnet.x402.journal import Journal, Note
from refundnet.x402.payloads import BATCHED, parse_units, read_signed
from refundnet.x402.settlements import PENDING, Sale, as_signed, read_sale
from refundnet.x402.terms import RefundTerms, read_terms
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.trades import canonical_reference

if TYPE_CHECKING:
    from refundnet.rails.evm import EvmRail

MAX_UNRECORDED = 10_000
# One pass works on at most this many payments.
MAX_ITEMS = 500
# `run` leaves a payment to its request for this long. x402 asks a facilitator twice, for 30 seconds each.
SETTLING_S = 120
# The buyer chooses an authorization's expiry. It is watched for at most this long past the route's.
OVERTIME_S = 3600

_log = logging.getLogger("refundnet.x402")


class Seller(Books):
    """Hooks into `server`, and gives `on_sale` each trade once it is recorded.

    With a `journal`, an SQLite file, each payment is noted there before it is settled, and one whose request
    then fails is refunded, unless `refund_failures` is False. A `rail` finds what became of a settlement that
    was pending or lost, and sends refunds. `run` finishes whatever could not be done within `timeout`.

    Without a journal nothing is refunded, and a sale that is not recorded in time waits in `unrecorded`.
    """

    def __init__(
        self,
        client: Client | AsyncClient,
        server: x402ResourceServer | x402ResourceServerSync,
        assets: Assets,
        *,
        on_sale: Callable[[Trade], object] | None = None,
        max_refunds: int = 1,
        timeout: float = 5.0,
        journal: str | PathLike[str] | None = None,
        rail: "EvmRail | None" = None,
        refund_failures: bool = True,
    ) -> None:
        super().__init__(
            client,
            assets,
            server.settle_payment,
            rail=rail,
            on_sale=on_sale,
            max_refunds=max_refunds,
            timeout=timeout,
        )
        if rail is not None and journal is None:
            raise ValueError('a rail needs a journal, so that no refund is forgotten: add journal="sales.db"')
        self.unrecorded: deque[Sale] = deque(maxlen=MAX_UNRECORDED)
        self._journal = None if journal is None else Journal(Path(journal), client.id)
        self._refunds_failures, self._stopped = refund_failures and journal is not None, threading.Event()
        server.on_after_settle(self._hook(self._after_settle))
        if self._journal:
            server.on_before_settle(self._hook(partial(self._before_settle, self._journal)))
            server.on_settle_failure(partial(self._on_settle_failure, self._journal))
            server.on_verified_payment_canceled(self._hook(partial(self._on_handler_failure, self._journal)))

    def terms(self, text: str = "", *, refund_failures: bool = True) -> dict[str, Any]:
        """A route's `extensions`, which state its refund terms in the 402 answer.

        `text` also goes into each sale's note. `refund_failures=False` exempts the route from those refunds.
        """
        refunds = refund_failures and self._refunds_failures
        return RefundTerms(self._client.id, refunds, self._max_refunds, text).as_extensions()

    def record(self, sale: Sale) -> Any:
        """Record a sale that the hooks did not see. Gives its `Trade`.

        Safe to repeat. With an `AsyncClient`, await it.
        """
        return self._run(self._record(sale))

    def catch_up(self) -> Any:
        """Try up to 500 payments that wait, now. Gives how many still wait. Await it as `record`."""
        return self._run(self._catch_up(math.inf))

    def run(self, interval: float = 2.0) -> Any:
        """Catch up every `interval` seconds until `stop`, through any outage. Await it as `record`.

        Work that stays undone is tried ever less often.
        """
        return self._run(self._keep_up(interval))

    def stop(self) -> None:
        """Make `run` return. Any thread may call this."""
        self._stopped.set()

    def close(self) -> None:
        """Stop, and close the journal. Call it once `run` has returned."""
        self.stop()
        if self._journal:
            self._journal.close()

    def in_doubt(self) -> list[Note]:
        """The noted payments whose settlement has not been seen to succeed, or to be impossible."""
        return self._journal.in_doubt() if self._journal else []

    def resolve(self, note: Note, transaction: str | None, *, payer: str = "", units: int = 0) -> None:
        """Say which transaction paid a payment in doubt, or None if none ever can. `run` does the rest.

        Give `payer` and `units` as the chain shows them, if the note lacks them or has others.
        """
        if self._journal is None:
            raise ValueError("only a seller with a journal has payments in doubt")
        if transaction is None:
            self._journal.forget(note.id)
            return
        note = replace(note, payer=payer.strip() or note.payer)
        if not note.payer or not transaction.strip():
            raise ValueError("a paid payment needs its transaction, and `payer=` if its note names none")
        sale = sale_of(note, transaction, parse_units(str(units or note.units)))
        self._journal.settle(note.id, sale, is_owed=note.refunds_failures)

    def _before_settle(self, journal: Journal, context: SettleContext) -> Routine[AbortResult | None]:
        """Nobody has been charged yet, so a payment that cannot be noted is turned away."""
        if not _is_noted(context):
            return None
        try:
            note = yield from self._note_of(context)
            is_new = note is not None and journal.note(note, SETTLING_S)
        except RefundnetError as error:
            _log.error("a payment is turned away, because it cannot be noted: %s", error)
            return AbortResult("seller_unavailable")
        except ValueError as error:
            _log.warning("a payment is turned away: %s", printable(error))
            return AbortResult("invalid_payload")
        return None if is_new else AbortResult("payment_already_used")

    def _note_of(self, context: SettleContext) -> Routine[Note | None]:
        """None for a payment that the chain has already."""
        asked, terms = context.requirements, read_terms(context.declared_extensions)
        signed = read_signed(asked, context.payment_payload)
        rail = self._rail_for(asked.network, asked.asset)
        now = (yield from self._block_on(rail.now)) if rail else int(time.time())
        follower = rail if signed.is_eip3009 else None
        # Otherwise anyone could show an old payment, have its settlement fail, and be refunded for it.
        if follower and (yield from self._block_on(partial(follower.is_spent, signed.payer, signed.nonce))):
            return None
        latest = max(now, int(time.time())) + asked.max_timeout_seconds + OVERTIME_S
        return Note(
            id=_noted_id(context),
            network=asked.network,
            token=asked.asset,
            units=parse_units(asked.get_amount()),
            payer=signed.payer,
            pay_to=asked.pay_to,
            nonce=signed.nonce,
            noted_at=now,
            valid_before=min(latest, signed.valid_before or latest),
            is_followed=follower is not None,
            refunds_failures=self._refunds_on(context),
            terms=terms.text if terms else "",
        )

    def _refunds_on(self, context: SettleContext) -> bool:
        terms = read_terms(context.declared_extensions)
        return self._refunds_failures and (terms is None or terms.refunds_failures)

    def _on_settle_failure(self, journal: Journal, context: SettleFailureContext) -> None:
        """No error proves that nothing was paid: after a pending answer, x402 asks again."""
        if _is_noted(context):
            journal.unsettled(_noted_id(context), was_refused=str(context.error) != PENDING)

    def _after_settle(self, context: SettleResultContext) -> Routine[None]:
        if not _takes_money(context):
            return
        asked, payload = context.requirements, context.payment_payload
        try:
            sale = read_sale(asked, as_signed(asked, context.result, payload), payload)
        except ValueError as error:
            _log.error("x402 settlement %r is not recorded: %s", context.result.transaction, error)
            sale = None
        if sale and (terms := read_terms(context.declared_extensions)):
            sale = replace(sale, terms=terms.text)
        if self._journal:
            yield from self._enter(self._journal, context, sale)
        elif sale:
            yield from self._try_to_record(sale)

    def _enter(self, journal: Journal, context: SettleResultContext, sale: Sale | None) -> Routine[None]:
        """If this raises, the request fails. It then counts as not served, and so is refunded."""
        if not _is_noted(context):
            if sale and journal.settle(id_ := _id_of(sale.reference), sale, is_owed=False):
                yield from self._work_on(journal, id_, is_fresh=True)
            return
        id_ = _noted_id(context)
        if sale is None:
            # The request is served, so no refund may follow from its note.
            if context.result.success:
                journal.forget(id_)
            return
        # Recording takes a while. A request that dies in that time has had nothing: its handler has not
        # started, or else x402 still holds its answer back.
        if not journal.settle(id_, sale, is_owed=False, hold_s=SETTLING_S + self._timeout):
            raise PaymentAbortedError("payment_already_used")
        yield from self._work_on(journal, id_, is_fresh=True)
        if not journal.end_hold(id_, is_owed=False):
            raise PaymentAbortedError("payment_already_used")

    def _on_handler_failure(self, journal: Journal, context: VerifiedPaymentCanceledContext) -> Routine[None]:
        # Under x402's other flows, a request that fails is not charged for.
        is_upfront = (context.requirements.extra or {}).get("paymentFlow") == "upfront"
        if is_upfront and "before-handler" in context.settled_phases and self._refunds_on(context):
            id_ = _noted_id(context)
            journal.owe(id_)
            yield from self._work_on(journal, id_)

    def _keep_up(self, interval: float) -> Routine[None]:
        while not self._stopped.is_set():
            try:
                yield from self._catch_up(time.time())
            except FileError as error:
                _log.error("%s", error)
            yield partial(anyio.sleep if self._is_async else self._stopped.wait, interval)

    def _catch_up(self, due_by: float) -> Routine[int]:
        while self.unrecorded and (yield from self._try_to_record(self.unrecorded.popleft())):
            pass
        if self._journal is None:
            return len(self.unrecorded)
        for id_ in self._journal.due(due_by, MAX_ITEMS):
            # Where one gets no answer, each of the others would wait as long.
            if not (yield from self._work_on(self._journal, id_)):
                break
        return self._journal.waiting()

    def _try_to_record(self, sale: Sale) -> Routine[bool]:
        """Whether it is done with. Otherwise it is in `unrecorded`."""
        try:
            yield from self._record(sale)
        except (Unreachable, Pending, ApiError, Refused, ValueError) as error:
            if _may_pass_later(error):
                _log.warning("%r waits to be recorded: %s", sale, error)
                self.unrecorded.append(sale)
                return False
            _log.error("%r is not recorded: %s", sale, error)
        except Exception:
            _log.exception("recording %r, or `on_sale`, failed", sale)
        except BaseException:
            # A buyer that hangs up cancels its request's task, and has paid all the same.
            self.unrecorded.append(sale)
            raise
        return True


def _takes_money(context: SettleContext) -> bool:
    # Under x402's escrow flow the first settlement only holds the money, and a cancel gives it back.
    only_holds = (context.requirements.extra or {}).get("paymentFlow") == "escrow"
    return context.phase != "cancel" and not (only_holds and context.phase == "before-handler")


def _is_noted(context: SettleContext) -> bool:
    """A channel's voucher is settled in this process, and may rightly come again once the channel is new."""
    is_local = (
        context.requirements.scheme == BATCHED and context.payment_payload.payload.get("type") != "deposit"
    )
    return _takes_money(context) and not is_local


def _noted_id(context: SettleContext) -> str:
    """The same for every spelling of a payment, and for every signature on it."""
    asked = context.requirements
    signed = read_signed(asked, context.payment_payload)
    return _id_of(f"{asked.network} {asked.asset} {signed.payer} {signed.nonce}")


def _id_of(text: str) -> str:
    return digest(b"x402-note/1", canonical_reference(text).encode()).hex()


def _may_pass_later(error: Exception) -> bool:
    if isinstance(error, Refused):
        return bool(error.receipt.retryable)
    if isinstance(error, ApiError):
        return error.problem.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    return isinstance(error, Unreachable | Pending)
