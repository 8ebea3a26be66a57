"""The clients' calls for changes of members and policy."""

from refundnet.client.trades import TradeCalls

# What `refundnet` exports from here.
__all__: list[str] = []


class MembershipCalls(TradeCalls):
    pass
