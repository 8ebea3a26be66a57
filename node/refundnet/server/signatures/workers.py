"""Lets worker processes check signatures while the node's one thread does other work.

The node shows operations to the workers just before it hands them to the core. The core asks for each one's
check as it always does, and is spared it only if a worker found those very bytes valid under those rules.
Everything else is checked in the node: what a worker refused, had no room for, or did not answer in time.
So a worker that dies or hangs costs only time.
"""

import math
import os
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import structlog
import trio

from refundnet.server.places import stepping_aside
from refundnet.server.signatures import worker
from refundnet_protocol.operation import Operation, verify_operation
from refundnet_protocol.versions import Rules

# With less than this, asking costs about as much as checking.
LEAST_BYTES = 2 << 10
# For each worker, about a fifth of a second's work. It also bounds what waiting callers hold in memory.
BACKLOG_BYTES = 1 << 20
PATIENCE_S = 0.5
STUCK_S = 10.0
RESTART_S = 5.0
_JOB_BYTES = 32 << 10

log = structlog.get_logger()


def default_count() -> int:
    """No workers on two cores, which a node often shares. Signatures alone cannot keep three busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(2, (cores - 1) // 2)


@dataclass(eq=False)
class _Job:
    operations: list[bytes]
    encoded: bytes
    valid: list[bytes] = field(default_factory=list)
    done: trio.Event = field(default_factory=trio.Event)


class _Worker:
    """One place for a process. It is filled when first needed, and again after each failure."""

    def __init__(self, command: Sequence[str]) -> None:
        self.needed = trio.Event()
        self.is_ready = False
        self.backlog_bytes = 0
        self._command = command
        self._greeting = worker.greeting()
        self._unanswered: deque[_Job] = deque()
        self._unsent: deque[_Job] = deque()
        self._added = trio.Event()
        self._watchdog = trio.CancelScope()

    def add(self, job: _Job) -> None:
        if not self._unanswered:
            self._watchdog.deadline = trio.current_time() + STUCK_S
        self.backlog_bytes += len(job.encoded)
        self._unanswered.append(job)
        self._unsent.append(job)
        self._added.set()

    async def run(self) -> None:
        await self.needed.wait()
        while True:
            cause = "it is stuck"
            try:
                await self._run_process()
            except* Exception as errors:
                cause = str(errors.exceptions[0]) or "it has ended"
            log.warning("a signature worker failed; the node does its work until it restarts", cause=cause)
            await trio.sleep(RESTART_S)

    async def _run_process(self) -> None:
        # In a group of its own, Ctrl-C leaves it to the node. If it is stopped when the node is killed, the
        # system ends it, since its group is then an orphan.
        process = await trio.lowlevel.open_process(  # type: ignore[call-overload]
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        assert process.stdin and process.stdout
        self._watchdog = trio.CancelScope(deadline=trio.current_time() + STUCK_S)
        try:
            with self._watchdog:
                await _expect(process.stdout, self._greeting)
                log.info("started a signature worker", pid=process.pid)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._send, process.stdin)
                    await self._receive(process.stdout)
        finally:
            self.is_ready, self.backlog_bytes = False, 0
            self._unsent.clear()
            while self._unanswered:
                self._unanswered.pop().done.set()
            process.kill()
            with trio.CancelScope(deadline=trio.current_time() + STUCK_S, shield=True):
                await trio.aclose_forcefully(process.stdin)
                await trio.aclose_forcefully(process.stdout)
                await process.wait()

    async def _send(self, jobs: trio.abc.SendStream) -> None:
        while True:
            while self._unsent:
                encoded = self._unsent.popleft().encoded
                await jobs.send_all(len(encoded).to_bytes(worker.LENGTH_BYTES) + encoded)
            self._added = trio.Event()
            await self._added.wait()

    async def _receive(self, answers: trio.abc.ReceiveStream) -> None:
        buffer = bytearray()
        while True:
            self.is_ready = True
            self._watchdog.deadline = trio.current_time() + STUCK_S if self._unanswered else math.inf
            data = await answers.receive_some()
            if not data:
                raise OSError("it has ended")
            buffer += data
            while buffer and self._take_answer(buffer):
                pass

    def _take_answer(self, buffer: bytearray) -> bool:
        if not self._unanswered:
            raise OSError("it answered what was not asked")
        job = self._unanswered[0]
        digest = worker.digest_of(job.encoded)
        end = len(digest) + len(job.operations)
        if len(buffer) < end:
            return False
        if not buffer.startswith(digest):
            raise OSError("it answered what was not asked")
        verdicts = buffer[len(digest) : end]
        job.valid = [raw for raw, verdict in zip(job.operations, verdicts, strict=True) if verdict == 1]
        del buffer[:end]
        self.backlog_bytes -= len(self._unanswered.popleft().encoded)
        job.done.set()
        return True


class SignatureWorkers:
    def __init__(self, network: bytes, count: int) -> None:
        command = [sys.executable, "-P", "-m", worker.__name__, network.hex()]
        self._workers = [_Worker(command) for _ in range(count)]
        # Each is a protocol version and an operation's bytes.
        self._valid: set[tuple[int, bytes]] = set()
        self._held_bytes = 0

    def __len__(self) -> int:
        return len(self._workers)

    async def run(self) -> None:
        """Ends only by cancellation, and no process outlives it."""
        async with trio.open_nursery() as nursery:
            for each in self._workers:
                nursery.start_soon(each.run)
            await trio.sleep_forever()

    def verify(self, operation: Operation, rules: Rules) -> None:
        """The core calls this in place of `verify_operation`. Raises `Malformed`."""
        if not self._valid or (rules.version, operation.raw) not in self._valid:
            verify_operation(operation, rules)

    @asynccontextmanager
    async def checking(self, operations: Sequence[bytes], rules: Rules) -> AsyncIterator[None]:
        """Inside the block, `verify` is quick for those of the operations that workers have found valid."""
        size_bytes = sum(map(len, operations))
        if size_bytes < LEAST_BYTES or self._held_bytes + size_bytes > BACKLOG_BYTES * len(self._workers):
            yield
            return
        self._held_bytes += size_bytes
        found: set[tuple[int, bytes]] = set()
        try:
            if jobs := self._hand_out(operations, rules):
                async with stepping_aside():
                    await _wait_for(jobs)
            found = {(rules.version, raw) for job in jobs for raw in job.valid}
            self._valid |= found
            yield
        finally:
            self._valid -= found
            self._held_bytes -= size_bytes

    def _hand_out(self, operations: Sequence[bytes], rules: Rules) -> dict[_Job, _Worker]:
        for each in self._workers:
            each.needed.set()
        jobs = {}
        for share in _shares(operations):
            free = [each for each in self._workers if each.is_ready and each.backlog_bytes < BACKLOG_BYTES]
            if not free:
                break
            job = _Job(share, worker.encode_job(rules.version, share))
            jobs[job] = min(free, key=lambda each: each.backlog_bytes)
            jobs[job].add(job)
        return jobs


async def _wait_for(jobs: dict[_Job, _Worker]) -> None:
    with trio.move_on_after(PATIENCE_S):
        for job in jobs:
            await job.done.wait()
    for job, asked in jobs.items():
        if not job.done.is_set():
            # Nobody else waits for this worker until it answers again.
            asked.is_ready = False


def _shares(operations: Sequence[bytes]) -> Iterator[list[bytes]]:
    share, size_bytes = [], 0
    for raw in operations:
        share.append(raw)
        size_bytes += len(raw)
        if size_bytes >= _JOB_BYTES:
            yield share
            share, size_bytes = [], 0
    if share:
        yield share


async def _expect(stream: trio.abc.ReceiveStream, expected: bytes) -> None:
    # A pipe never splits so short a write.
    if await stream.receive_some(len(expected)) != expected:
        raise OSError("it could not start, or is of another release than the node")
