"""x402 payments on the ledger, through the official package's models and hooks."""

try:
    import x402 as _x402  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('refundnet.x402 needs its extra: pip install "refundnet[x402]"') from error

from refundnet.x402.buyer import Buyer, Paying
from refundnet.x402.journal import Note
from refundnet.x402.seller import Seller
from refundnet.x402.settlements import Sale, rail_report, read_sale
from refundnet.x402.terms import RefundTerms, read_terms

__all__ = [
    "Buyer",
    "Note",
    "Paying",
    "RefundTerms",
    "Sale",
    "Seller",
    "rail_report",
    "read_sale",
    "read_terms",
]
