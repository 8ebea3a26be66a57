"""Ledger money held for a trade until it is settled, and then pulled by its owners."""
