"""Prometheus metrics. Gauges are read when they are scraped, so an idle node pays nothing for them."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily

from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.replica import Admission, Output, Status

_GAUGES: dict[str, tuple[str, Callable[[Status], int]]] = {
    "ready": ("1 when caught up and, for a validator, signing.", lambda status: status.ready),
    "height": ("The last commit that this node has run.", lambda status: status.height),
    "certified_height": ("The last height that a quorum certified.", lambda status: status.certified_height),
    "round": ("The highest round of any block held.", lambda status: status.round),
    "peers": ("Connected peers.", lambda status: status.peers),
    "validators_reachable": ("Validators heard from, this one too.", lambda status: len(status.reachable)),
    "validators_needed": ("The size of a quorum.", lambda status: status.needed),
    "pending_operations": ("Operations held here and not yet judged.", lambda status: status.pending),
}


class Metrics:
    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._receipts = self._counter("receipts", "Receipts, by verdict.", "verdict")
        self._submissions = self._counter("submissions", "Operations sent to the API.", "admission")
        self._events = self._counter("events", "What consensus reported, such as equivocation.", "event")
        self._drops = self._counter("peers_dropped", "Peers dropped for a bad message.")

    def render(self) -> tuple[bytes, str]:
        return generate_latest(self._registry), CONTENT_TYPE_LATEST

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status()
        for name, (meaning, read) in _GAUGES.items():
            yield GaugeMetricFamily(f"refundnet_{name}", meaning, read(status))

    def observe(self, output: Output) -> None:
        for _, execution in output.executed:
            _count(self._receipts, (each.verdict for each in execution.entries if isinstance(each, Receipt)))
        if output.events:
            _count(self._events, (event.name for event in output.events))
        if output.drops:
            self._drops.inc(len(output.drops))

    def count_admissions(self, admissions: Iterable[Admission]) -> None:
        _count(self._submissions, admissions)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"refundnet_{name}", meaning, labels, registry=self._registry)


def _count(counter: Counter, labels: Iterable[str]) -> None:
    for label, count in Tally(labels).items():
        counter.labels(label).inc(count)
