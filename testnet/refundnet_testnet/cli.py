"""`refundnet testnet`. To add a command, write a function and give it a line here."""

from refundnet.cli.table import Command, Table

_NETWORK = "refundnet_testnet.network.commands"

_COMMANDS = {
    "up": Command(f"{_NETWORK}:up", "Start a network on free ports."),
    "status": Command(f"{_NETWORK}:status", "Show each node, and the links that are cut or slow."),
    "down": Command(f"{_NETWORK}:down", "End the network."),
    "kill": Command(f"{_NETWORK}:kill", "Kill a node."),
    "wipe": Command(f"{_NETWORK}:wipe", "Kill a node, and delete all but its keys and settings."),
    "start": Command(f"{_NETWORK}:start", "Start a stopped node."),
    "pause": Command(f"{_NETWORK}:pause", "Freeze a node."),
    "resume": Command(f"{_NETWORK}:resume", "Let a paused node go on."),
    "partition": Command(f"{_NETWORK}:partition", "Cut the connections between groups of nodes."),
    "slow": Command(f"{_NETWORK}:slow", "Delay the links between nodes."),
    "heal": Command(f"{_NETWORK}:heal", "End the partition and every delay."),
    "fund": Command("refundnet_testnet.funding:fund", "Issue ledger money to an agent."),
    "market": Command(
        "refundnet_testnet.market.command:market", "Run thirty unattended agents, and audit their books."
    ),
    "sim": Command(
        "refundnet_testnet.sim.command:sim", "Run the node's core under seeded faults, on a virtual clock."
    ),
    "bench": Command("refundnet_testnet.bench.command:bench", "Measure speed, latency, memory and disk."),
    "flood": Command("refundnet_testnet.flood.command:flood", "Measure a node's memory while it is flooded."),
    "chaos": Command(
        "refundnet_testnet.chaos.command:chaos", "Run agents against real nodes under seeded faults."
    ),
}

app = Table("Start, break and measure a local network.\n\nExample: refundnet testnet up --dir net", _COMMANDS)
