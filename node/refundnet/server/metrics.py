"""Prometheus metrics. Gauges are read when they are scraped, so an idle node pays nothing for them."""

import shutil
import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily

from refundnet.server.home import damaged_copies_in
from refundnet.web.logs import DROPPED_LINES
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.requests.records import Block
from refundnet_protocol.replica import Output, Status, SubmitResult

_ALERTED_EVENTS = ("equivocation", "own_block_not_in_log")
_GAUGES: dict[str, tuple[str, Callable[[Status], int]]] = {
    "ready": ("1 when caught up and, for a validator, signing.", lambda status: status.ready),
    "height": ("The last commit that this node has run.", lambda status: status.height),
    "certified_height": ("The last height that a quorum certified.", lambda status: status.certified_height),
    "round": ("The highest round of any block held.", lambda status: status.round),
    "peers": ("Connected peers.", lambda status: status.peers),
    "validators": ("How many there are.", lambda status: status.validators),
    "validators_reachable": ("Validators heard from, this one too.", lambda status: len(status.reachable)),
    "validators_needed": ("The size of a quorum.", lambda status: status.needed),
    "pending_operations": ("Operations held here and not yet judged.", lambda status: status.pending),
}


class Metrics:
    def __init__(self, status: Callable[[], Status], database: Path) -> None:
        self._status = status
        self._database = database
        self._commit_timestamp_ms = 0
        self._committed_at = time.monotonic()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._registry.register(DROPPED_LINES)
        ProcessCollector(registry=self._registry)
        self._receipts = self._counter("receipts", "Receipts, by verdict.", "verdict")
        self._submissions = self._counter("submissions", "Operations sent to the API.", "admission")
        self._events = self._counter("events", "What consensus reported, such as equivocation.", "event")
        self._drops = self._counter("peers_dropped", "Peers dropped for a bad message.")
        self._blocks = self._counter("guard_blocks", "Requests and turns that a loop guard stopped.", "guard")
        self._responses = self._counter("http_responses", "Answers of the API, by status.", "status")
        self._cuts = self._counter("http_connections_cut", "API connections closed to make room.", "cause")
        # Prometheus sees no increase in a series that starts at 1, so an alert would miss the first.
        for event in _ALERTED_EVENTS:
            self._events.labels(event)

    def render(self) -> tuple[bytes, str]:
        return generate_latest(self._registry), CONTENT_TYPE_LATEST

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status()
        for name, (meaning, read) in _GAUGES.items():
            yield GaugeMetricFamily(f"refundnet_{name}", meaning, read(status))
        for name, meaning, value in self._measure():
            yield GaugeMetricFamily(f"refundnet_{name}", meaning, value)

    def _measure(self) -> Iterator[tuple[str, str, float]]:
        yield (
            "commit_age_seconds",
            "Since this node last ran a commit.",
            time.monotonic() - self._committed_at,
        )
        if self._commit_timestamp_ms:
            lag_s = time.time() - self._commit_timestamp_ms / 1000
            yield "commit_lag_seconds", "This machine's clock, less the last commit's timestamp.", lag_s
        with suppress(OSError):
            copies = len(damaged_copies_in(self._database.parent))
            yield "damaged_copies", "Damaged data that repairs have set aside, until it is deleted.", copies
            yield "database_bytes", "The size of the database file.", self._database.stat().st_size
            yield (
                "disk_free_bytes",
                "Room left on the data's disk.",
                shutil.disk_usage(self._database.parent).free,
            )
            wal_bytes = self._database.with_name(f"{self._database.name}-wal").stat().st_size
            yield "wal_bytes", "The size of the write-ahead log, which grows while a backup reads.", wal_bytes

    def observe(self, output: Output) -> None:
        for record, execution in output.executed:
            self._commit_timestamp_ms, self._committed_at = record.commit.timestamp_ms, time.monotonic()
            if receipts := [each for each in execution.entries if isinstance(each, Receipt)]:
                _count(self._receipts, (each.verdict for each in receipts))
                _count(self._blocks, (each.detail.guard for each in receipts if each.reason.detail is Block))
        if output.events:
            _count(self._events, (event.name for event in output.events))
        if output.drops:
            self._drops.inc(len(output.drops))

    def count_submissions(self, results: Iterable[SubmitResult]) -> None:
        _count(self._submissions, results)

    def count_response(self, status: int) -> None:
        self._responses.labels(status).inc()

    def count_cut(self, cause: str) -> None:
        self._cuts.labels(cause).inc()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"refundnet_{name}", meaning, labels, registry=self._registry)


def _count(counter: Counter, labels: Iterable[str]) -> None:
    for label, count in Tally(labels).items():
        counter.labels(label).inc(count)
