"""The ledger: a pure state machine from ordered operations and a clock to receipts.

`machine.Ledger` runs commits. `actions` is the table of all that an agent can do; each domain's folder
holds its records, its reasons and its rules.
"""
