"""A wallet's whole way through the gate, around a rail or the user's own function that moves money.

An attempt is on the ledger before money is sent. So whatever kills the process afterwards, the gate says
`RECONCILE`.
"""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import anyio.to_thread

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.errors import ApiError, Unreachable
from refundnet.client.payment_results import attempt_of, result_of
from refundnet.client.payments import PaymentLike
from refundnet.client.rail import Rail, RailReport, is_agents_own, is_stamped_for, may_cancel, resolve, stamp
from refundnet.client.routines import Routine, run_routine, run_routine_async
from refundnet.views.payments import Attempt, Payment, PaymentResult
from refundnet_protocol.ledger.payments.facts import MAX_ATTEMPTS, RailStatus
from refundnet_protocol.ledger.payments.findings import IN_DOUBT
from refundnet_protocol.ledger.payments.gate import Decision

# How long a wallet that is being interrupted may take to record that.
_PARTING_S = 2.0
NOT_RECORDED = "Money may have moved, and the outcome is not on the ledger yet; reconcile, but do not pay."

_Routine = Routine[PaymentResult]
_Ask = Callable[[Attempt], RailReport]
_AsyncAsk = Callable[[Attempt], Awaitable[RailReport] | RailReport]


class _Wallet:
    def __init__(
        self,
        client: Any,
        send: _AsyncAsk | None,
        lookup: _AsyncAsk | None,
        rail: Rail | None,
        max_attempts: int,
    ) -> None:
        if rail is not None:
            if not isinstance(rail, Rail) or send or lookup:
                raise TypeError("rail is a refundnet.rails.Rail, and takes the place of send and lookup")
            send, lookup = partial(self._block_on, rail.send), partial(self._block_on, resolve, rail)
        if not callable(send) or not (lookup is None or callable(lookup)):
            raise TypeError("send and lookup are functions from an Attempt to a RailReport; or give rail=")
        if type(max_attempts) is not int or not 1 <= max_attempts <= MAX_ATTEMPTS:
            raise ValueError(f"max_attempts is a whole number from 1 to {MAX_ATTEMPTS}")
        self._client, self._send, self._lookup, self._max_attempts = client, send, lookup, max_attempts
        self._rail = rail

    def _block_on(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Make one of a rail's calls, which block."""
        return function(*arguments)

    def _open(
        self, payment: PaymentLike, amount: str | None, key: str | None, timeout: float | None
    ) -> _Routine:
        opening = partial(self._client.open_attempt, payment, amount, idempotency_key=key, timeout=timeout)
        if self._rail:
            opening = partial(opening, stamp=(yield partial(self._block_on, stamp, self._rail)))
            now: Payment = yield partial(self._client.payment, payment)
            if now.gate.decision == Decision.ALLOW:
                yield partial(self._block_on, self._rail.check, now, now.amount if amount is None else amount)
        result: PaymentResult = yield opening
        return result

    def _pay(
        self, payment: PaymentLike, amount: str | None, key: str | None, timeout: float | None
    ) -> _Routine:
        result = yield from self._open(payment, amount, key, timeout)
        # The loop ends, because each round opens an attempt and a payment has a limited number of them.
        while True:
            if result.decision == Decision.ALLOW and result.attempt:
                result = yield from self._ask_rail(self._send, result.attempt, result, timeout)
            try:
                if self._lookup and _may_be_in_doubt(result):
                    result = yield from self._reconcile(self._lookup, payment, result, timeout)
                failed = _awaits_retry(result)
                if failed is None or failed >= self._max_attempts:
                    return result
                yield partial(self._client.decide_retry, payment, failed, granted=True, timeout=timeout)
                again = yield from self._open(payment, amount, key, timeout)
            except Exception as error:
                # A rail may raise anything, and money may have been sent by now.
                return replace(result, error=error)
            if again.decision != Decision.ALLOW:
                return replace(again, attempt=result.attempt, error=result.error)
            result = again

    def _reconcile(
        self, lookup: _AsyncAsk, payment: PaymentLike, result: PaymentResult, timeout: float | None
    ) -> _Routine:
        if self._client.is_light and "facts" not in result.receipt.detail:
            # A node could show the payment as it stood before a report, and the look-up would then miss that
            # report's reference. A light client refuses facts that are older than a receipt of its own.
            decided = yield partial(self._client.record_decision, payment, timeout=timeout)
            if not decided.accepted:
                return result
        now: Payment = yield partial(self._client.payment, payment)
        if result.gate:
            result = replace(result_of(result.receipt, now.gate), attempt=result.attempt, error=result.error)
        for each in now.gate.attempts:
            # A look-up may cancel the key on the rail, so it is not made for another spender's attempt.
            is_ours = self._client.id in (each.spender, now.owner, *now.facts["sources"])
            if each.finality in IN_DOUBT and each.rail_key and is_ours:
                attempt = attempt_of(now, each.number, each.rail_key, each.amount)
                if self._rail or now.pay_to_given:
                    attempt = yield partial(self._client.attempt, now, each.number)
                ask = lookup
                if rail := self._rail:
                    if not (
                        is_stamped_for(rail, attempt.token) and is_agents_own(self._client.id, now, each)
                    ):
                        continue
                    if not may_cancel(self._client.id, now, each):
                        ask = partial(self._block_on, rail.lookup)
                result = yield from self._ask_rail(ask, attempt, result, timeout)
        return result

    def _ask_rail(
        self, ask: _AsyncAsk, attempt: Attempt, before: PaymentResult, timeout: float | None
    ) -> _Routine:
        """Make one of the user's calls, and record what came of it."""
        error: BaseException | None = None
        try:
            report = yield partial(ask, attempt)
            if not isinstance(report, RailReport):
                raise TypeError(f"a wallet's function must return a RailReport, not {type(report).__name__}")
        except GeneratorExit:
            raise
        except BaseException as raised:
            # Its text may hold a secret, and the ledger is public.
            error, report = raised, RailReport.unknown(type(raised).__name__)
        interrupted = error is not None and not isinstance(error, Exception)
        result = replace(before, decision=Decision.RECONCILE, directive=NOT_RECORDED, gate=None)
        if before.decision != Decision.ALLOW and report.status == RailStatus.UNKNOWN:
            # A look-up that learnt nothing must not replace an earlier report.
            result = before
        else:
            try:
                receipt = yield partial(
                    self._client.observe,
                    attempt,
                    attempt.number,
                    report.status,
                    rail_reference=report.rail_reference,
                    note=report.note,
                    timeout=_PARTING_S if interrupted else timeout,
                )
                result = result_of(receipt) if receipt.accepted else replace(result, receipt=receipt)
            except (Unreachable, ApiError) as unrecorded:
                error = error or unrecorded
        if error and interrupted:
            raise error
        return replace(result, attempt=before.attempt, error=error or before.error)


class Wallet(_Wallet):
    """Pays through the gate.

    `send` moves the money under `attempt.rail_key`. `lookup` asks the rail what became of that key. Whatever
    either raises is an unknown outcome, never a failure. As a payment's owner, the wallet grants itself a
    retry after each final failure, until the payment has had `max_attempts`.

    A `rail` takes the place of both functions. It is asked only about the attempts that were opened for it.
    """

    def __init__(
        self,
        client: Client,
        send: _Ask | None = None,
        lookup: _Ask | None = None,
        *,
        rail: Rail | None = None,
        max_attempts: int = 1,
    ) -> None:
        if not isinstance(client, Client) or any(map(inspect.iscoroutinefunction, (send, lookup))):
            raise TypeError("a Wallet takes a Client and plain functions; use AsyncWallet for async ones")
        super().__init__(client, send, lookup, rail, max_attempts)

    def pay(
        self,
        payment: PaymentLike,
        amount: str | None = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> PaymentResult:
        """Pay if the gate allows it. Safe to call at any time, from any number of workers.

        `timeout` is for each wait on the network. If this raises an `Exception`, it has not called `send`.
        """
        return run_routine(self._pay(payment, amount, idempotency_key, timeout))


class AsyncWallet(_Wallet):
    """`Wallet`, under asyncio or trio. A rail's calls are made in a worker thread."""

    def __init__(
        self,
        client: AsyncClient,
        send: _AsyncAsk | None = None,
        lookup: _AsyncAsk | None = None,
        *,
        rail: Rail | None = None,
        max_attempts: int = 1,
    ) -> None:
        if not isinstance(client, AsyncClient):
            raise TypeError("an AsyncWallet takes an AsyncClient; use Wallet with a Client")
        super().__init__(client, send, lookup, rail, max_attempts)

    def _block_on(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # A send that is left to run on is no worse than a delayed request, which every rail allows for.
        return anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)

    async def pay(
        self,
        payment: PaymentLike,
        amount: str | None = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> PaymentResult:
        """As `Wallet.pay`. Cancelled in `send`, it takes a moment to record that the outcome is unknown."""
        return await run_routine_async(self._pay(payment, amount, idempotency_key, timeout))


def _may_be_in_doubt(result: PaymentResult) -> bool:
    """Whether an attempt may need a look-up. One can, even after the authority to pay has ended."""
    if result.gate is None:
        return result.decision == Decision.RECONCILE or result.receipt.cause == "not_a_spender"
    return any(each.finality in IN_DOUBT for each in result.gate.attempts)


def _awaits_retry(result: PaymentResult) -> int | None:
    """The attempt that has failed for good, unless a retry has been refused."""
    if result.gate is None or result.gate.rule not in ("retry_unresolved", "retry_granted"):
        return None
    return result.gate.attempts[-1].number
