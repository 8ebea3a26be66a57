"""One option for each of x402's schemes, and a client that signs them all.

`signed.json` holds payloads that x402 2.25's Solana and TON clients made.
"""

import json
from pathlib import Path

from eth_account import Account
from x402 import x402ClientSync
from x402.mechanisms.evm.batch_settlement.client import BatchSettlementEvmScheme
from x402.mechanisms.evm.exact import ExactEvmClientScheme
from x402.mechanisms.evm.upto import UptoEvmClientScheme
from x402.schemas import (
    PaymentRequirements,
)

EVM, TOKEN, SELLER = "eip155:31337", "0x" + "11" * 20, "0x" + "22" * 20
SAMPLES = json.loads(Path(__file__).with_name("signed.json").read_text())
ASSETS = {(EVM, TOKEN): "usdc"} | {
    (each["asked"]["network"], each["asked"]["asset"]): "usdc" for each in SAMPLES.values()
}
CENTURY_S = 100 * 365 * 86_400


def on_evm(scheme="exact", extra=None, **changes):
    extra = {"name": "USDC", "version": "2", "receiverAuthorizer": SELLER, "facilitatorAddress": SELLER} | (
        extra or {}
    )
    terms = {"network": EVM, "asset": TOKEN, "amount": "10000", "pay_to": SELLER, "max_timeout_seconds": 60}
    return PaymentRequirements(scheme=scheme, extra=extra, **terms | changes)


PERMIT2 = {"assetTransferMethod": "permit2"}
ON_EVM = {
    "eip3009": on_evm(),
    "permit2": on_evm(extra=PERMIT2),
    "upto": on_evm("upto"),
    "deposit": on_evm("batch-settlement"),
    "permit2 deposit": on_evm("batch-settlement", PERMIT2),
}
OPTIONS = ON_EVM | {name: PaymentRequirements(**each["asked"]) for name, each in SAMPLES.items()}


class Gives:
    def __init__(self, payload, scheme="exact"):
        self.payload, self.scheme = payload, scheme

    def create_payment_payload(self, requirements):
        return dict(self.payload)


def new_payer(kind=x402ClientSync):
    payer, account = kind().set_spend_controls(False), Account.create()
    for scheme in (ExactEvmClientScheme, UptoEvmClientScheme, BatchSettlementEvmScheme):
        payer.register(EVM, scheme(account))
    for each in SAMPLES.values():
        payer.register(each["asked"]["network"], Gives(each["payload"]))
    return payer
