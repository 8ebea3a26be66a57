"""The invariants of refund requests."""

from refundnet_testnet.checks.history import Checker

CHECKERS: dict[str, Checker] = {}
