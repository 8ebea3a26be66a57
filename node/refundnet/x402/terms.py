"""A seller's refund terms, as an x402 extension in its 402 answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger.trades import MAX_REFUNDS

EXTENSION = "refundnet"
# The text goes into each sale's note, beside the payment's nonce.
MAX_TEXT_BYTES = 800

_FIELDS = {"seller": "string", "refundsFailures": "boolean", "maxRefunds": "integer", "text": "string"}


@dataclass(frozen=True)
class RefundTerms:
    """What a seller says of refunds. It is that seller's own word, and is not signed."""

    # The agent that records the sale.
    seller: str
    # Whether a request that is charged for and then fails is refunded in full, unasked.
    refunds_failures: bool
    max_refunds: int = 1
    text: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.seller, str) or not isinstance(self.refunds_failures, bool):
            raise TypeError("seller is an agent's id, and refunds_failures is True or False")
        from_did(self.seller)
        if type(self.max_refunds) is not int or not 1 <= self.max_refunds <= MAX_REFUNDS:
            raise ValueError(f"max_refunds is a whole number from 1 to {MAX_REFUNDS}")
        if not isinstance(self.text, str) or len(self.text.encode()) > MAX_TEXT_BYTES:
            raise ValueError(f"the terms are a text of at most {MAX_TEXT_BYTES} bytes")

    def as_extensions(self) -> dict[str, Any]:
        """The value of a route's `extensions`."""
        info = {
            "seller": self.seller,
            "refundsFailures": self.refunds_failures,
            "maxRefunds": self.max_refunds,
            "text": self.text,
        }
        properties = {name: {"type": kind} for name, kind in _FIELDS.items()}
        schema = {"type": "object", "properties": properties, "required": list(_FIELDS)}
        return {EXTENSION: {"info": info, "schema": schema}}


def read_terms(extensions: Mapping[str, Any] | None) -> RefundTerms | None:
    """The terms in a 402 answer's `extensions`. None if it states none, or they make no sense."""
    try:
        info = (extensions or {})[EXTENSION]["info"]
        return RefundTerms(
            seller=info["seller"],
            refunds_failures=info["refundsFailures"],
            max_refunds=info["maxRefunds"],
            text=info["text"],
        )
    except (LookupError, TypeError, ValueError):
        return None
