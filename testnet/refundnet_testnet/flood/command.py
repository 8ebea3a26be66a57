"""`refundnet testnet flood`."""

import secrets
import statistics
import time
from dataclasses import astuple, dataclass
from typing import Annotated

import psutil
import trio
import typer

from refundnet import Client, Key, RefundnetError
from refundnet.cli.output import CommandError, JsonFlag, Status, print_json, say, working
from refundnet.server.addresses import parse_address
from refundnet.server.listeners import allow_open_files
from refundnet_protocol.durations import parse_duration
from refundnet_testnet.flood.floods import FLOODS, Target
from refundnet_testnet.network import Network, Plan, running

MEMORY_LIMIT_MB = 512
_MAX_DURATION_MS = 600_000
_PATIENCE_S = 60
_SAMPLE_S = 0.02
_ROW = "{:<18}{:>8}{:>10}{:>8}{:>8}{:>10}"


@dataclass(frozen=True)
class Outcome:
    flood: str
    peak_mb: int
    approved: int
    failed: int
    p50_ms: int | None
    worst_ms: int | None


def flood(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="FLOOD", help=f"By default all: {', '.join(FLOODS)}.")
    ] = None,
    duration: Annotated[str, typer.Option(metavar="DURATION", help="Of each flood.")] = "10s",
    as_json: JsonFlag = False,
) -> None:
    """Start four validators, and flood one while an agent sends it refunds from the same address.

    It prints that node's peak memory and how the refunds fared. Exit status 1 means that one failed, or
    that the node passed 512 MB.

    Example: refundnet testnet flood requests peer-tiny-frames --duration 5s
    """
    duration_ms = parse_duration(duration)
    if duration_ms > _MAX_DURATION_MS:
        raise CommandError("--duration: the limit is 10m")
    if unknown := set(names or ()) - FLOODS.keys():
        raise CommandError(f"there is no flood {min(unknown)!r}; choose from {', '.join(FLOODS)}")
    outcomes: list[Outcome] = []
    if not as_json:
        say(_ROW.format("Flood", "Peak MB", "Approved", "Failed", "p50 ms", "Worst ms"), "bold")
    with running(Plan(direct=True)) as network:
        for name in ["none", *(names or FLOODS)]:
            with working(f"Flood: {name}"):
                if len(outcomes) > 1:
                    # Otherwise this flood would be blamed for the last one's backlog and memory.
                    network.kill(0)
                    network.start(0)
                network.wait_ready()
                outcomes.append(endure(network, name, duration_ms / 1000))
            if not as_json:
                say(_ROW.format(*map(str, astuple(outcomes[-1]))))
    if as_json:
        print_json(outcomes)
    if any(outcome.failed or outcome.peak_mb > MEMORY_LIMIT_MB for outcome in outcomes):
        raise typer.Exit(Status.REFUSED)


def endure(network: Network, name: str, duration_s: float) -> Outcome:
    """Floods node 0 for that long, and until at least one refund has had its answer after that."""
    allow_open_files()
    node, process = network.nodes[0], psutil.Process(network.status()[0].pid)
    peak_bytes, latencies_ms, failures = 0, list[float](), list[str]()

    def send_refunds() -> None:
        until, is_last = time.monotonic() + duration_s, False
        while not is_last:
            is_last = time.monotonic() >= until
            try:
                latencies_ms.append(_refund_ms(seller, buyer))
            except RefundnetError as error:
                failures.append(str(error))

    async def watch_memory() -> None:
        nonlocal peak_bytes
        while True:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            await trio.sleep(_SAMPLE_S)

    async def run(target: Target) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch_memory)
            if name in FLOODS:
                nursery.start_soon(FLOODS[name], target)
            await trio.to_thread.run_sync(send_refunds)
            nursery.cancel_scope.cancel()

    with (
        Client(node.api, Key.generate(), timeout=_PATIENCE_S) as seller,
        Client(node.api, Key.generate(), timeout=_PATIENCE_S) as buyer,
    ):
        status = seller.status()
        ports = (parse_address(where).port for where in (node.api.removeprefix("http://"), node.p2p))
        trio.run(
            run, Target(next(ports), next(ports), bytes.fromhex(status.network), status.height, status.epoch)
        )
    p50_ms, worst_ms = (
        round(pick(latencies_ms)) if latencies_ms else None for pick in (statistics.median, max)
    )
    return Outcome(name, peak_bytes >> 20, len(latencies_ms), len(failures), p50_ms, worst_ms)


def _refund_ms(seller: Client, buyer: Client) -> float:
    reference = secrets.token_hex(8)
    offer = seller.offer(payer=buyer.id, amount="1", asset="credit", reference=reference)
    trade = buyer.accept(offer, record=False)
    started = time.monotonic()
    receipt = seller.refund(trade, "1", idempotency_key=reference)
    if not receipt.accepted:
        raise RefundnetError(f"the refund is {receipt.verdict or receipt.status}")
    return (time.monotonic() - started) * 1000
