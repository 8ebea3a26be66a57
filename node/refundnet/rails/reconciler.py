"""Keeping the ledger true to a rail, when wallets die and rails change their minds.

The reconciler reads two histories, the rail's and the ledger's, each from a stored cursor. It takes neither
as the truth about an attempt, only as a reason to look: whenever either mentions one, it asks the rail how
the attempt stands now, and makes the agent's report on the ledger say the same. So news may come twice or out
of order, and a slow wallet's stale report is itself news, and is put right in turn.

Money that came in is handed to a function until that returns. Each has a reference that never changes, and
the function must use it to act once: the ledger does so for a trade's reference and an idempotency key.
"""

import inspect
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar

from refundnet.client.clients import Client
from refundnet.client.errors import Refused, require_accepted
from refundnet.client.payment_results import attempt_of
from refundnet.client.rail import (
    Changes,
    Incoming,
    Rail,
    RailReport,
    is_agents_own,
    is_stamped_for,
    may_cancel,
    opened_at,
)
from refundnet.errors import RefundnetError
from refundnet.rails.journal import Journal, Watched
from refundnet.rails.mentions import sale_in
from refundnet.text import printable
from refundnet.views.payments import Attempt, PaymentResult
from refundnet_protocol.durations import SECOND_MS, parse_duration
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.payments.findings import IN_DOUBT
from refundnet_protocol.ledger.verdicts import Verdict

# One pass does at most this much of each kind of work, so that a backlog of one kind starves no other.
MAX_PAGES = 100
MAX_EVENTS = 10_000
MAX_ITEMS = 500

_FINAL = (RailStatus.PAID, RailStatus.FAILED)
_log = logging.getLogger("refundnet.rails")
_Work = TypeVar("_Work", Watched, Incoming)


@dataclass
class Progress:
    """What one pass did. `waiting` counts the attempts and incoming payments that are not done with."""

    reported: list[tuple[Attempt, RailReport]] = field(default_factory=list)
    handled: list[Incoming] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    waiting: int = 0
    # Whether a history, or the work that was due, was too long for one pass.
    is_behind: bool = False
    # The attempts that an issuer made at redemptions.
    sent: list[PaymentResult] = field(default_factory=list)


