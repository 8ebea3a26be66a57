"""The clients' calls for proofs and evidence packs."""

from refundnet.client.trades import TradeCalls

# What `refundnet` exports from here.
__all__: list[str] = []


class PackCalls(TradeCalls):
    pass
