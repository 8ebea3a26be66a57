"""What x402's requirements, payloads and settle responses mean. Its models check little, so this does."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from x402.schemas import SettleResponse

from refundnet.client.rail import RailReport
from refundnet.x402.payloads import BATCHED, Payload, Requirements, parse_units, read_signed
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.trades import canonical_reference

PENDING = "settlement_pending"
_NONCE = re.compile(r"(0[xX])?[0-9a-fA-F]{64}")


@dataclass(frozen=True)
class Sale:
    """A settled payment. `units` are the token's smallest; `reference` is the same each time it is read."""

    network: str
    token: str
    units: int
    payer: str
    reference: str
    # For the trade's note: the payment's nonce, by which a reconciler knows it, and the seller's terms.
    nonce: str = field(default="", compare=False)
    terms: str = field(default="", compare=False)
    # Where a chain can be asked whether it was paid.
    transaction: str = field(default="", compare=False)


def read_sale(requirements: Requirements, response: SettleResponse, payload: Payload) -> Sale | None:
    """None if nothing was paid, or not yet. Raises `ValueError` for a settlement that makes no sense."""
    is_batched, extra = requirements.scheme == BATCHED, response.extra or {}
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
    reference = sale_reference(requirements.network, transfer, payer)
    nonce = str(authorization_in(payload).get("nonce", ""))
    return Sale(
        network=requirements.network,
        token=requirements.asset,
        units=units,
        payer=payer.strip(),
        reference=reference,
        nonce=canonical_reference(nonce) if _NONCE.fullmatch(nonce) else "",
        transaction=response.transaction.strip(),
    )


def as_signed(requirements: Requirements, response: SettleResponse, payload: Payload) -> SettleResponse:
    """The response, with what an EVM payment's signature fixes taken from the payload.

    Otherwise a facilitator could have a refund sent to an address of its own, or made smaller.
    """
    if not requirements.network.startswith("eip155:"):
        return response
    try:
        signed = read_signed(requirements, payload)
    except ValueError:
        return response
    fixed: dict[str, Any] = {}
    if canonical_reference(response.payer or "") != canonical_reference(signed.payer):
        fixed["payer"] = signed.payer
    if signed.is_eip3009:
        units = min(signed.units, parse_units(requirements.get_amount()))
        fixed.update(amount=str(units), extra=None, network=requirements.network)
    return response.model_copy(update=fixed)


def sale_reference(network: str, transaction: str, payer: str) -> str:
    """It is only ever compared, so it has the one spelling."""
    return canonical_reference(f"{network}:{transaction.strip()}:{payer.strip()}")


def rail_report(response: SettleResponse | None, refusal: str | None = None) -> RailReport:
    """A seller's answer, for the gate. It is never a failure.

    Whatever the seller says, it still holds the signed payment and can settle it until that expires. And
    "nonce already used" most likely means that it has.
    """
    if response is None:
        return RailReport.unknown(refusal or "")
    if response.success:
        return RailReport.paid(response.transaction)
    if response.error_reason == PENDING:
        return RailReport.pending(response.transaction, PENDING)
    return RailReport.unknown(response.error_reason or "")


def authorization_in(payload: Payload) -> dict[str, Any]:
    """An EVM payment's payer, nonce and expiry, with no signature. Empty for other schemes."""
    found = payload.payload.get("authorization") or payload.payload.get("permit2Authorization")
    return found if isinstance(found, dict) else {}


def _fingerprint(*parts: object) -> str:
    return digest(b"x402-payment/1", canonical_reference(json.dumps(parts, sort_keys=True)).encode()).hex()
