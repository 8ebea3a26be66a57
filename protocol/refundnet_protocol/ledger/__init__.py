"""The ledger: a pure state machine from ordered operations and a clock to receipts.

Imports run one way. Each line below uses only the lines under it, and import-linter holds them to that.

    machine, overdue             run a commit
    actions, rights, hooks       the tables: what an agent can do, with which keys, and what follows from what
    recording, claims, audience  what spans several domains
    reserves                     ledger money that tokens back: deposits and redemptions
    requests, payments, offers   refund requests and their guards; payments on other rails; proposed offers
    cases                        arbitration
    escrow                       ledger money that is held for a trade
    membership                   validators, the policy, sponsors and names
    refunds, accounts            the gates, and the approval of a refund; an account's keys
    the base                     state, log, clock, deadlines, agents, money, trades, records and graph

Each domain's folder holds its records, its reasons and its rules. A domain reaches one above it only through
`hooks`. To follow a refund, read `refunds.gates`, then `refunds.approval`, then `hooks`.
"""
