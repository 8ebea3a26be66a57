"""The invariants of cases and their rulings."""

from refundnet_testnet.checks.history import Checker

CHECKERS: dict[str, Checker] = {}
