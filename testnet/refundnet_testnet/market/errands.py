"""What the traders do of their own accord. They keep no notes: a restarted one begins each errand again.

An errand is a generator, which yields whenever it has to wait for somebody else.
"""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial

from refundnet import Offer, Receipt, RefundnetError, Refused, Verdict, Wallet
from refundnet.rails.evm import deposit
from refundnet.views.payments import PaymentResult
from refundnet.views.trades import TradeRecord
from refundnet_testnet.market.cast import ASSET, BOND, Fate, Order, Role, half
from refundnet_testnet.market.desk import Desk

Errand = Callable[[], Iterator[None]]

_MAX_ATTEMPTS = 8
_WAIT_S = 2
_COMPLAINTS = {
    Fate.BROKEN: "It came broken.",
    Fate.UNWANTED: "I have changed my mind.",
    Fate.DISPUTED: "It is not as described.",
}

_log = logging.getLogger(__name__)


def run_errands(desk: Desk) -> None:
    """Returns once all are done. One that meets an outage starts again."""
    running, cursor = {errand: errand() for errand in _errands(desk)}, None
    while running:
        with suppress(RefundnetError):
            cursor = desk.client.news(cursor, timeout=_WAIT_S).sequence
        for errand, steps in list(running.items()):
            try:
                next(steps)
            except StopIteration:
                del running[errand]
            except RefundnetError as error:
                _log.warning("an errand starts again: %s", error)
                running[errand] = errand()


def _errands(desk: Desk) -> Iterator[Errand]:
    for order in desk.purchases:
        yield partial(_hire if order.is_escrow else _buy, desk, order)
    if desk.part.role is Role.ABSENT:
        yield partial(_top_up, desk, str(Decimal(BOND) * len(desk.sales)), "bonds")
    if desk.part.role is Role.HASTY:
        yield partial(_recall, desk)
    if desk.part.role is Role.RING:
        yield partial(_pass_round, desk)


def _buy(desk: Desk, order: Order) -> Iterator[None]:
    """Pay in tokens, have the seller sign the sale, and perhaps complain."""
    client, seller = desk.client, desk.directory.ids[order.seller]
    purchase = client.declare_purchase(
        reference=order.reference,
        amount=order.price,
        asset=ASSET,
        pay_to=desk.directory.addresses[order.seller],
        needs_delivery=False,
    )
    yield from _paid(partial(Wallet(client, rail=desk.rail, max_attempts=_MAX_ATTEMPTS).pay, purchase))
    offer = client.offer(
        payee=seller,
        amount=order.price,
        asset=ASSET,
        reference=order.reference,
        paying_address=desk.rail.address,
    )
    trade = yield from _agreed(desk, offer)
    if note := _COMPLAINTS.get(order.fate):
        amount, key = order.back if order.fate is Fate.BROKEN else half(order.price), f"ask:{order.reference}"
        yield from _accepted(partial(client.request_refund, trade, amount, note=note, idempotency_key=key))


def _hire(desk: Desk, order: Order) -> Iterator[None]:
    """Turn tokens into ledger money for an escrow, and whatever comes back into tokens again."""
    client, is_doomed = desk.client, order.fate is Fate.UNDELIVERED
    yield from _top_up(desk, order.price, order.reference)
    offer = client.offer_escrow(
        payee=desk.directory.ids[order.seller],
        amount=order.price,
        asset=ASSET,
        reference=order.reference,
        time_lock="7d",
        bond=BOND if is_doomed else "0",
    )
    yield from _agreed(desk, offer)
    if is_doomed:
        amount, key = str(Decimal(order.price) + Decimal(BOND)), f"redeem:{order.reference}"
        while not _was_done(desk, key) and Decimal(client.balances().get(ASSET, 0)) < Decimal(amount):
            yield
        yield from _accepted(
            partial(client.redeem, amount, desk.rail.address, asset=ASSET, idempotency_key=key)
        )


def _recall(desk: Desk) -> Iterator[None]:
    """`client.refund` does not ask the sponsor first, as `agent.refund` would. So one is held."""
    for order in desk.sales:
        trade = yield from _recorded(desk, order.reference)
        key = f"recall:{order.reference}"
        yield from _accepted(
            partial(desk.client.refund, trade, order.price, reason="recall", idempotency_key=key)
        )


def _pass_round(desk: Desk) -> Iterator[None]:
    """Pass on the refund that came in. `Agent` signs none that closes a loop, so a ring signs its own."""
    client, (bought,), (sold,) = desk.client, desk.purchases, desk.sales
    sale = yield from _recorded(desk, sold.reference)
    while bought.fate is Fate.PASSED_ROUND and (yield from _recorded(desk, bought.reference)).returned == "0":
        yield
    refund = partial(client.refund, sale, sold.price, idempotency_key="pass-round")
    if sold.fate is Fate.PASSED_ROUND:
        yield from _accepted(refund)
        return
    while not (flags := list(client.flags())):
        refund()
        yield
    yield from _accepted(
        partial(client.appeal, flags[0].receipt, note="We are strangers.", idempotency_key="flag")
    )


def _top_up(desk: Desk, amount: str, reference: str) -> Iterator[None]:
    yield from _paid(
        partial(deposit, desk.client, desk.rail, amount, reference=reference, max_attempts=_MAX_ATTEMPTS)
    )


def _agreed(desk: Desk, offer: Offer) -> Generator[None, None, TradeRecord]:
    """A restart may propose a second offer. The ledger records a reference once, so that one is declined."""
    if not any(desk.client.trades(reference=offer.reference)):
        yield from _accepted(partial(desk.client.propose, offer))
    return (yield from _recorded(desk, offer.reference))


def _recorded(desk: Desk, reference: str) -> Generator[None, None, TradeRecord]:
    while not (trades := list(desk.client.trades(reference=reference))):
        yield
    return trades[0]


def _paid(pay: Callable[[], PaymentResult]) -> Iterator[None]:
    while not pay().paid:
        yield


def _accepted(act: Callable[[], Receipt]) -> Iterator[None]:
    while (receipt := act()).verdict is None or receipt.retryable:
        yield
    if not receipt.accepted and receipt.verdict is not Verdict.HELD_FOR_ARBITRATION:
        raise Refused(receipt)


def _was_done(desk: Desk, key: str) -> bool:
    try:
        return desk.client.receipt_by_key(key).accepted
    except LookupError:
        return False
