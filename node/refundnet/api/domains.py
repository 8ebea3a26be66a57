"""The parts of the ledger that have routes and explanations of their own."""

from refundnet.api import cases, escrow, membership, packs, payments, threads

DOMAINS = tuple(module.DOMAIN for module in (escrow, cases, threads, payments, packs, membership))
