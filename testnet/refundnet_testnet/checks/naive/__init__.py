"""The refund rules again, written for plainness and not for speed. They share no algorithm with the ledger.

`Book` notes down what the log says happened. `graph` and `gates` work every answer out afresh from it.

It takes from the log which trades were recorded, how cases were decided, how escrows ended, what was claimed
and which changes passed.
"""
