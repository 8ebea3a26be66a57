"""`Client` and `AsyncClient`. `refundnet` exports what each of these modules lists in its `__all__`."""

# ruff: noqa: F403
from refundnet.client import cases, escrow, exports, membership, packs, payments, threads
from refundnet.client.cases import *
from refundnet.client.escrow import *
from refundnet.client.exports import *
from refundnet.client.membership import *
from refundnet.client.packs import *
from refundnet.client.payments import *
from refundnet.client.threads import *

EXPORTS = frozenset(
    name
    for module in (exports, escrow, cases, threads, payments, packs, membership)
    for name in module.__all__
)
