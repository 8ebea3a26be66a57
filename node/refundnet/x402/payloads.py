"""What a signed x402 payload lets its holder take. Each scheme has a shape of its own."""

import base64
import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

from x402.schemas import PaymentPayload, PaymentPayloadV1, PaymentRequirements, PaymentRequirementsV1

from refundnet_protocol.amounts import MAX_UNITS

Requirements = PaymentRequirements | PaymentRequirementsV1
Payload = PaymentPayload | PaymentPayloadV1

BATCHED = "batch-settlement"
SCHEMES = ("exact", "upto", BATCHED)

_NUMBER = re.compile(r"[0-9]{1,78}")
_EVM_NONCE = re.compile(r"0x[0-9a-fA-F]{64}")
_EVM_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_SOLANA_SIGNATURE_BYTES = 64
_MAX_TEXT = 200


@dataclass(frozen=True)
class Signed:
    """A signed payment, without its signature. What its payload does not show is left empty."""

    # What tells this payment from the payer's others: its nonce, or else a hash of what was signed.
    nonce: str
    # The most that it takes from the payer.
    units: int
    payer: str = ""
    receiver: str = ""
    valid_before: int | None = None
    # Whether it is an EIP-3009 transfer, whose end an `EvmRail` can read.
    is_eip3009: bool = False
    # A voucher draws on a channel's deposit, and no chain hears of it.
    is_voucher: bool = False


def parse_units(text: object) -> int:
    if not isinstance(text, str) or not _NUMBER.fullmatch(text) or int(text) > MAX_UNITS:
        raise ValueError(
            f"{str(text)[:80]!r} is not an x402 amount, which is a whole number of smallest units"
        )
    return int(text)


def read_signed(requirements: Requirements, payload: Payload) -> Signed:
    """Raises `ValueError` for a scheme or a shape that is not known here."""
    if requirements.scheme not in SCHEMES:
        raise ValueError(f"the scheme {requirements.scheme[:40]!r} is not one of {', '.join(SCHEMES)}")
    price, fields = parse_units(requirements.get_amount()), payload.payload
    try:
        if requirements.scheme == BATCHED:
            return _batched(fields, price)
        if requirements.network.startswith("solana"):
            return Signed(_solana_message_hash(fields["transaction"]), price)
        if requirements.network.startswith("tvm:"):
            return Signed(_hash(base64.b64decode(fields["settlementBoc"], validate=True)), price)
        # A payload with both shapes is a Permit2 one to x402's facilitator.
        if "permit2Authorization" in fields:
            permit = fields["permit2Authorization"]
            return replace(_permit2(permit), receiver=_text(permit["witness"]["to"]))
        if requirements.network.startswith("eip155:"):
            return _eip3009(fields["authorization"])
        return _authorization(fields["authorization"], price)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(
            f"this {requirements.scheme} payload cannot be read ({type(error).__name__}: {str(error)[:120]})"
        ) from error


def _eip3009(signed: dict[str, Any]) -> Signed:
    """A facilitator reads hex loosely, so one nonce could otherwise pass for several."""
    nonce = _text(signed["nonce"])
    if not _EVM_NONCE.fullmatch(nonce):
        raise ValueError("a nonce is 0x and 64 hex digits")
    return Signed(
        nonce=nonce.lower(),
        units=parse_units(str(signed["value"])),
        payer=_evm_address(signed["from"]),
        receiver=_text(signed["to"]),
        valid_before=_number(signed["validBefore"]),
        is_eip3009=True,
    )


def _authorization(signed: dict[str, Any], price: int) -> Signed:
    """x402's version 1 and other chains use EIP-3009's shape too, some with only a payer and a nonce."""
    return Signed(
        nonce=_text(signed["nonce"]),
        units=parse_units(str(signed.get("value", price))),
        payer=_text(signed["from"]),
        receiver=_text(signed["to"]) if "to" in signed else "",
        valid_before=_number(signed["validBefore"]) if "validBefore" in signed else None,
    )


def _permit2(permit: dict[str, Any]) -> Signed:
    return Signed(
        nonce=str(_number(permit["nonce"])),
        units=parse_units(str(permit["permitted"]["amount"])),
        payer=_evm_address(permit["from"]),
        valid_before=_number(permit["deadline"]),
    )


def _batched(fields: dict[str, Any], price: int) -> Signed:
    channel, voucher = fields["channelConfig"], fields["voucher"]
    # A voucher's own amount is the channel's running total, to which x402's client has added the price.
    signed = Signed(
        nonce=_text(f"{voucher['channelId']}:{parse_units(str(voucher['maxClaimableAmount']))}"),
        units=price,
        payer=_text(channel["payer"]),
        receiver=_text(channel["receiver"]),
    )
    if fields["type"] == "voucher":
        return replace(signed, is_voucher=True)
    if fields["type"] != "deposit":
        raise ValueError("it is neither a deposit nor a voucher")
    units, order = parse_units(str(fields["deposit"]["amount"])), fields["deposit"]["authorization"]
    if "erc3009Authorization" in order:
        # The token's nonce is a hash of the channel and the salt.
        salt, until = order["erc3009Authorization"]["salt"], order["erc3009Authorization"]["validBefore"]
        return replace(
            signed,
            nonce=_text(f"{voucher['channelId']}:{salt}"),
            units=max(units, price),
            valid_before=_number(until),
        )
    permit = _permit2(order["permit2Authorization"])
    return replace(permit, units=max(permit.units, units, price), receiver=signed.receiver)


def _solana_message_hash(transaction: str) -> str:
    """The signatures are left out, because the fee payer adds its own later."""
    raw = base64.b64decode(transaction, validate=True)
    return _hash(raw[1 + raw[0] * _SOLANA_SIGNATURE_BYTES :])


def _hash(signed: bytes) -> str:
    if not signed:
        raise ValueError("it is empty")
    return "sha256:" + hashlib.sha256(signed).hexdigest()


def _number(value: object) -> int:
    if not _NUMBER.fullmatch(str(value)):
        raise ValueError("an expiry or a Permit2 nonce is a whole number")
    return int(str(value))


def _evm_address(value: object) -> str:
    if not _EVM_ADDRESS.fullmatch(_text(value)):
        raise ValueError("a payer is 0x and 40 hex digits")
    return str(value)


def _text(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= _MAX_TEXT or not value.isprintable():
        raise ValueError(f"an address or a nonce is a line of 1 to {_MAX_TEXT} characters")
    return value
