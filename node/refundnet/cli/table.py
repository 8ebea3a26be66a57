"""Every command. Only the one that runs is imported, so a client command never pays for libp2p or FastAPI.

A target is `module:name`, where the name is a function (one command), a `typer.Typer` (a group), or a `Table`
(a group whose commands are too slow to import together). A group is named `app`.
A command's docstring is its help, and ends with a paragraph that starts with "Example".
"""

from typing import NamedTuple


class Command(NamedTuple):
    target: str
    summary: str


class Table(NamedTuple):
    help: str
    commands: dict[str, Command]


COMMANDS = {
    "demo": Command("refundnet_testnet.demo:demo", "Watch four local validators judge refunds."),
    "key": Command("refundnet.cli.commands.key:app", "Make and name keys; add workers, rotate and recover."),
    "name": Command("refundnet.cli.commands.name:app", "Publish a name, and look up other agents' names."),
    "tasks": Command("refundnet.cli.commands.tasks:tasks", "List all that waits for an agent."),
    "trade": Command("refundnet.cli.commands.trade:app", "Offer, accept and read trades."),
    "refund": Command(
        "refundnet.cli.commands.refund:refund", "Refund a trade, or ask what a refund would get."
    ),
    "claim": Command("refundnet.cli.commands.claim:claim", "Pull what a trade owes you."),
    "statement": Command(
        "refundnet.cli.commands.statement:statement", "Show an agent's books for a period, or save them."
    ),
    "escrow": Command("refundnet.cli.commands.escrow:app", "Lock ledger money for a trade, and settle it."),
    "money": Command(
        "refundnet.cli.commands.money:app", "Read balances, and give, issue or redeem ledger money."
    ),
    "request": Command("refundnet.cli.commands.request:app", "Ask for a refund, and answer those who ask."),
    "case": Command("refundnet.cli.commands.case:app", "Open, read and decide cases."),
    "gate": Command("refundnet.cli.commands.gate:app", "Ask whether a payment may be made again."),
    "payout": Command("refundnet.cli.commands.payout:app", "Follow refunds that are paid on another rail."),
    "status": Command("refundnet.cli.commands.status:status", "Show how a node stands."),
    "explain": Command(
        "refundnet.cli.commands.explain:explain", "Say what an id is, and why it got its verdict."
    ),
    "graph": Command("refundnet.cli.commands.graph:graph", "Show the refund graph as text, JSON or DOT."),
    "events": Command("refundnet.cli.commands.events:events", "Print receipts and notices, or follow them."),
    "export": Command("refundnet.cli.commands.export:export", "Write an evidence pack."),
    "verify": Command("refundnet.cli.commands.verify:verify", "Check an evidence pack, with no network."),
    "agent": Command("refundnet.cli.commands.agent:app", "Run an agent for a program in any language."),
    "mcp": Command("refundnet.cli.commands.mcp:mcp", "Serve an agent's tools over MCP."),
    "replay": Command("refundnet.cli.commands.replay:replay", "Run a refund history through the rules."),
    "genesis": Command(
        "refundnet.cli.commands.genesis:app", "Found a network from its members' public keys."
    ),
    "node": Command("refundnet.cli.commands.node:app", "Run a validator or a follower."),
    "member": Command(
        "refundnet.cli.commands.member:app", "Change the validators, arbiters or policy by vote."
    ),
    "audit": Command(
        "refundnet.cli.commands.audit:audit", "Run a node's history again, and check all of it."
    ),
    "testnet": Command("refundnet_testnet.cli:app", "Start, break and measure a local network."),
}
