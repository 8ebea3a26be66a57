"""Payments on other rails: payouts of refunds, and the next-action gate."""
