"""Offers signed refunds on a schedule, whether or not the earlier ones have been answered.

A refund's latency runs from when it was due, so all waiting shows, the generator's own too. The generator
shares the nodes' cores, so every request is made beforehand, and every answer is read afterwards.
"""

import json
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException
from itertools import accumulate, groupby
from random import Random
from typing import NamedTuple

from refundnet.views.receipts import MAX_WAIT_S
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.errors import NetworkError

# Above this rate, what falls due within one tick goes to one node in one bulk request.
SINGLE_REQUESTS_PER_S = 100
_TICK_S = 0.025
_MAX_CONNECTIONS = 800
_SINGLE = f"/v1/operations?wait={MAX_WAIT_S}"
_BULK = f"/v1/operations/bulk?wait={MAX_WAIT_S}&brief=true"


class Tally(NamedTuple):
    offered_per_s: int
    # Final receipts, over the time from the start of the schedule to the last answer.
    final_per_s: int
    p50_ms: float
    p99_ms: float
    final: int
    approved: int
    # Turned away with 429.
    refused: int


class _Request(NamedTuple):
    path: str
    body: bytes
    # For each operation.
    due_s: list[float]
    actions: int


class _Answer(NamedTuple):
    at_s: float
    status: int
    body: bytes


def offer(
    apis: Sequence[str],
    operations: Sequence[str],
    per_s: float,
    per_signature: int,
    p99_limit_s: float | None = None,
) -> Tally:
    """Offer operations, in base64. It stops early once the p99 is sure to pass `p99_limit_s`.

    `per_s` counts refunds. Raises `NetworkError` unless each gets a final receipt or a 429.
    """
    requests = _schedule(operations, per_s, per_signature)
    answers = _send(apis, requests, p99_limit_s)
    return _tally(requests[: len(answers)], answers, per_s)


def _schedule(operations: Sequence[str], per_s: float, size: int) -> list[_Request]:
    """Arrivals are Poisson, as those of independent agents are, and stretched to keep the rate exactly."""
    chance = Random(0)
    times = list(accumulate(chance.expovariate(1) for _ in operations))
    stretch = len(operations) * size / per_s / times[-1]
    due = [(at * stretch, each) for at, each in zip(times, operations, strict=True)]
    if size == 1 and per_s <= SINGLE_REQUESTS_PER_S:
        return [_Request(_SINGLE, json.dumps({"operation": text}).encode(), [at], 1) for at, text in due]
    ticks = [list(tick) for _, tick in groupby(due, key=lambda each: each[0] // _TICK_S)]
    return [
        _Request(
            _BULK,
            json.dumps({"operations": [text for _, text in tick]}).encode(),
            [at for at, _ in tick],
            size,
        )
        for tick in ticks
    ]


class _Lateness:
    """Counts the operations that have taken longer than a limit, whether or not they are answered."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._young: deque[tuple[_Request, Future[_Answer]]] = deque()
        self._late = 0

    def watch(self, request: _Request, answer: Future[_Answer]) -> None:
        self._young.append((request, answer))

    def count(self, now_s: float) -> int:
        while self._young and self._young[0][0].due_s[-1] + self._limit_s < now_s:
            request, answer = self._young.popleft()
            at_s = answer.result().at_s if answer.done() else now_s
            self._late += sum(at_s - due_s > self._limit_s for due_s in request.due_s)
        return self._late


def _send(apis: Sequence[str], requests: Sequence[_Request], p99_limit_s: float | None) -> list[_Answer]:
    """The nodes take turns."""
    idle: dict[str, list[HTTPConnection]] = {api: [] for api in apis}
    lock = threading.Lock()
    lateness = _Lateness(p99_limit_s or math.inf)
    most_late = sum(len(request.due_s) for request in requests) / 100

    def post(api: str, request: _Request) -> _Answer:
        with lock:
            fresh = HTTPConnection(api.removeprefix("http://"), timeout=3 * MAX_WAIT_S)
            connection = idle[api].pop() if idle[api] else connections.enter_context(closing(fresh))
        try:
            connection.request("POST", request.path, request.body, {"content-type": "application/json"})
            response = connection.getresponse()
            body = response.read()
        except (OSError, HTTPException) as error:
            raise NetworkError(f"{api} failed under load: {error!r}") from None
        idle[api].append(connection)
        return _Answer(time.monotonic() - started, response.status, body)

    with ExitStack() as connections:
        pool = ThreadPoolExecutor(_MAX_CONNECTIONS)
        connections.callback(pool.shutdown, wait=False, cancel_futures=True)
        started, futures = time.monotonic(), []
        for number, request in enumerate(requests):
            time.sleep(max(0, started + request.due_s[-1] - time.monotonic()))
            futures.append(pool.submit(post, apis[number % len(apis)], request))
            lateness.watch(request, futures[-1])
            if lateness.count(time.monotonic() - started) > most_late:
                break
        return [future.result() for future in futures]


def _tally(requests: Sequence[_Request], answers: Sequence[_Answer], per_s: float) -> Tally:
    latencies_s, verdicts, refused = [], Counter[str](), 0
    for request, answer in zip(requests, answers, strict=True):
        if answer.status == 429:
            refused += len(request.due_s) * request.actions
            continue
        if answer.status != 200:
            raise NetworkError(
                f"a node answered {answer.status}: {answer.body[:300].decode(errors='replace')}"
            )
        data = json.loads(answer.body)
        for due_s, result in zip(request.due_s, data.get("results", [data]), strict=True):
            if result["status"] == "final":
                latencies_s.append(answer.at_s - due_s)
                verdicts.update(result["verdicts"])
            elif (result["problem"] or {}).get("status") == 429:
                refused += request.actions
            else:
                raise NetworkError(f"a refund got no receipt: {json.dumps(result)[:300]}")
    # Any other verdict is cheaper than a real refund, and would flatter the figures.
    if not verdicts or verdicts.keys() - {Verdict.REFUND_APPROVED, Verdict.CYCLE_DETECTED}:
        raise NetworkError(f"the refunds did not reach the last gates: {dict(verdicts)}")
    latencies_s.sort()
    p50_ms, p99_ms = (round(1000 * latencies_s[int(share * len(latencies_s))], 1) for share in (0.5, 0.99))
    final_per_s = verdicts.total() / max(answer.at_s for answer in answers)
    return Tally(
        round(per_s),
        round(final_per_s),
        p50_ms,
        p99_ms,
        verdicts.total(),
        verdicts[Verdict.REFUND_APPROVED],
        refused,
    )
