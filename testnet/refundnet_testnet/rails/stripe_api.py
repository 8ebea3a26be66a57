"""A strict stand-in for the part of Stripe's API that refunds need. It needs the extra `stripe`.

It is written from Stripe's manual, and takes every liberty that the manual allows: it forgets a key at
exactly 24 hours, stores a 500 as a key's answer, and refuses any parameter that it does not know.
"""

import copy
import json
import re
import secrets
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from email.utils import formatdate
from http import HTTPStatus
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

import stripe

from refundnet.rails.stripe import StripeRail
from refundnet_testnet.rails.serving import Reply, Request, Server
from refundnet_testnet.rails.stripe_account import DAY_S, Record, Refusal, StripeAccount

CREATE_REFUND = "POST /v1/refunds"

_PAGING = r"limit|starting_after|created\[(gte|lt)\]"
_LIST_PARAMETERS = {
    "refund": f"{_PAGING}|charge|payment_intent",
    "charge": _PAGING,
    "event": rf"{_PAGING}|types\[\d+\]",
}
_REFUND_PARAMETERS = r"charge|payment_intent|amount|metadata\[[^\[\]]{1,40}\]"
_MAX_KEY_LENGTH = 255
_MAX_VALUE_LENGTH = 500


class _Stored(NamedTuple):
    at: int
    request: tuple[str, dict[str, str]]
    reply: Reply


