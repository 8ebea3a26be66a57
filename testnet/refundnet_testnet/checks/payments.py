"""The invariants of payments and payouts."""

from refundnet_testnet.checks.history import Checker

CHECKERS: dict[str, Checker] = {}
