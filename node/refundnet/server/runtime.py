"""Drives the replica: events in, then one flush, one transaction, and only then what follows from them.

Events only note things down, so they go to the replica as they come. Nothing is awaited between a flush
and the end of its transaction. So whenever any other task runs, the ledger is exactly what the disk holds.
The busier the node, the more events gather behind one flush and share its sync.
"""

import gc
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from typing import Protocol

import trio

from refundnet.errors import RefundnetError
from refundnet.server.settings import Settings
from refundnet.server.signatures.workers import LEAST_BYTES, SignatureWorkers, default_count
from refundnet.server.storage import SqliteStore
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import raw_operations
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.gossip.messages import NONCE_BYTES, Blocks, decode_message
from refundnet_protocol.gossip.pool import NO_ORIGIN, Origin
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica import Output, Replica, Status, SubmitResult, ValidatorReport
from refundnet_protocol.seams import Seams
from refundnet_protocol.store import Store
from refundnet_protocol.versions import Rules

# The garbage collector's first threshold. Operations live for a few rounds, and with Python's default of 700
# it would scan each of them several times.
_YOUNG_OBJECTS = 10_000
# The longest that a write waits to share a transaction. In a stalled network no commit follows, and a backup
# that lacked the last blocks would let their authors sign those rounds again.
_DEFER_S = 0.1


class Unavailable(RefundnetError):
    """The ledger cannot be read on this node just now."""


class NodeStopped(Unavailable):
    """The node met a fault, and what it holds in memory can no longer be trusted."""


class Peers(Protocol):
    def send(self, key: bytes, message: bytes) -> None: ...

    def drop(self, key: bytes, reason: str) -> None: ...