class LocalStripe:
    """Serves one account at `url` until it is closed.

    `account` is what customers and banks do to it. `server` loses and delays requests, each named like
    `CREATE_REFUND`.
    """

    def __init__(self) -> None:
        self.account = StripeAccount()
        self.api_key, self.webhook_secret = (
            f"sk_test_{secrets.token_hex(12)}",
            f"whsec_{secrets.token_hex(16)}",
        )
        self._stored: dict[str, _Stored] = {}
        self._turn_away: deque[int] = deque()
        self._to_break, self._broken = 0, list[dict[str, str]]()
        self._last_delivered: str | None = None
        self.server = Server(self._answer, lambda request: f"{request.method} {urlsplit(request.path).path}")
        self.url = self.server.url

    def close(self) -> None:
        self.server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def client(self) -> stripe.StripeClient:
        """The official client, with every one of its addresses pointed here."""
        return local_client(self.url, self.api_key)

    def rail(self, assets: Mapping[str, str], **options: Any) -> StripeRail:
        """The account's rail. `options` are `StripeRail`'s."""
        return StripeRail(self.client(), assets, webhook_secret=self.webhook_secret, **options)

    def turn_away(self, status: int) -> None:
        """Answer the next POST with this status, such as 429, before its key is looked at."""
        self._turn_away.append(status)

    def break_next_refund(self) -> None:
        """Answer the next new refund with a 500, and leave it half made until `repair`."""
        self._to_break += 1

    def repair(self) -> None:
        """Finish the refunds that a 500 left half made, as Stripe may after an incident."""
        with self.account.lock:
            while self._broken:
                self._refund(self._broken.pop())

    def webhooks(self) -> list[tuple[bytes, str]]:
        """The body and `Stripe-Signature` of each event since the last call, oldest first."""
        bodies = []
        with self.account.lock:
            events = self.account.listed("event")
            for event in events:
                if event["id"] == self._last_delivered:
                    break
                bodies.append(json.dumps(event))
            self._last_delivered = events[0]["id"] if events else None
        sign = stripe.WebhookSignature.generate_signature_header
        return [(body.encode(), sign(body, self.webhook_secret)) for body in reversed(bodies)]

    def _answer(self, request: Request) -> Reply:
        with self.account.lock:
            try:
                reply = self._route(request)
            except Refusal as refusal:
                reply = Reply(refusal.body, refusal.status)
            date = formatdate(self.account.now(), usegmt=True)
            return Reply(copy.deepcopy(reply.body), reply.status, {**reply.headers, "Date": date})

    def _route(self, request: Request) -> Reply:
        if request.headers.get("authorization") != f"Bearer {self.api_key}":
            raise Refusal("The API key is not valid.", status=HTTPStatus.UNAUTHORIZED)
        if request.method == "POST" and self._turn_away:
            raise Refusal("The request was turned away.", status=self._turn_away.popleft())
        url = urlsplit(request.path)
        given = dict(parse_qsl(url.query + request.body.decode(errors="replace"), keep_blank_values=True))
        match request.method, url.path.split("/")[1:]:
            case "GET", ["v1", "refunds" | "charges" | "events" as kinds]:
                return Reply(
                    {"object": "list", "url": url.path, **self._page(kinds.removesuffix("s"), given)}
                )
            case "GET", ["v1", "refunds" | "charges" | "events" | "payment_intents" as kinds, record_id]:
                _check_names(given, "")
                return Reply(self.account.find(kinds.removesuffix("s"), record_id))
            case "POST", ["v1", "refunds"]:
                return self._create_refund(request.headers.get("idempotency-key"), url.path, given)
            case "POST", ["v1", "refunds", refund_id, "cancel"]:
                if self.account.find("refund", refund_id)["status"] != "requires_action":
                    raise Refusal("Only a refund that requires action can be canceled.")
                return Reply(self.account.move_refund(refund_id, "canceled", "merchant_request"))
        raise Refusal("The stand-in has no such route.", status=HTTPStatus.NOT_FOUND)

    def _page(self, kind: str, given: dict[str, str]) -> dict[str, Any]:
        _check_names(given, _LIST_PARAMETERS[kind])
        payment = given.get("charge") or given.get("payment_intent")
        records = self.account.refunds_of(payment) if payment else self.account.listed(kind)
        if "starting_after" in given:
            last = self.account.find(kind, given["starting_after"])
            records = records[records.index(last) + 1 :] if last in records else []
        types = [value for name, value in given.items() if name.startswith("types")]
        start, end = (
            _number(given, "created[gte]", 0, least=0),
            _number(given, "created[lt]", 10**12, least=0),
        )
        records = [each for each in records if start <= each["created"] < end]
        records = [each for each in records if not types or each["type"] in types]
        limit = _number(given, "limit", 10, most=100)
        return {"data": records[:limit], "has_more": len(records) > limit}

    def _create_refund(self, key: str | None, path: str, given: dict[str, str]) -> Reply:
        # A request that fails validation is not stored under its key.
        _check_names(given, _REFUND_PARAMETERS)
        _number(given, "amount", 1)
        if ("charge" in given) == ("payment_intent" in given):
            raise Refusal("Give one of charge and payment_intent.", code="parameter_missing")
        if len(key or "") > _MAX_KEY_LENGTH or max(map(len, given.values())) > _MAX_VALUE_LENGTH:
            raise Refusal("The idempotency key or a value is too long.")
        stored = self._stored.get(key or "")
        if stored and self.account.now() - stored.at < DAY_S:
            if stored.request != (path, given):
                raise Refusal("The key was first used with other parameters.", kind="idempotency_error")
            return replace(
                stored.reply, headers={"Idempotent-Replayed": "true", "Stripe-Should-Retry": "false"}
            )
        try:
            if self._to_break:
                self._to_break -= 1
                self._broken.append(given)
                raise Refusal(
                    "Something went wrong.", status=HTTPStatus.INTERNAL_SERVER_ERROR, kind="api_error"
                )
            reply = Reply(copy.deepcopy(self._refund(given)))
        except Refusal as refusal:
            reply = Reply(refusal.body, refusal.status)
        if key:
            self._stored[key] = _Stored(self.account.now(), (path, given), reply)
        return reply

    def _refund(self, given: dict[str, str]) -> Record:
        metadata = {
            name.removeprefix("metadata[").removesuffix("]"): value
            for name, value in given.items()
            if name.startswith("metadata[")
        }
        amount = int(given["amount"]) if "amount" in given else None
        return self.account.refund(given.get("charge") or given.get("payment_intent", ""), amount, metadata)


def local_client(url: str, api_key: str) -> stripe.StripeClient:
    """The official client for a stand-in at `url`. It does not retry, so that each fault is seen."""
    addresses: Any = dict.fromkeys(("api", "connect", "files", "meter_events"), url)
    return stripe.StripeClient(api_key, base_addresses=addresses, max_network_retries=0)


def _check_names(given: dict[str, str], known: str) -> None:
    for name in given:
        if not re.fullmatch(known, name):
            raise Refusal(f"Received unknown parameter: {name[:80]}", code="parameter_unknown")


def _number(given: dict[str, str], name: str, default: int, *, least: int = 1, most: int = 10**12) -> int:
    text = given.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,13}", text) or not least <= int(text) <= most:
        raise Refusal(f"{name} is a whole number from {least} to {most}.", code="parameter_invalid_integer")
    return int(text)
