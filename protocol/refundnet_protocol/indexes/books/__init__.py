"""Each agent's books: every movement of its money and its debts, with running figures.

index      builds them from the log
posting    what each entry of the log moves
escrows    the same, for money that the ledger holds for a trade
journal    how movements are stored and read
movements  what a movement is
"""
