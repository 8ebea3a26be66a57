"""The clients' calls for cases and arbitration."""

from refundnet.client.trades import TradeCalls

# What `refundnet` exports from here.
__all__: list[str] = []


class CaseCalls(TradeCalls):
    pass
