"""The clients' calls for payments, payouts and the next-action gate."""

from refundnet.client.trades import TradeCalls

# What `refundnet` exports from here.
__all__: list[str] = []


class PaymentCalls(TradeCalls):
    pass