class ReplicaReader(Protocol):
    """All that the rest of the node may read of the replica. Only `Runtime` hands it events."""

    @property
    def ledger(self) -> Ledger: ...

    @property
    def store(self) -> Store: ...

    @property
    def restoring(self) -> bool: ...

    @property
    def validators(self) -> tuple[Validator, ...]: ...

    @property
    def rules(self) -> Rules: ...

    def status(self, now_ms: int) -> Status: ...

    def validator_reports(self, now_ms: int) -> tuple[ValidatorReport, ...]: ...

    def clock_warning(self, now_ms: int) -> str | None: ...

    def why_too_early(self, operation: Operation, now_ms: int) -> str | None: ...

    def is_pending(self, operation_id: bytes) -> bool: ...

    def waits_for(self, operation_id: bytes, now_ms: int) -> str | None: ...


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Runtime:
    def __init__(
        self,
        genesis: Genesis,
        key: SigningKey,
        store: SqliteStore,
        settings: Settings | None = None,
        *,
        repairing: bool = False,
    ) -> None:
        self.repairing = repairing
        """The store is to replace damaged data. Until it has, the node only follows."""
        self.genesis = genesis
        self.key = key.public
        self.store = store
        self.settings = settings or Settings()
        self.observers: list[Callable[[Output], None]] = []
        """Each is called with every output, once that is stored."""
        nonce = secrets.token_bytes(NONCE_BYTES)
        count = self.settings.signature_workers
        self.workers = SignatureWorkers(genesis.network, default_count() if count is None else count)
        self._replica = Replica(
            genesis,
            store,
            None if repairing else key,
            nonce,
            now_ms(),
            keep_ms=self.settings.keep_ms,
            seams=Seams(verify_operation=self.workers.verify),
        )
        # A token for each peer's present connection.
        self._connections: dict[bytes, object] = {}
        self.demanded_versions: dict[bytes, int] = {}
        """By validator: the version that it last asked of us, which this release lacks."""
        self._failure: Exception | None = None
        self._due = trio.Event()
        self._flushed = trio.Event()
        self._deferred_until = inf
        store.on_failure = self.fail

    @property
    def replica(self) -> ReplicaReader:
        """Raises `NodeStopped` after a fault."""
        return self._sound_replica()

    @property
    def readable(self) -> ReplicaReader:
        """The replica, if its ledger and its store may be read."""
        if self.replica.restoring:
            raise Unavailable("this node is catching up from a snapshot; wait, or use another")
        return self._replica

    def status(self) -> Status:
        status = self.replica.status(now_ms())
        if self.repairing:
            return status._replace(not_ready=f"repairing damaged data: {status.not_ready or 'nearly done'}")
        return status

    def fail(self, error: Exception) -> None:
        """From now on nothing is read, stored or sent."""
        self._failure = self._failure or error
        self._due.set()

    async def run(self, peers: Peers) -> None:
        """Ends only by cancellation, or by raising the fault that stopped the node."""
        gc.set_threshold(_YOUNG_OBJECTS)
        while self._failure is None:
            with _uncollected():
                wake_after_ms = self._flush(peers)
            self._flushed.set()
            self._flushed = trio.Event()
            with trio.move_on_at(min(trio.current_time() + wake_after_ms / 1000, self._deferred_until)):
                await self._due.wait()
        raise self._failure

    def enqueue(self, operations: Sequence[Operation], origin: Origin = NO_ORIGIN) -> list[SubmitResult]:
        with self._event() as replica:
            return replica.add_operations(operations, now_ms(), origin)

    def validators(self) -> Sequence[Validator]:
        """The validators to dial: the newest proven set and, if this node is behind, its own DAG's."""
        latest = self._replica.latest_validators
        return [*latest, *(each for each in self._replica.validators if each not in latest)]

    def is_validator(self, key: bytes) -> bool:
        return self._replica.is_validator(key)

    def required_version(self) -> int:
        return self._replica.required_version

    def outdated(self, key: bytes, version: int) -> None:
        if self.is_validator(key):
            self.demanded_versions[key] = version

    def connected(self, key: bytes, newest_version: int) -> None:
        self.demanded_versions.pop(key, None)
        self._connections[key] = object()
        with self._event() as replica:
            replica.peer_connected(key, now_ms(), newest_version)

    def disconnected(self, key: bytes) -> None:
        self._connections.pop(key, None)
        if self._failure is None:
            with self._event() as replica:
                replica.peer_gone(key, now_ms())

    async def received(self, key: bytes, messages: list[bytes]) -> None:
        connection = self._connections.get(key)
        # Keys cost nothing, so other peers must not be able to fill the workers' time.
        operations = _operations_in(messages) if self.workers and self.is_validator(key) else []
        async with self.workers.checking(operations, self._replica.rules):
            if self._connections.get(key) is not connection:
                return
            with self._event() as replica:
                for message in messages:
                    replica.receive(key, message, now_ms())
        await self._flushed.wait()

    def _flush(self, peers: Peers) -> int:
        with self._stopping_on_error():
            output = self._replica.flush(now_ms())
            self._store(output)
        self._due = trio.Event()
        for key, message in output.sends:
            peers.send(key, message)
        for key, reason in output.drops:
            peers.drop(key, reason)
        for observe in self.observers:
            observe(output)
        return output.wake_after_ms

    def _store(self, output: Output) -> None:
        """Most flushes only store a peer's block, which the next commit can carry to the file."""
        now = trio.current_time()
        defer = not output.executed and now < self._deferred_until
        self.store.commit(output.writes, sync=_needs_sync(output), defer=defer)
        self._deferred_until = min(self._deferred_until, now + _DEFER_S) if self.store.has_deferred else inf

    def _sound_replica(self) -> Replica:
        if self._failure is not None:
            raise NodeStopped("this node has met a fault and is stopping; use another") from self._failure
        return self._replica

    @contextmanager
    def _event(self) -> Iterator[Replica]:
        replica = self._sound_replica()
        self._due.set()
        with self._stopping_on_error():
            yield replica

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """The replica handles a peer's fault itself, so any exception is our own fault and stops the node."""
        try:
            yield
        except Exception as error:
            self.fail(error)
            raise


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pauses the garbage collector. A commit's many objects are freed without it once they are stored."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _operations_in(frames: Sequence[bytes]) -> list[bytes]:
    """Those in the frames' blocks. The core deals with a frame that is malformed."""
    operations: list[bytes] = []
    with suppress(Malformed):
        for frame in frames:
            if len(frame) >= LEAST_BYTES and isinstance(message := decode_message(frame), Blocks):
                for block in message.blocks:
                    operations += raw_operations(block)
    return operations


def _needs_sync(output: Output) -> bool:
    """Besides our own blocks, on which safety rests, we sync each receipt before anyone can see it.

    Others' blocks, certificates and empty commits can wait for a later sync. They promise nothing, and after
    a power cut they are fetched or worked out again.
    """
    if output.sync or output.events:
        return True
    if output.executed:
        return any(execution.entries or execution.judged for _, execution in output.executed)
    return any(table not in (archive.BLOCKS, archive.CERTIFICATES) for table, _, _ in output.writes)
