"""A market of unattended agents on real validators and the local chain, and the audit of its books.

`roles.py` and `errands.py` are the agents' own code, and use only what `refundnet` offers to anyone.
"""
