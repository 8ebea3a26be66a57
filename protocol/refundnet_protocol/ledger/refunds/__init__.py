"""Refunds: the gates that judge one, and the bookkeeping of value going back."""
