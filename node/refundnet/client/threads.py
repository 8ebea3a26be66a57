"""The clients' calls for refund requests."""

from refundnet.client.trades import TradeCalls

# What `refundnet` exports from here.
__all__: list[str] = []


class ThreadCalls(TradeCalls):
    pass
