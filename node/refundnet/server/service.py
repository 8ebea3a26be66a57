"""All that the HTTP API may ask of a running node.

Call it from the event loop only. What is read between two awaits is one state, and is on disk. Every
wait returns False, and does not raise, when its time runs out or the node begins to stop. After a fault
that stops the node, everything raises `Unavailable`. So do reads while a snapshot is being laid down.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from refundnet.server.evidence.exchange import EvidenceExchange
from refundnet.server.metrics import Metrics
from refundnet.server.places import stepping_aside
from refundnet.server.quiet_commits import QuietCommits
from refundnet.server.runtime import Runtime, now_ms
from refundnet.server.submissions import SubmissionLimiter
from refundnet_protocol.consensus import archive
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica import Output, Status, SubmitResult, ValidatorReport
from refundnet_protocol.store import Store
from refundnet_protocol.versions import NEWEST_VERSION, Rules, needs_upgrade


@dataclass(eq=False)
class _Watch:
    open_ids: set[bytes]
    woken: trio.Event = field(default_factory=trio.Event)


class Service:
    def __init__(self, runtime: Runtime, evidence_dir: Path | None = None) -> None:
        """Sealed evidence is kept beside the database, unless `evidence_dir` names another folder."""
        self.genesis = runtime.genesis
        self.key = runtime.key
        """This node's public key."""
        self.stopping = False
        """Once this is set, a stream should end."""
        self._runtime = runtime
        self.counters = Metrics(self.status, runtime.store.path)
        self._limiter = SubmissionLimiter(runtime)
        self._watches: dict[bytes, set[_Watch]] = {}
        self._advanced = trio.Event()
        self._logged = trio.Event()
        # No height above this one has log entries. After a start, assume that the last one has.
        self._logged_height = runtime.replica.ledger.height
        evidence_dir = evidence_dir or runtime.store.path.with_name("evidence")
        self.evidence = EvidenceExchange(runtime, evidence_dir, self.wait_for_height)
        self.quiet_commits = QuietCommits()
        runtime.observers += [
            self.quiet_commits.observe,
            self.counters.observe,
            self._limiter.observe,
            self._observe,
        ]

    @property
    def ledger(self) -> Ledger:
        """For reading. A snapshot or a new DAG replaces it, so do not keep it across an await."""
        return self._runtime.readable.ledger

    @property
    def store(self) -> Store:
        """For `consensus.archive`'s readers of commits, blocks, certificates and evidence."""
        return self._runtime.readable.store

    def progress(self) -> tuple[int, int, int]:
        """The ledger's clock, its timestamp and its log's length. It answers during a snapshot too."""
        state = self._runtime.replica.ledger.state
        return state.clock_ms, state.timestamp_ms, state.log_length

    def status(self) -> Status:
        status = self._runtime.status()
        if self.stopping:
            return status._replace(not_ready="stopping")
        # A node that missed the switch is turned away before it can see proof of it, so it has only hellos.
        demanded = self._runtime.demanded_versions
        if status.not_ready and len(demanded) > status.validators - status.needed:
            return status._replace(not_ready=needs_upgrade(min(demanded.values()), NEWEST_VERSION))
        return status

    @property
    def rules(self) -> Rules:
        """Those under which the node takes operations now."""
        return self._runtime.replica.rules

    def validator_reports(self) -> tuple[ValidatorReport, ...]:
        return self._runtime.replica.validator_reports(now_ms())

    def clock_warning(self) -> str | None:
        return self._runtime.replica.clock_warning(now_ms())

    def why_too_early(self, operation: Operation) -> str | None:
        """In words, if it votes for a protocol version that too few validators support."""
        return self._runtime.replica.why_too_early(operation, now_ms())

    def metrics(self) -> tuple[bytes, str]:
        """Prometheus's text, and its content type."""
        return self.counters.render()

    def waits_for(self, operation_id: bytes) -> str | None:
        """In words, what a pending operation waits for. None if it is not pending on this node."""
        return self._runtime.replica.waits_for(operation_id, now_ms())

    async def submit(self, operations: Sequence[Operation]) -> list[SubmitResult]:
        """Checks their signatures. PENDING is no promise: until a block carries it, a crash forgets it."""
        results = await self._limiter.screen(operations)
        self.counters.count_submissions(results)
        return results

    async def wait_for_operations(self, operation_ids: Iterable[bytes], timeout_s: float) -> bool:
        """Until each is judged, or expires while pending here. It may have been sent to another node."""
        ledger, is_pending = self.ledger, self._runtime.replica.is_pending
        ids = {each for each in operation_ids if is_pending(each) or ledger.judged(each) is None}
        watch = _Watch(set(ids))
        for each in ids:
            self._watches.setdefault(each, set()).add(watch)
        try:
            return await self._wait(lambda: not watch.open_ids, lambda: watch.woken, timeout_s)
        finally:
            for each in ids:
                self._watches[each].remove(watch)
                if not self._watches[each]:
                    del self._watches[each]

    async def wait_for_height(self, height: int, timeout_s: float) -> bool:
        return await self._wait(lambda: self.ledger.height >= height, lambda: self._advanced, timeout_s)

    async def wait_for_certificate(self, height: int, timeout_s: float) -> bool:
        """Until `archive.certificate_covering` has an answer for this height."""
        return await self._wait(
            lambda: archive.certified_height(self.store) >= height, lambda: self._advanced, timeout_s
        )

    async def wait_for_entries(self, after_height: int, timeout_s: float) -> bool:
        """Until a later height may hold log entries. An idle network's empty commits wake nobody."""
        return await self._wait(lambda: self._logged_height > after_height, lambda: self._logged, timeout_s)

    def stop(self) -> None:
        """Ends every wait, so that agents hear "pending" and move to another node."""
        self.stopping = True
        self._advanced.set()
        self._logged.set()
        for watches in self._watches.values():
            for watch in watches:
                watch.woken.set()

    async def _wait(
        self, holds: Callable[[], bool], news: Callable[[], trio.Event], timeout_s: float
    ) -> bool:
        def must_wait() -> bool:
            return not self.stopping and (self._runtime.replica.restoring or not holds())

        if must_wait():
            async with stepping_aside():
                with trio.move_on_after(max(timeout_s, 0)):
                    while must_wait():
                        await news().wait()
        return holds()

    def _observe(self, output: Output) -> None:
        self._settle(output.expired)
        if output.restored is not None:
            ledger = self._runtime.replica.ledger
            self._settle([each for each in self._watches if ledger.judged(each) is not None])
            self._note_entries(output.restored)
        for record, execution in output.executed:
            self._settle(execution.judged)
            if execution.entries:
                self._note_entries(record.height)
        if output.writes or output.restored is not None:
            self._advanced.set()
            self._advanced = trio.Event()

    def _note_entries(self, height: int) -> None:
        self._logged_height = height
        self._logged.set()
        self._logged = trio.Event()

    def _settle(self, operation_ids: Iterable[bytes]) -> None:
        for each in operation_ids:
            for watch in self._watches.get(each, ()):
                watch.open_ids.discard(each)
                if not watch.open_ids:
                    watch.woken.set()
