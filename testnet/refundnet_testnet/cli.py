"""`refundnet testnet`. To add a command, write a function and give it a line in `COMMANDS`."""

from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from refundnet.cli.root import keep_examples_whole

_NETWORK = "refundnet_testnet.network.commands"

COMMANDS = {
    "up": (_NETWORK, "Start a network on free ports."),
    "status": (_NETWORK, "Show each node, and the links that are cut or slow."),
    "down": (_NETWORK, "End the network."),
    "kill": (_NETWORK, "Kill a node."),
    "wipe": (_NETWORK, "Kill a node, and delete all but its keys and settings."),
    "start": (_NETWORK, "Start a stopped node."),
    "pause": (_NETWORK, "Freeze a node."),
    "resume": (_NETWORK, "Let a paused node go on."),
    "partition": (_NETWORK, "Cut the connections between groups of nodes."),
    "slow": (_NETWORK, "Delay the links between nodes."),
    "heal": (_NETWORK, "End the partition and every delay."),
    "fund": ("refundnet_testnet.funding", "Issue ledger money to an agent."),
    "sim": ("refundnet_testnet.sim.command", "Run the node's core under seeded faults, on a virtual clock."),
    "bench": ("refundnet_testnet.bench.command", "Measure speed, latency, memory and disk."),
    "flood": ("refundnet_testnet.flood.command", "Measure a node's memory while it is flooded."),
    "chaos": ("refundnet_testnet.chaos.command", "Run agents against real nodes under seeded faults."),
}
"""Each command's module and summary. The function there has the command's name."""


class _LazyGroup(TyperGroup):
    """Lists every command, but imports only the one that runs: a fault by hand should be quick."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.commands[args[0]] = load(args[0])
        return super().resolve_command(ctx, args)


def load(name: str) -> Any:
    module, summary = COMMANDS[name]
    alone = typer.Typer(add_completion=False, rich_markup_mode=None)
    alone.command(name, short_help=summary)(getattr(import_module(module), name))
    command = typer.main.get_command(alone)
    keep_examples_whole(command)
    return command


app = typer.Typer(
    cls=_LazyGroup,
    help="Start, break and measure a local network.\n\nExample: refundnet testnet up --dir net",
)
for _name, (_, _summary) in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)
