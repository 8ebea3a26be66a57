"""Paying a payout as a Stripe refund.

Stripe stores the answer to an idempotency key, even a 500, and gives it again to every repeat; but it may
forget the key after 24 hours, and a key cannot be cancelled. So three things keep a refund from being made
twice. The attempt's key goes in the refund's metadata too, where it is looked for before each request. No
request is made later than 12 hours after the attempt's stamp, by Stripe's own clock. And an attempt with no
trace is ended by making its request again, which gets Stripe's stored answer or makes it.

| Stripe's answer | The attempt |
|---|---|
| a refund | as the refund stands |
| a refusal that comes again as `Idempotent-Replayed` | failed: the key has no other answer |
| any other 4xx, such as 401, 409 or 429 | unknown: these come before the key is looked at |
| a 5xx, or none | unknown: a refund may yet appear |
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from typing import Any

import stripe

from refundnet.client.rail import Changes, Incoming, RailReport, opened_at
from refundnet.rails.errors import RailError, RailUnreachable
from refundnet.rails.stripe.currencies import check_currency, from_stripe, to_stripe
from refundnet.text import printable
from refundnet.views.payments import Attempt, Payment
from refundnet_protocol.durations import SECOND_MS, parse_duration
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.payments.records import PaymentKind

KEY_FIELD = "refundnet_rail_key"
MAX_WEBHOOK_BYTES = 1024 * 1024

_DAY_S = 24 * 3600
# Half of the time for which Stripe keeps a key, which leaves the other half for a request to arrive.
_SENDING_S = _DAY_S // 2
# Stripe lists events for 30 days.
_EVENTS_KEPT_S = 29 * _DAY_S
# Stripe does not promise that an event is listed the moment it is made, so the cursor stays this far behind.
_LISTING_DELAY_S = 300
_PAGE_ITEMS = 100
_EVENTS = ["charge.succeeded", "charge.captured", "refund.created", "refund.updated", "refund.failed"]
_ENDED = ("failed", "canceled")


class StripeRail:
    """One Stripe account. A payout's `pay_to` is the payment to refund: `pi_…`, `ch_…` or `py_…`.

    `assets` maps each currency to the ledger's asset that stands for it. `account` tells apart the accounts,
    or the live and test modes, that one agent uses. `changes` starts at `start_time`, in seconds since 1970,
    or else at its first call. An attempt of which Stripe has no trace has failed after `give_up_after`.
    """

    def __init__(
        self,
        client: stripe.StripeClient,
        assets: Mapping[str, str],
        *,
        webhook_secret: str | None = None,
        account: str = "",
        start_time: int | None = None,
        give_up_after: str = "7d",
    ) -> None:
        if not isinstance(client, stripe.StripeClient):
            raise TypeError("client is a stripe.StripeClient(api_key)")
        self._assets = {check_currency(currency): asset for currency, asset in assets.items()}
        self._currencies = {asset: currency for currency, asset in self._assets.items()}
        if not assets or len(self._currencies) != len(assets):
            raise ValueError('assets gives each currency an asset of its own, such as {"usd": "dollar"}')
        self._give_up_s = parse_duration(give_up_after) // SECOND_MS
        if self._give_up_s < 2 * _DAY_S:
            raise ValueError('give_up_after is at least "2d", since a request may be on its way until then')
        if start_time is not None and (type(start_time) is not int or start_time < 0):
            raise ValueError("start_time is a whole number of seconds since 1970")
        self._api, self._secret, self._account, self._start_time = (
            client.v1,
            webhook_secret,
            account,
            start_time,
        )

    @property
    def name(self) -> str:
        """Stripe, and the account."""
        return f"stripe:{self._account}"

    def now(self) -> int:
        """The time on Stripe's answer to a small request."""
        with _asking():
            return _time_of(self._api.refunds.list({"limit": 1}))

    def check(self, payment: Payment, amount: str) -> None:
        """Raise `ValueError` unless this is a payout that goes back to a Stripe payment in its currency."""
        if payment.kind is not PaymentKind.PAYOUT:
            raise ValueError("Stripe sends money only back to a payer, so it pays payouts and not purchases")
        self._units(payment.asset, payment.pay_to, amount)

    def send(self, attempt: Attempt) -> RailReport:
        """Create the attempt's refund, unless there is one already or it is too late."""
        refund, age_s = self._find(attempt)
        if refund is None and age_s < _SENDING_S:
            return self._create(attempt)
        return self._standing(refund, age_s)

    def lookup(self, attempt: Attempt) -> RailReport:
        """How the attempt's refund stands now. Even `paid` can turn to `failed`, for about 30 days."""
        return self._standing(*self._find(attempt))

    def cancel(self, attempt: Attempt) -> RailReport:
        """Cancel a refund that waits for its customer. With none, repeat the request, which may pay."""
        refund, _ = self._find(attempt)
        if refund is not None and refund.status == "requires_action":
            with _asking():
                return _report(self._api.refunds.cancel(refund.id))
        return self.send(attempt) if refund is None else _report(refund)

    def changes(self, cursor: str | None) -> Changes:
        """Up to a day's captured charges and changed refunds, ending five minutes before now."""
        now = self.now()
        if cursor is None and self._start_time is None:
            return Changes(cursor=str(now))
        start = int(cursor or self._start_time or 0)
        end = min(start + _DAY_S, now - _LISTING_DELAY_S)
        if end <= start:
            return Changes(cursor=str(start))
        query: Any = {"created": {"gte": start, "lt": end}, "limit": _PAGE_ITEMS}
        gap = ""
        with _asking():
            if start < now - _EVENTS_KEPT_S:
                gap = "Stripe no longer lists the events of that time, so its charges were read instead"
                incoming, keys = self._read(self._api.charges.list(query).auto_paging_iter())
            else:
                query["types"] = _EVENTS
                events = self._api.events.list(query).auto_paging_iter()
                incoming, keys = self._read(event.data.object for event in events)
        has_more = end < now - _LISTING_DELAY_S
        return Changes(incoming=incoming, keys=keys, cursor=str(end), has_more=has_more, gap=gap)

    def read_webhook(self, body: bytes, signature: str | None) -> Changes:
        """The news in a webhook, for `Reconciler.note`. Give the raw body and the `Stripe-Signature` header.

        Raises `ValueError` unless Stripe signed it in the last five minutes.
        """
        if not self._secret:
            raise RailError("give StripeRail the endpoint's webhook_secret, which starts with whsec_")
        if len(body) > MAX_WEBHOOK_BYTES:
            raise ValueError(f"the webhook is larger than the limit of {MAX_WEBHOOK_BYTES} bytes")
        try:
            event = stripe.Webhook.construct_event(body, signature, self._secret)
        except (stripe.SignatureVerificationError, UnicodeError, TypeError) as error:
            # A signature that is not ASCII gives a TypeError. The library's own text can quote the end of the
            # secret, and this one may be sent back to a stranger.
            raise ValueError(
                "the webhook does not bear Stripe's signature of the last five minutes"
            ) from error
        if event.type not in _EVENTS:
            return Changes()
        # An endpoint can also be sent the events of test mode and of connected accounts. Those are not this
        # account's money, and its key cannot read them.
        with _asking():
            try:
                event = self._api.events.retrieve(event.id)
            except stripe.InvalidRequestError as error:
                if error.http_status != HTTPStatus.NOT_FOUND:
                    raise
                return Changes()
        incoming, keys = self._read([event.data.object])
        return Changes(incoming=incoming, keys=keys)

    def _find(self, attempt: Attempt) -> tuple[stripe.Refund | None, int]:
        """The attempt's refund, and the attempt's age when the search began."""
        opened, query = opened_at(self, attempt), {**_target(attempt.pay_to), "limit": _PAGE_ITEMS}
        with _asking():
            page = self._api.refunds.list(query)  # type: ignore[arg-type]
            age_s = _time_of(page) - opened
            found = [each for each in page.auto_paging_iter() if _key_of(each) == attempt.rail_key]
        # Someone may have copied the metadata to another refund. One that moves money must not be hidden.
        return min(found, key=lambda refund: refund.status in _ENDED, default=None), age_s

    def _standing(self, refund: stripe.Refund | None, age_s: int) -> RailReport:
        if refund is not None:
            return _report(refund)
        return RailReport.failed("no refund appeared") if age_s >= self._give_up_s else RailReport.unknown()

    def _create(self, attempt: Attempt) -> RailReport:
        request: Any = {
            **_target(attempt.pay_to),
            "amount": self._units(attempt.asset, attempt.pay_to, attempt.amount),
            "metadata": {KEY_FIELD: attempt.rail_key},
        }
        create = partial(self._api.refunds.create, request, {"idempotency_key": attempt.rail_key})
        with _asking():
            # A first refusal may be one that Stripe does not store. Only a replay shows the key used up.
            with suppress(stripe.InvalidRequestError, stripe.CardError):
                return _report(create())
            try:
                return _report(create())
            except (stripe.InvalidRequestError, stripe.CardError) as error:
                if _header(error.headers, "idempotent-replayed") != "true":
                    raise
                return RailReport.failed(f"Stripe refused it: {error.code or 'invalid_request'}")

    def _units(self, asset: str, pay_to: str, amount: str) -> int:
        """A refund names no currency, and takes its payment's. In the wrong one it is the wrong amount."""
        if asset not in self._currencies:
            raise ValueError(f"the payment is in {asset}, and this rail pays {', '.join(self._currencies)}")
        currency, [(kind, paid_id)] = self._currencies[asset], _target(pay_to).items()
        units = to_stripe(amount, currency)
        with _asking():
            paid = (self._api.charges if kind == "charge" else self._api.payment_intents).retrieve(paid_id)
        if paid.currency != currency:
            raise ValueError(f"{paid_id} was paid in {paid.currency}, and the payout is in {currency}")
        return units

    def _read(self, objects: Iterable[Any]) -> tuple[tuple[Incoming, ...], tuple[str, ...]]:
        """The money that charges brought in, and the keys of refunds. Stripe lists the newest first."""
        incoming, keys = [], []
        for each in objects:
            if each.object == "refund":
                keys.append(_key_of(each))
            elif each.status == "succeeded" and each.captured and each.currency in self._assets:
                paid_id = each.payment_intent or each.id
                amount, asset = from_stripe(each.amount_captured, each.currency), self._assets[each.currency]
                incoming.append(
                    Incoming(reference=f"stripe:{paid_id}", payer=paid_id, amount=amount, asset=asset)
                )
        return tuple(reversed(incoming)), tuple(filter(None, keys))


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except stripe.APIConnectionError as error:
        raise RailUnreachable("Stripe gave no answer") from error
    except stripe.RateLimitError as error:
        raise RailUnreachable("Stripe asks for fewer requests") from error
    except stripe.StripeError as error:
        said = printable(error.user_message)[:300]
        raise RailError(f"Stripe answered HTTP {error.http_status}: {said}") from error


