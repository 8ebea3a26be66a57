"""What x402's requirements, payloads and settle responses mean. Its models check little, so this does."""

import json
import re
from dataclasses import dataclass
from typing import Any

from x402.schemas import (
    PaymentPayload,
    PaymentPayloadV1,
    PaymentRequirements,
    PaymentRequirementsV1,
    SettleResponse,
)

from refundnet.client.rail import RailReport
from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.trades import canonical_reference

Requirements = PaymentRequirements | PaymentRequirementsV1
Payload = PaymentPayload | PaymentPayloadV1

_PENDING = "settlement_pending"
_BATCHED = "batch-settlement"
_UNITS = re.compile(r"[0-9]{1,78}")


@dataclass(frozen=True)
class Sale:
    """A settled payment. `units` are the token's smallest; `reference` is the same each time it is read."""

    network: str
    token: str
    units: int
    payer: str
    reference: str


def parse_units(text: object) -> int:
    if not isinstance(text, str) or not _UNITS.fullmatch(text) or int(text) > MAX_UNITS:
        raise ValueError(
            f"{str(text)[:80]!r} is not an x402 amount, which is a whole number of smallest units"
        )
    return int(text)


def read_sale(requirements: Requirements, response: SettleResponse, payload: Payload) -> Sale | None:
    """None if nothing was paid, or not yet. Raises `ValueError` for a settlement that makes no sense."""
    is_batched, extra = requirements.scheme == _BATCHED, response.extra or {}
    if not response.success or (is_batched and payload.payload.get("type") == "refund"):
        return None
    if response.network != requirements.network:
        raise ValueError(f"it settled on {response.network[:80]!r}, not on {requirements.network[:80]!r}")
    # In a batch, `amount` is the deposit that funds many payments, if it is anything.
    reported = extra.get("chargedAmount", None if is_batched else response.amount or None)
    most = parse_units(requirements.get_amount())
    units = most if reported is None else parse_units(reported)
    if units > most:
        raise ValueError(f"it settled {units} units, and only {most} were asked for")
    if units == 0:
        return None
    payer = response.payer or authorization_in(payload).get("from")
    if not isinstance(payer, str) or not payer.strip():
        raise ValueError("neither the settlement nor the payload names a payer to refund")
    # One transaction can carry several buyers' payments, and a voucher has no transaction at all.
    transfer = response.transaction.strip() or _fingerprint(payload.payload, extra.get("channelState"))
    reference = canonical_reference(f"{requirements.network}:{transfer}:{payer.strip()}")
    return Sale(requirements.network, requirements.asset, units, canonical_reference(payer), reference)


def rail_report(response: SettleResponse | None, refusal: str | None = None) -> RailReport:
    """A seller's answer, for the gate. It is never a failure.

    Whatever the seller says, it still holds the signed payment and can settle it until that expires. And
    "nonce already used" most likely means that it has.
    """
    if response is None:
        return RailReport.unknown(refusal or "")
    if response.success:
        return RailReport.paid(response.transaction)
    if response.error_reason == _PENDING:
        return RailReport.pending(response.transaction, _PENDING)
    return RailReport.unknown(response.error_reason or "")


def authorization_in(payload: Payload) -> dict[str, Any]:
    """An EVM payment's payer, nonce and expiry, with no signature. Empty for other schemes."""
    found = payload.payload.get("authorization") or payload.payload.get("permit2Authorization")
    return found if isinstance(found, dict) else {}


def _fingerprint(*parts: object) -> str:
    return digest(b"x402-payment/1", canonical_reference(json.dumps(parts, sort_keys=True)).encode()).hex()
