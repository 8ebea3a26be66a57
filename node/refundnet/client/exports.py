"""The public names that belong to no one domain."""

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.errors import ApiError, NotFound, Pending, Refused, Unreachable
from refundnet.views.receipts import Event, OperationStatus, Receipt
from refundnet.views.trades import Offer, Trade, TradeRecord
from refundnet_protocol.ledger.verdicts import Verdict

__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "Event",
    "NotFound",
    "Offer",
    "OperationStatus",
    "Pending",
    "Receipt",
    "Refused",
    "Trade",
    "TradeRecord",
    "Unreachable",
    "Verdict",
]
