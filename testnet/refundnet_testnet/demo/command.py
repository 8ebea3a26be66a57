"""`refundnet demo`."""

import threading
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from refundnet.cli.output import JsonFlag, print_json, say, warn, working
from refundnet_testnet.demo import arbitration, crash, market, payments, refunds, requests
from refundnet_testnet.demo.stage import BOUND, LOOP_ALLOWANCE, Stage
from refundnet_testnet.network import Plan, running

_POLICY = {"assets": {"credit": {"loop_allowance": LOOP_ALLOWANCE}}}
CHAPTERS = (
    refunds.once,
    refunds.race,
    market.play,
    refunds.halt,
    arbitration.play,
    requests.play,
    payments.play,
    crash.play,
)


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the network up afterwards, for its dashboard, until Ctrl-C.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Start four validators on this machine, have agents refund each other, and clean up.

    Every verdict shown is what a node answered.

    Example: refundnet demo --keep
    """
    with ExitStack() as closing:
        with working("Starting four validators"):
            network = closing.enter_context(running(Plan(bound=BOUND, policy=_POLICY, direct=True)))
        if not as_json:
            say("Four validators are running, each a process of its own. Three must agree on every verdict.")
        stage = Stage(network, closing, quiet=as_json)
        for play in (*CHAPTERS, refunds.open_halt) if keep else CHAPTERS:
            play(stage)
        if as_json:
            print_json({"nodes": network.apis, "chapters": stage.chapters})
        else:
            say()
        if keep:
            with suppress(KeyboardInterrupt):
                (warn if as_json else say)(f"The dashboard is at {network.apis[0]}/ until you press Ctrl-C.")
                threading.Event().wait()
    if not as_json:
        say("The network is down. For one of your own: refundnet testnet up --dir net")
