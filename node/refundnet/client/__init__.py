"""`Client` and `AsyncClient`. Each part of the ledger has a module of calls; `clients.py` joins them."""
