"""`refundnet demo`."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from refundnet.cli.output import JsonFlag, print_json, say, warn, working
from refundnet_testnet.demo import arbitration, crash, market, payments, refunds, requests
from refundnet_testnet.demo.stage import BOUND, LOOP_ALLOWANCE, Stage
from refundnet_testnet.network import Plan, running
from refundnet_testnet.rails.extras import need_chain

POLICY = {"assets": {"credit": {"loop_allowance": LOOP_ALLOWANCE}}}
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


class Rail(StrEnum):
    EVM = "evm"


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the network up afterwards, for its dashboard, until Ctrl-C.")
    ] = False,
    rail: Annotated[
        Rail | None, typer.Option(help="Move tokens on a local chain instead. It needs the extra `chain`.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Start four validators on this machine, have agents refund each other, and clean up.

    Every verdict shown is what a node answered.

    Example: refundnet demo --keep
    """
    if rail:
        need_chain()
    with ExitStack() as closing:
        chapters: Sequence[Callable[[Stage], None]] = CHAPTERS
        plan = Plan(bound=BOUND, policy=POLICY, direct=True)
        if rail:
            with working("Starting a local chain"):
                from refundnet_testnet.demo.tokens import TokenStory

                story = TokenStory(closing)
            chapters, plan = (story.refund, story.escrow), replace(plan, policy=story.policy)
        with working("Starting four validators"):
            network = closing.enter_context(running(plan))
        if not as_json:
            say("Four validators are running, each a process of its own. Three must agree on every verdict.")
        stage = Stage(network, closing, quiet=as_json)
        for play in (*chapters, refunds.open_halt) if keep else chapters:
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
