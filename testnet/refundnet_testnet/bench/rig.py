"""Real validators with default settings, whose ledger holds trades that are waiting to be refunded."""

import os
import shutil
import threading
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import psutil

from refundnet import Client, Key
from refundnet.files.genesis import load_genesis
from refundnet.server.home import Home
from refundnet.server.storage import SqliteStore
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.trades import Trade
from refundnet_protocol.operation import Operation
from refundnet_testnet.bench.load import offer
from refundnet_testnet.bench.market import BATCH, BOUND, Market, Orders
from refundnet_testnet.bench.past import Past
from refundnet_testnet.network import Network, Plan, running

Figures = dict[str, Any]
_SAMPLE_S = 0.25


class Rig:
    def __init__(self, network: Network, singles: int, batched: int) -> None:
        self.network = network
        genesis = load_genesis(network.genesis_file)
        self._market = market = Market(genesis.network)
        self._unrefunded = {1: market.orders(singles, 1), BATCH: market.orders(batched, BATCH)}
        everyone = range(len(network.nodes))
        network.wipe(*everyone)
        keys = [Key.load(node.key_file) for node in network.nodes]
        first, *others = (Home(node.home).database_file for node in network.nodes)
        with closing(Past(genesis, keys, first)) as past:
            orders = [*_by_seller(self._unrefunded[1]), *self._unrefunded[BATCH]]
            past.run(market.recording(each, past.ledger.epoch) for each in orders)
            past.rest()
        for key, path in zip(keys[1:], others, strict=True):
            shutil.copytree(first.parent, path.parent)
            with closing(SqliteStore(path, genesis.network, keys[0].public)) as store:
                store.assign_to(key.public)
        # Otherwise the copies would be written out in the middle of a measurement.
        os.sync()
        network.start(*everyone)
        network.wait_ready()

    def processes(self) -> list[psutil.Process]:
        return [psutil.Process(each.pid) for each in self.network.status() if each.pid]

    def take(self, refunds: int, per_signature: int = 1) -> list[Orders]:
        """Trades that nobody has tried to refund."""
        return [self._unrefunded[per_signature].pop() for _ in range(refunds // per_signature)]

    def sign(self, orders: Sequence[Orders]) -> list[Operation]:
        with Client(self.network.apis[0]) as client:
            now = client.status()
        return [self._market.refunding(each, now.epoch, now.height) for each in orders]

    def measure(self, refunds: int, per_s: float, per_signature: int = 1) -> Figures:
        """Offer refunds to every running node."""
        operations = [b64encode(each.raw).decode() for each in self.sign(self.take(refunds, per_signature))]
        apis = [api for api, each in zip(self.network.apis, self.network.status(), strict=True) if each.pid]
        return measure(apis, self.processes(), operations, per_s, per_signature)


@contextmanager
def rigged(
    singles: int,
    batched: int = 0,
    validators: int = 4,
    direct: bool = True,
    settings: Mapping[str, Any] | None = None,
) -> Iterator[Rig]:
    with running(Plan(validators, bound=BOUND, direct=direct, settings=settings or {})) as network:
        yield Rig(network, singles, batched)


def measure(
    apis: Sequence[str],
    nodes: Sequence[psutil.Process],
    operations: Sequence[str],
    per_s: float,
    per_signature: int,
    p99_limit_s: float | None = None,
) -> Figures:
    """The tally of `offer`, with what each refund cost a node and the load generator."""
    used_s, own_s = cpu_s(nodes), time.process_time()
    with _watching_memory(nodes) as peaks:
        tally = offer(apis, operations, per_s, per_signature, p99_limit_s)
    return {
        **tally._asdict(),
        "node_cpu_us": round(1e6 * (cpu_s(nodes) - used_s) / len(nodes) / tally.final),
        "generator_cpu_us": round(1e6 * (time.process_time() - own_s) / tally.final),
        "node_mb": max(peaks) >> 20,
    }


def cpu_s(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _by_seller(orders: Sequence[Orders]) -> Iterator[Orders]:
    """Trades are quicker to record many at a time, however they will be refunded."""
    sold: defaultdict[SigningKey, list[Trade]] = defaultdict(list)
    for seller, trades in orders:
        sold[seller] += trades
    for seller, trades in sold.items():
        for at in range(0, len(trades), BATCH):
            yield Orders(seller, trades[at : at + BATCH])


@contextmanager
def _watching_memory(processes: Sequence[psutil.Process]) -> Iterator[list[int]]:
    """The largest resident size among them, in bytes, at each look."""
    peaks, done = [max(process.memory_info().rss for process in processes)], threading.Event()

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while not done.wait(_SAMPLE_S):
                peaks.append(max(process.memory_info().rss for process in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
