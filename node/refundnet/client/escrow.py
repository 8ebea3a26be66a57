"""The clients' calls for ledger money, escrow and claims."""

from refundnet.client.trades import TradeCalls

# What `refundnet` exports from here.
__all__: list[str] = []


class EscrowCalls(TradeCalls):
    pass
