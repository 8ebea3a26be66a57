"""The JSON shapes of ledger money, escrow and claims."""
