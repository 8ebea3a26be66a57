"""Agents agree on refunds, with no central authority."""

from refundnet.errors import RefundnetError
from refundnet.files.keys import Key

__all__ = ["Key", "RefundnetError"]
