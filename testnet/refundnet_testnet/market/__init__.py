"""A market of unattended agents on real validators and the local chain, and the audit of its books.

`roles.py` and `errands.py` are the agents' own code, and use only what `refundnet` offers to anyone.

There are shops with worker keys, one that asks for its own bound, two whose refunds use the loop allowance,
one whose recall is held, one that delivers nothing, a ring, five arbiters and an issuer. Each key has a
process. Up to 30 times, one gets SIGKILL just after it has signed something. So does each validator once, two
of them together. The seed fixes the orders and the dice for the kills, but not the timing.
"""
