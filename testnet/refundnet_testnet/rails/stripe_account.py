"""A stand-in for a Stripe account: payments, refunds and events, by the rules in Stripe's manual."""

import copy
import secrets
import threading
import time
from http import HTTPStatus
from typing import Any

Record = dict[str, Any]

DAY_S = 24 * 3600
_EVENTS_KEPT_S = 30 * DAY_S
_ENDED = ("failed", "canceled")
# A bank can send a refund back after it has succeeded.
_NEXT_STATUSES = {
    "requires_action": ("pending", "failed", "canceled"),
    "pending": ("succeeded", "requires_action", "failed", "canceled"),
    "succeeded": ("requires_action", "failed"),
}


class Refusal(Exception):
    """An error as Stripe's API gives it."""

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        status: int = HTTPStatus.BAD_REQUEST,
        kind: str = "invalid_request_error",
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": {"type": kind, "message": message, **({"code": code} if code else {})}}


class StripeAccount:
    """The public methods are what customers, banks and time do. Amounts are in Stripe's own units."""

    def __init__(self) -> None:
        # The status in which a new refund starts.
        self.new_refund_status = "succeeded"
        self.lock = threading.RLock()
        self._ahead_s = 0
        self._records: dict[str, dict[str, Record]] = {
            kind: {} for kind in ("payment_intent", "charge", "refund", "event")
        }

    def now(self) -> int:
        return int(time.time()) + self._ahead_s

    def advance(self, seconds: int) -> None:
        """Put the account's clock forward."""
        self._ahead_s += seconds

    def pay(self, amount: int, currency: str = "usd", *, capture: bool = True) -> str:
        """A customer pays. Gives the PaymentIntent's id."""
        with self.lock:
            intent = self._add("payment_intent", "pi", amount=amount, currency=currency)
            charge = self._add(
                "charge",
                "ch",
                amount=amount,
                amount_captured=amount if capture else 0,
                amount_refunded=0,
                captured=capture,
                currency=currency,
                disputed=False,
                payment_intent=intent["id"],
                status="succeeded",
            )
            intent.update(latest_charge=charge["id"], status="succeeded" if capture else "requires_capture")
            self._announce("charge.succeeded", charge)
            return str(intent["id"])

    def capture(self, payment: str, amount: int) -> None:
        """Take some or all of a payment that was only authorized."""
        with self.lock:
            charge = self.charge_of(payment)
            charge.update(captured=True, amount_captured=amount)
            self.find("payment_intent", charge["payment_intent"])["status"] = "succeeded"
            self._announce("charge.captured", charge)

    def dispute(self, payment: str) -> None:
        """The customer's bank takes the payment back. Its pending refunds fail, and it takes no more."""
        with self.lock:
            self.charge_of(payment)["disputed"] = True
            for refund in self.refunds_of(payment):
                if refund["status"] == "pending":
                    self.move_refund(refund["id"], "failed", "charge_for_pending_refund_disputed")

    def move_refund(self, refund_id: str, status: str, failure_reason: str = "unknown") -> Record:
        """A refund goes on to another status. One that fails gives its amount back to the charge."""
        with self.lock:
            refund = self.find("refund", refund_id)
            if status not in _NEXT_STATUSES.get(refund["status"], ()):
                raise Refusal(f"A refund that is {refund['status']} cannot become {status}.")
            refund["status"] = status
            if status in _ENDED:
                refund["failure_reason"] = failure_reason
                self.charge_of(refund["charge"])["amount_refunded"] -= refund["amount"]
            self._announce("refund.failed" if status == "failed" else "refund.updated", refund)
            return refund

    def refund(
        self, payment: str, amount: int | None = None, metadata: dict[str, str] | None = None
    ) -> Record:
        """Make a refund, as the API and the Dashboard do. Raises `Refusal`."""
        with self.lock:
            charge = self.charge_of(payment)
            left = charge["amount_captured"] - charge["amount_refunded"]
            if not charge["captured"]:
                raise Refusal("The payment is not captured; cancel it instead.")
            if charge["disputed"]:
                raise Refusal("The charge is disputed, and cannot be refunded.", code="charge_disputed")
            if not left:
                raise Refusal("The charge is refunded in full.", code="charge_already_refunded")
            if amount is not None and amount > left:
                raise Refusal(f"The amount is more than the {left} that is left on the charge.")
            refund = self._add(
                "refund",
                "re",
                amount=amount or left,
                charge=charge["id"],
                currency=charge["currency"],
                metadata=metadata or {},
                payment_intent=charge["payment_intent"],
                status=self.new_refund_status,
            )
            charge["amount_refunded"] += refund["amount"]
            self._announce("refund.created", refund)
            self._announce("charge.refunded", charge)
            return refund

    def refunds_of(self, payment: str) -> list[Record]:
        """Newest first."""
        charge = self.charge_of(payment)["id"]
        return [each for each in self.listed("refund") if each["charge"] == charge]

    def refunded(self, payment: str) -> int:
        """What has gone back to the customer."""
        return sum(each["amount"] for each in self.refunds_of(payment) if each["status"] == "succeeded")

    def charge_of(self, payment: str) -> Record:
        """By its own id, or its PaymentIntent's."""
        if payment.startswith("pi_"):
            payment = self.find("payment_intent", payment)["latest_charge"]
        return self.find("charge", payment)

    def find(self, kind: str, record_id: str) -> Record:
        """Raises `Refusal` if there is none."""
        record = self._records[kind].get(record_id)
        if record is None or not self._is_kept(record):
            raise Refusal(
                f"No such {kind}: {record_id!r}", code="resource_missing", status=HTTPStatus.NOT_FOUND
            )
        return record

    def listed(self, kind: str) -> list[Record]:
        """Newest first."""
        with self.lock:
            return list(filter(self._is_kept, reversed(self._records[kind].values())))

    def _is_kept(self, record: Record) -> bool:
        return bool(record["object"] != "event" or record["created"] > self.now() - _EVENTS_KEPT_S)

    def _add(self, kind: str, prefix: str, **fields: Any) -> Record:
        record_id = f"{prefix}_{secrets.token_hex(12)}"
        self._records[kind][record_id] = {"id": record_id, "object": kind, "created": self.now(), **fields}
        return self._records[kind][record_id]

    def _announce(self, kind: str, record: Record) -> None:
        self._add("event", "evt", type=kind, livemode=False, data={"object": copy.deepcopy(record)})
