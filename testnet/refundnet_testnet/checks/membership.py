"""The invariants of changes of validators, policy and admission."""

from refundnet_testnet.checks.history import Checker

CHECKERS: dict[str, Checker] = {}
