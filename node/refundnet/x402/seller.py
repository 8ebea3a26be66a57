"""A seller's settled x402 payments become one-sided trades, which it can refund."""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any

from x402 import x402ResourceServer, x402ResourceServerSync
from x402.schemas import SettleResultContext

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.errors import ApiError, Pending, Refused, Unreachable
from refundnet.client.routines import Routine
from refundnet.views.trades import Trade
from refundnet.x402.bridge import Assets, Bridge
from refundnet.x402.settlements import Sale, read_sale

MAX_UNRECORDED = 10_000

_log = logging.getLogger("refundnet.x402")


class Seller(Bridge):
    """Hooks into `server`. The buyer has paid by then, so no fault here is allowed to fail its request.

    `on_sale` is given each trade once it is recorded. A sale that the network does not take within `timeout`
    is logged, and waits in `unrecorded` for `catch_up`.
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
    ) -> None:
        super().__init__(client, assets, server.settle_payment)
        self.unrecorded: deque[Sale] = deque(maxlen=MAX_UNRECORDED)
        self._on_sale, self._max_refunds, self._timeout = on_sale, max_refunds, timeout
        server.on_after_settle(self._hook(self._after_settle))

    def record(self, sale: Sale) -> Any:
        """Record a sale that the hook did not see, such as one that was pending. Gives its `Trade`.

        Safe to repeat. With an `AsyncClient`, await it.
        """
        return self._run(self._record(sale))

    def catch_up(self) -> Any:
        """Record what waits in `unrecorded`, for as long as the network answers. Await it as `record`."""
        return self._run(self._catch_up())

    def _after_settle(self, context: SettleResultContext) -> Routine[None]:
        # Under x402's escrow flow the first settlement only holds the money, and a cancel gives it back.
        only_holds = (context.requirements.extra or {}).get("paymentFlow") == "escrow"
        if context.phase == "cancel" or (only_holds and context.phase == "before-handler"):
            return
        try:
            sale = read_sale(context.requirements, context.result, context.payment_payload)
        except ValueError as error:
            _log.error("x402 settlement %r is not recorded: %s", context.result.transaction, error)
            return
        if sale:
            yield from self._try_to_record(sale)

    def _catch_up(self) -> Routine[None]:
        while self.unrecorded and (yield from self._try_to_record(self.unrecorded.popleft())):
            pass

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

    def _record(self, sale: Sale) -> Routine[Trade]:
        amount, asset = yield from self._in_asset(sale.network, sale.token, sale.units)
        trade: Trade = yield partial(
            self._client.record_sale,
            amount=amount,
            asset=asset,
            reference=sale.reference,
            paying_address=sale.payer,
            max_refunds=self._max_refunds,
            timeout=self._timeout,
        )
        if self._on_sale:
            yield partial(self._on_sale, trade)
        return trade


def _may_pass_later(error: Exception) -> bool:
    if isinstance(error, Refused):
        return bool(error.receipt.retryable)
    if isinstance(error, ApiError):
        return error.problem.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    return isinstance(error, Unreachable | Pending)
