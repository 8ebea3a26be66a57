"""Agents agree on refunds, with no central authority.

Here is what a program makes, catches or passes around. The other results of calls are in `refundnet.views`.
Each name is imported on first use: a node, and a command that talks to none, should not pay for httpx.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "refundnet.agent": ("Agent",),
    "refundnet.client.clients": ("AsyncClient", "Client"),
    "refundnet.client.errors": (
        "ApiError",
        "FalseAnswer",
        "NotFound",
        "Pending",
        "Refused",
        "RolledBack",
        "Unreachable",
        "Unreadable",
    ),
    "refundnet.client.packs": ("NotCertified",),
    "refundnet.client.rail": ("RailReport",),
    "refundnet.client.wallet": ("AsyncWallet", "Wallet"),
    "refundnet.errors": ("RefundnetError", "SignerError"),
    "refundnet.files.ssh_agent": ("SshAgentKey",),
    "refundnet_protocol.keys": ("Signer",),
    "refundnet.views.facts": ("judge_facts",),
    "refundnet.files.keys": ("EncryptionKey", "Key"),
    "refundnet.packs": ("FalsePack", "verify_pack"),
    "refundnet.views.cases": ("Ruling",),
    "refundnet.views.payments": ("Attempt",),
    "refundnet.views.receipts": ("Receipt",),
    "refundnet.views.trades": ("Offer", "Trade"),
    "refundnet_protocol.ledger.verdicts": ("Verdict",),
}

if TYPE_CHECKING:
    from refundnet.agent import Agent as Agent
    from refundnet.client.clients import AsyncClient as AsyncClient
    from refundnet.client.clients import Client as Client
    from refundnet.client.errors import ApiError as ApiError
    from refundnet.client.errors import FalseAnswer as FalseAnswer
    from refundnet.client.errors import NotFound as NotFound
    from refundnet.client.errors import Pending as Pending
    from refundnet.client.errors import Refused as Refused
    from refundnet.client.errors import RolledBack as RolledBack
    from refundnet.client.errors import Unreachable as Unreachable
    from refundnet.client.errors import Unreadable as Unreadable
    from refundnet.client.packs import NotCertified as NotCertified
    from refundnet.client.rail import RailReport as RailReport
    from refundnet.client.wallet import AsyncWallet as AsyncWallet
    from refundnet.client.wallet import Wallet as Wallet
    from refundnet.errors import RefundnetError as RefundnetError
    from refundnet.errors import SignerError as SignerError
    from refundnet.files.keys import EncryptionKey as EncryptionKey
    from refundnet.files.keys import Key as Key
    from refundnet.files.ssh_agent import SshAgentKey as SshAgentKey
    from refundnet.packs import FalsePack as FalsePack
    from refundnet.packs import verify_pack as verify_pack
    from refundnet.views.cases import Ruling as Ruling
    from refundnet.views.facts import judge_facts as judge_facts
    from refundnet.views.payments import Attempt as Attempt
    from refundnet.views.receipts import Receipt as Receipt
    from refundnet.views.trades import Offer as Offer
    from refundnet.views.trades import Trade as Trade
    from refundnet_protocol.keys import Signer as Signer
    from refundnet_protocol.ledger.verdicts import Verdict as Verdict
else:
    __all__ = sorted(name for names in _MODULES.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
