"""An x402 scheme and facilitator for a token that lives in memory. It checks no signature: it is a toy."""

import secrets
from collections import Counter
from typing import Any

from x402.schemas import (
    AssetAmount,
    PaymentPayload,
    PaymentRequirements,
    SettleResponse,
    SupportedKind,
    SupportedResponse,
    VerifyResponse,
)

NETWORK, TOKEN = "local:1", "0xc0ffee"


class Scheme:
    """Both sides of `exact`: the buyer's, which pays from `address`, and the seller's."""

    scheme = "exact"
    default_asset_transfer_method = "default"

    def __init__(self, address: str = "") -> None:
        self.address = address
        self.payment_flows = {"default": {"supported": ("authorization",), "default": "authorization"}}

    def create_payment_payload(self, requirements: PaymentRequirements) -> dict[str, Any]:
        return {"authorization": {"from": self.address, "nonce": "0x" + secrets.token_hex(32)}}

    def parse_price(self, price: str, network: str) -> AssetAmount:
        return AssetAmount(amount=price, asset=TOKEN)

    def enhance_payment_requirements(self, requirements: PaymentRequirements, *_: Any) -> PaymentRequirements:
        return requirements


class Facilitator:
    def __init__(self, balances: dict[str, int]) -> None:
        self.balances = Counter(balances)
        # By nonce, its transaction.
        self.settled: dict[str, str] = {}

    def transfer(self, nonce: str, sender: str, receiver: str, units: int) -> str:
        if nonce not in self.settled:
            self.balances.update({sender: -units, receiver: units})
            self.settled[nonce] = "0x" + secrets.token_hex(32)
        return self.settled[nonce]

    def get_supported(self) -> SupportedResponse:
        return SupportedResponse(kinds=[SupportedKind(x402_version=2, scheme="exact", network=NETWORK)])

    async def verify(self, payload: PaymentPayload, requirements: PaymentRequirements) -> VerifyResponse:
        payer = payload.payload["authorization"]["from"]
        return VerifyResponse(is_valid=self.balances[payer] >= int(requirements.amount), payer=payer)

    async def settle(self, payload: PaymentPayload, requirements: PaymentRequirements) -> SettleResponse:
        signed = payload.payload["authorization"]
        sent = self.transfer(signed["nonce"], signed["from"], requirements.pay_to, int(requirements.amount))
        return SettleResponse(success=True, transaction=sent, network=NETWORK, payer=signed["from"])