class Reconciler:
    """Follows one rail for the client's agent, and keeps its place in the SQLite file `journal`.

    Money that comes in is recorded as a sale that allows `max_refunds`, or else given to `on_incoming`, which
    is called again later if it raises. An attempt with no trace on the rail is cancelled once it is as old as
    `patience`, since until then its wallet may be about to send it.
    """

    def __init__(
        self,
        client: Client,
        rail: Rail,
        journal: str | PathLike[str],
        *,
        on_incoming: Callable[[Incoming], object] | None = None,
        max_refunds: int = 1,
        patience: str = "1m",
    ) -> None:
        if not isinstance(client, Client) or not isinstance(rail, Rail):
            raise TypeError("a Reconciler takes a Client and a Rail; an async program runs it in a thread")
        if inspect.iscoroutinefunction(on_incoming) or not (on_incoming is None or callable(on_incoming)):
            raise TypeError("on_incoming is a plain function of an Incoming")
        self._client, self._rail, self._max_refunds = client, rail, max_refunds
        self._on_incoming = on_incoming or self.record_sale
        self._patience_s = parse_duration(patience) // SECOND_MS
        self._journal = Journal(
            Path(journal), f"{client.id} on network {client.status().network} and {rail.name}"
        )
        self._passing, self._woken, self._is_stopped = threading.Lock(), threading.Event(), False

    def run_once(self) -> Progress:
        """Read what is new, and try the work that waits. Raises `Unreachable` without the ledger."""
        return self._pass(due_by=math.inf)

    def run(self, interval: float = 5.0) -> None:
        """Make a pass every `interval` seconds until `stop`, through any outage of the rail or the ledger.

        Problems go to the log `refundnet.rails`. Work that stays undone is tried ever less often.
        """
        while not self._is_stopped:
            self._woken.clear()
            try:
                is_behind = self._pass(due_by=time.time()).is_behind
            except RefundnetError as error:
                _log.warning("%s: %s", self._rail.name, error)
                is_behind = False
            if not is_behind and not self._is_stopped:
                self._woken.wait(interval)

    def note(self, changes: Changes) -> None:
        """Store a webhook's news, and wake `run`. Once this returns, the webhook may be acknowledged."""
        self._journal.add_from_rail(replace(changes, cursor=None))
        self._woken.set()

    def record_sale(self, incoming: Incoming) -> None:
        """Record the money as a one-sided trade, unless it has a trade already or is a refund to us."""
        if self._journal.is_payout_to_us(incoming.key) or self._journal.claim_sale(incoming):
            return
        try:
            self._client.record_sale(
                amount=incoming.amount,
                asset=incoming.asset,
                reference=incoming.reference,
                paying_address=incoming.payer,
                max_refunds=self._max_refunds,
            )
        except Refused as refusal:
            if refusal.receipt.verdict is not Verdict.DUPLICATE_REFERENCE:
                raise

    def stop(self) -> None:
        """Make `run` return, once the item in hand is done. Any thread may call this."""
        self._is_stopped = True
        self._woken.set()

    def close(self) -> None:
        """Stop, and close the journal."""
        self.stop()
        with self._passing:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pass(self, due_by: float) -> Progress:
        progress = Progress()
        with self._passing:
            try:
                self._follow_rail(progress)
            except Exception as error:
                self._complain(progress, "reading the rail", error)
            # The ledger is read second. An attempt opens before its money moves, so each refund to us that
            # the rail has shown is then known to be one.
            incoming = self._journal.incoming_due(due_by, MAX_ITEMS)
            if self._follow_ledger():
                self._work_through(incoming, self._handle, progress)
            else:
                progress.is_behind = True
            self._work_through(self._journal.attempts_due(due_by, MAX_ITEMS), self._reconcile, progress)
            progress.waiting = self._journal.waiting()
        return progress

    def _follow_rail(self, progress: Progress) -> None:
        for _ in range(MAX_PAGES):
            cursor, _ = self._journal.cursors()
            changes = self._rail.changes(cursor)
            if changes.gap and changes.gap not in progress.problems:
                _log.error("%s: %s", self._rail.name, changes.gap)
                progress.problems.append(changes.gap)
            self._journal.add_from_rail(changes)
            if not changes.has_more or self._is_stopped:
                return
        progress.is_behind = True

    def _follow_ledger(self) -> bool:
        """Returns whether it has read to the end."""
        _, cursor = self._journal.cursors()
        status = self._client.status()
        # Whichever node lists the events must have come as far.
        self._client._saw(status.height)
        end = status.entry_count - 1
        found = self._client.events(
            after=cursor, agent=self._client.id, kind="open_attempt,observe,record_trade", follow=False
        )
        events = list(islice(found, MAX_EVENTS))
        self._journal.add_sales(filter(None, (sale_in(each.receipt, self._client.id) for each in events)))
        opened, reported, payouts_to_us = [], [], []
        for receipt in (event.receipt for event in events):
            if not (receipt and receipt.accepted and receipt.subject) or receipt.kind == "record_trade":
                continue
            if receipt.kind == "observe":
                reported.append((receipt.subject, receipt.action["attempt"]))
                continue
            key, number, token = (
                receipt.detail["rail_key"],
                receipt.detail["attempt"],
                receipt.action["token"],
            )
            is_on_our_rail = is_stamped_for(self._rail, token)
            if is_on_our_rail:
                opened.append(Watched(rail_key=key, payment=receipt.subject, number=number, token=token))
            # A payout of our own can come to us too, if it is sent from another of our accounts.
            is_from_here = is_on_our_rail and receipt.signer == self._client.id
            if receipt.detail["facts"].get("payout") and not is_from_here:
                payouts_to_us.append(key)
        is_complete = len(events) < MAX_EVENTS
        # An agent with no news must not read everybody else's entries again at each pass.
        cursor = max(events[-1].sequence if events else cursor, end if is_complete else cursor)
        self._journal.add_from_ledger(cursor, opened=opened, reported=reported, payouts_to_us=payouts_to_us)
        return is_complete

    def _work_through(
        self, items: Sequence[_Work], work: Callable[[_Work, Progress], bool], progress: Progress
    ) -> None:
        for item in items:
            if self._is_stopped:
                return
            try:
                is_done = work(item, progress)
                self._journal.end_turn(item, is_done=is_done)
                # More may wait behind a full batch. Another pass at once is of use only if this one gains.
                progress.is_behind |= is_done and len(items) == MAX_ITEMS
            except Exception as error:
                name = (
                    item.reference
                    if isinstance(item, Incoming)
                    else f"attempt {item.number} at {item.payment}"
                )
                self._complain(progress, name, error)
                self._journal.end_turn(item, is_done=False)
                if isinstance(error, ConnectionError):
                    # Each of the others would wait for the same answer.
                    return

    def _handle(self, incoming: Incoming, progress: Progress) -> bool:
        self._on_incoming(incoming)
        progress.handled.append(incoming)
        return True

    def _reconcile(self, watched: Watched, progress: Progress) -> bool:
        """Make our report on an attempt say what the rail does. Returns whether that is its end."""
        payment = self._client.payment(watched.payment)
        standing = next(each for each in payment.gate.attempts if each.number == watched.number)
        if not is_agents_own(self._client.id, payment, standing):
            return True
        # The key is the payment's, which a light client has proved, and the rail holds the token to it.
        attempt = attempt_of(payment, watched.number, standing.rail_key or "", standing.amount, watched.token)
        if payment.pay_to_given:
            # The creditor may have given another address since this attempt.
            attempt = self._client.attempt(payment, watched.number)
        said = {
            each.status
            for each in payment.reports or ()
            if (each.attempt, each.source) == (watched.number, self._client.id)
        }
        said_paid = RailStatus.PAID in said
        # Given a reference, a rail takes the transfer to be on its way. One that was paid has no such excuse.
        found = self._rail.lookup(replace(attempt, rail_reference="") if said_paid else attempt)
        if found.status is RailStatus.UNKNOWN and not said_paid:
            if standing.finality not in IN_DOUBT:
                return True
            if may_cancel(self._client.id, payment, standing) and self._has_waited_for(attempt):
                found = self._rail.cancel(attempt)
            if found.status is RailStatus.UNKNOWN:
                return False
        if found.status is RailStatus.PAID and not watched.was_paid:
            self._journal.note_paid(watched)
        # A `paid` that is only ahead of the rail's finality is watched, and not withdrawn.
        is_early = said_paid and found.status is RailStatus.PENDING and not watched.was_paid
        has_new_reference = found.status is RailStatus.PENDING and found.rail_reference not in (
            "",
            attempt.rail_reference,
        )
        if (said != {found.status} or has_new_reference) and not is_early:
            receipt = self._client.observe(
                attempt,
                attempt.number,
                found.status,
                rail_reference=found.rail_reference,
                note=found.note,
                correction=said_paid and found.status is not RailStatus.PAID,
            )
            require_accepted(receipt)
            progress.reported.append((attempt, found))
        return found.status in _FINAL

    def _has_waited_for(self, attempt: Attempt) -> bool:
        return self._rail.now() - opened_at(self._rail, attempt) >= self._patience_s

    def _complain(self, progress: Progress, subject: str, error: Exception) -> None:
        problem = printable(f"{subject}: {str(error) or type(error).__name__}")
        is_expected = isinstance(error, RefundnetError | ValueError)
        _log.warning("%s: %s", self._rail.name, problem, exc_info=None if is_expected else error)
        progress.problems.append(problem)
