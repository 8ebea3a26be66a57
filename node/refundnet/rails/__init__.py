"""Moving real money for the ledger's payments, and keeping the ledger true to what moved.

The rails need their extras: `refundnet.rails.evm.EvmRail` and `refundnet.rails.stripe.StripeRail`.
"""

from refundnet.client.rail import Changes, Incoming, Rail, opened_at, stamp
from refundnet.rails.errors import RailError, RailUnreachable
from refundnet.rails.reconciler import Progress, Reconciler

__all__ = [
    "Changes",
    "Incoming",
    "Progress",
    "Rail",
    "RailError",
    "RailUnreachable",
    "Reconciler",
    "opened_at",
    "stamp",
]
