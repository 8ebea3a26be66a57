"""The ledger's whole state at a fixed height, in pieces that a stranger can check one by one."""
