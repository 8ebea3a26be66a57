"""What a long history costs: time for each refund, start-up, memory and disk."""

import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from refundnet import Key
from refundnet.files.genesis import load_genesis
from refundnet.server.home import Home
from refundnet.server.storage import SqliteStore
from refundnet_protocol.consensus.pacemaker import Pacing
from refundnet_protocol.durations import DAY_MS, FOREVER_MS
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.graph.reading import live_edges
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.operation import Keyed, Operation, decode_operation, verify_operation
from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import MAX_INT
from refundnet_testnet.bench.ceiling import check_cpu_s
from refundnet_testnet.bench.market import BATCH, BOUND, Market, Orders
from refundnet_testnet.bench.past import Past, scratch_past
from refundnet_testnet.bench.rig import Figures
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.network import Network, Plan, running

# Few and large commits, since each rewrites most pages of the tables that are keyed by agent.
_REFUNDS_PER_ROUND = 50_000
_SAMPLE_REFUNDS, _SAMPLE_PER_COMMIT = 10_000, 500
# The refunds are spread over this long, so all are live until the clock is moved on.
_SPAN_MS = 20 * DAY_MS
_IDLE_SNAPSHOT_HEIGHTS = 128


def measure(refunds: int) -> Figures:
    """On a network of one validator, with a seller for each 100 refunds and a buyer for each 5."""
    plan = Plan(validators=1, bound=BOUND, direct=True, policy={"max_clock_gap": "forever"})
    rounds = -(-refunds // _REFUNDS_PER_ROUND)
    step_ms = _SPAN_MS // (rounds + 1)
    with running(plan) as network:
        network.wipe(0)
        with _reopened(network) as past:
            market = Market(past.ledger.genesis.network, 2 + refunds // 100, 2 + refunds // 5)
            live = made = 0
            while live < refunds:
                orders = market.orders(min(_REFUNDS_PER_ROUND, refunds - live), BATCH)
                past.wait(step_ms * len(orders) * BATCH // _REFUNDS_PER_ROUND)
                live += _refund_unsigned(past, orders, made, refunds)
                made += len(orders) * BATCH
            past.rest()
            disk_bytes = past.used_bytes() // live
            cost = _cost(past, market, min(refunds, _SAMPLE_REFUNDS))
        live_start = _start(network)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            files = network.genesis_file, Home(network.nodes[0].home).database_file
            indexes_mb = fresh.submit(_indexes_mb, *files).result()
        with _reopened(network) as past:
            while live_edges(past.ledger.state, limit=1):
                past.wait(step_ms)
        return {
            "refunds": live,
            "disk_bytes": disk_bytes,
            **cost,
            "live": live_start,
            "indexed_mb": live_start["node_mb"] + indexes_mb,
            "aged": _start(network),
        }


def disk(refunds: int) -> Figures:
    """On four validators: the file's growth for singly signed operations, and the rows' for an idle day."""
    with scratch_past(4) as past:
        market = Market(past.ledger.genesis.network)
        orders, sizes = market.orders(refunds, 1), [past.used_bytes()]
        past.run(market.recording(each, 0) for each in orders)
        sizes.append(past.used_bytes())
        past.run(market.refunding(each, 0, past.ledger.height) for each in orders)
        sizes.append(past.used_bytes())
    heights_a_day = DAY_MS / Pacing().heartbeat_ms
    return {
        "disk": {
            "trade_bytes": (sizes[1] - sizes[0]) // refunds,
            "refund_bytes": (sizes[2] - sizes[1]) // refunds,
            # All that pruning leaves of an idle interval is its snapshot's piece.
            "idle_day_bytes": round(_idle_interval_bytes(0) * heights_a_day / Policy().snapshot_heights),
            "archive_idle_day_bytes": round(
                _idle_interval_bytes(FOREVER_MS) * heights_a_day / _IDLE_SNAPSHOT_HEIGHTS
            ),
        }
    }


def _idle_interval_bytes(keep_ms: int) -> int:
    """Growth from one snapshot to the next. They come sooner than by default, or this would take minutes."""
    sizes = []
    with scratch_past(4, keep_ms, snapshot_heights=_IDLE_SNAPSHOT_HEIGHTS) as past:
        for intervals in 4.5, 5.5:
            while past.ledger.height < intervals * _IDLE_SNAPSHOT_HEIGHTS:
                past.round(after_ms=Pacing().heartbeat_ms)
            sizes.append(_row_bytes(past.store))
    return sizes[1] - sizes[0]


def _row_bytes(store: SqliteStore) -> int:
    return sum(
        len(key) + len(value)
        for table in store.tables()
        for key, value in store.scan(table, b"", None, MAX_INT)
    )


@contextmanager
def _reopened(network: Network) -> Iterator[Past]:
    [node] = network.nodes
    genesis, keys = load_genesis(network.genesis_file), [Key.load(node.key_file)]
    with closing(Past(genesis, keys, Home(node.home).database_file)) as past:
        yield past
        past.rest()


def _refund_unsigned(past: Past, orders: Sequence[Orders], first: int, total: int) -> int:
    """Through the real ledger, on trades put straight into it. Returns how many were approved.

    The trades' ids are spread as hashes would be, but rise, so that their table is written only once.
    """
    state, operations, number = past.ledger.state, [], first
    for seller, trades in orders:
        actions = []
        for trade in trades:
            id = ((number << 256) // total % (1 << 256) + number).to_bytes(32)
            past.plant_trade(trade, id)
            actions.append(Keyed(f"refund-{trade.reference}", Refund(id, trade.amount // 2)))
            number += 1
        id = digest(b"bench-operation/1", id)
        operations.append(Operation(id, seller.public, state.epoch, state.height, tuple(actions), id))
    entries = past.run(operations, number - first)
    if not entries:
        raise NetworkError("the history's refunds were not judged")
    return sum(isinstance(each, Receipt) and each.reason.accepted for each in entries)


def _indexes_mb(genesis_file: Path, database_file: Path) -> int:
    """What a node grows by after its start, once it has needed every agent's edges."""
    with closing(SqliteStore.read_only(database_file)) as store:
        graph = Ledger(load_genesis(genesis_file), store).state.graph
        before = psutil.Process().memory_info().rss
        for volumes in graph.volumes.values():
            for agent in volumes.agents():
                volumes.subgraph(agent)
                list(graph.paths.ranks_touching(agent))
        return max(0, psutil.Process().memory_info().rss - before) >> 20


def _cost(past: Past, market: Market, refunds: int) -> Figures:
    """A node's processor time to decode, verify, run and store one more singly signed refund."""
    orders, network = market.orders(refunds, 1), past.ledger.genesis.network
    past.plant(orders)
    raws = [market.refunding(each, past.ledger.epoch, past.ledger.height).raw for each in orders]
    checks_s, used_s = [], 0.0
    for at in range(0, refunds, _SAMPLE_PER_COMMIT):
        # It is measured between the commits, so that it tells how fast the machine was just then.
        checks_s.append(check_cpu_s(100))
        started = time.process_time()
        operations = [decode_operation(raw, network) for raw in raws[at : at + _SAMPLE_PER_COMMIT]]
        for operation in operations:
            verify_operation(operation)
        past.run(operations)
        used_s += time.process_time() - started
    cost_s = used_s / refunds
    return {"cost_us": round(1e6 * cost_s), "cost_checks": round(cost_s * len(checks_s) / sum(checks_s), 2)}


def _start(network: Network) -> Figures:
    started = time.monotonic()
    network.start(0)
    network.wait_ready()
    start_s = time.monotonic() - started
    resident_mb = psutil.Process(network.status()[0].pid).memory_info().rss >> 20
    network.stop(0)
    return {"start_s": round(start_s, 1), "node_mb": resident_mb}
