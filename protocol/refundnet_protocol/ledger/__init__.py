"""The ledger: a pure state machine from ordered operations and a clock to receipts.

Imports run one way. Each line below uses only the lines under it, and import-linter holds them to that.

    machine, overdue             run a commit
    actions, hooks               the two tables: what an agent can do, and what follows from what
    recording, claims, audience  what spans several domains
    reserves                     ledger money that tokens back: deposits and redemptions
    requests, payments           refund requests and their guards; purchases and payouts on other rails
    cases                        arbitration
    escrow                       ledger money that is held for a trade
    membership                   validators, the policy and sponsors
    refunds                      the gates, and the approval of a refund
    the base                     state, log, clock, deadlines, agents, money, trades, records and graph

Each domain's folder holds its records, its reasons and its rules. A domain reaches one above it only through
`hooks`. To follow a refund, read `refunds.gates`, then `refunds.approval`, then `hooks`.
"""