def _target(pay_to: str) -> dict[str, str]:
    """The parameter that names the payment to refund."""
    prefix, _, rest = pay_to.strip().partition("_")
    if prefix not in ("pi", "ch", "py") or not (rest.isascii() and rest.isalnum()):
        raise ValueError(f"pay_to must be a Stripe payment's id, pi_… or ch_…; it is {pay_to[:60]!r}")
    return {"payment_intent" if prefix == "pi" else "charge": pay_to.strip()}


def _report(refund: stripe.Refund) -> RailReport:
    if refund.status == "succeeded":
        return RailReport.paid(refund.id)
    if refund.status in _ENDED:
        return RailReport(
            RailStatus.FAILED, refund.id, getattr(refund, "failure_reason", None) or refund.status
        )
    return RailReport.pending(refund.id, getattr(refund, "pending_reason", None) or refund.status or "")


def _key_of(refund: stripe.Refund) -> str:
    return getattr(refund.metadata, KEY_FIELD, "")


def _time_of(answer: stripe.StripeObject) -> int:
    date = _header(answer.last_response.headers if answer.last_response else None, "date")
    try:
        return int(parsedate_to_datetime(date).timestamp())
    except ValueError:
        raise RailError("Stripe's answer has no Date header; a proxy may have removed it") from None


def _header(headers: Mapping[str, str] | None, name: str) -> str:
    return next((value for each, value in (headers or {}).items() if each.lower() == name), "")
