"""The refund rules again, written for plainness and not for speed. They share no algorithm with the ledger.

`Book` notes down what the log says happened. `graph` and `gates` work every answer out afresh from it.
"""
