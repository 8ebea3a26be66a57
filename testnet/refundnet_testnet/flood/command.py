"""`refundnet testnet flood`."""

import secrets
import statistics
import time
from dataclasses import astuple, dataclass
from functools import partial
from typing import Annotated

import psutil
import trio
import typer

from refundnet import Client, Key, RefundnetError
from refundnet.cli.output import CommandError, JsonFlag, Status, print_json, say, working
from refundnet.views.pages import MAX_PAGE_ITEMS
from refundnet.web.addresses import parse_address
from refundnet.web.listeners import allow_open_files
from refundnet_protocol.durations import parse_duration
from refundnet_testnet.flood.floods import FLOODS, Target
from refundnet_testnet.network import Network, Plan, running

MEMORY_LIMIT_MB = 512
_MAX_DURATION_MS = 600_000
_PATIENCE_S = 60
_SAMPLE_S = 0.02
_REFUNDS_PER_BATCH = 50
_LONG_NOTE = "x" * 900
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
    """Fill the ledger of four validators, and flood one while an agent sends it refunds.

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
        with working("Filling the ledger"):
            _fill_ledger(network)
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


def _fill_ledger(network: Network) -> None:
    """Until a page of the log or of the graph is as large as it gets. An empty one costs nothing to read."""
    api = network.nodes[0].api
    with (
        Client(api, Key.generate(), timeout=_PATIENCE_S) as seller,
        Client(api, Key.generate(), timeout=_PATIENCE_S) as buyer,
    ):
        offer = partial(seller.offer, payer=buyer.id, amount="0.01", asset="credit", note=_LONG_NOTE)
        for _ in range(MAX_PAGE_ITEMS // _REFUNDS_PER_BATCH):
            offers = (offer(reference=secrets.token_hex(8)) for _ in range(_REFUNDS_PER_BATCH))
            trades = [buyer.accept(each, record=False) for each in offers]
            for receipt in seller.refund_many([(trade, "0.01", trade.id) for trade in trades]):
                if not receipt.accepted:
                    raise CommandError(f"the ledger could not be filled: {receipt.verdict or receipt.status}")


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
