"""The core of a node.

Events only note things down. `flush` then does all that follows from them, and returns one `Output`. So a
busy driver that hands over many events at once gets one block, one transaction and one sync for them all.
"""

from collections.abc import Sequence

from refundnet_protocol.consensus.block import MAX_BLOCK_OPERATIONS, MAX_PAYLOAD_BYTES
from refundnet_protocol.consensus.pacemaker import Pacing
from refundnet_protocol.durations import HOUR_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.gossip.messages import NONCE_BYTES, Blocks, Summary, decode_message
from refundnet_protocol.gossip.pool import LOCAL, NO_ORIGIN, Origin
from refundnet_protocol.hashing import digest
from refundnet_protocol.indexes.indexer import LocalIndex
from refundnet_protocol.indexes.table import INDEXES
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.machine import Ledger, Standing
from refundnet_protocol.operation import Operation, reread
from refundnet_protocol.replica import inbox, maintenance, reporting
from refundnet_protocol.replica.committer import Committer
from refundnet_protocol.replica.identity import claim_store, read_format, write_format
from refundnet_protocol.replica.output import Event, Output, Status, SubmitResult, ValidatorReport
from refundnet_protocol.replica.parts import Parts, Setup
from refundnet_protocol.seams import REAL, Seams
from refundnet_protocol.store import Store
from refundnet_protocol.versions import NEWEST_VERSION, Rules, rules_of

# How long blocks and commits are kept, unless the operator says otherwise.
KEEP_MS = HOUR_MS

# A summary goes out with the first output after the shorter time, which in an idle network is the
# heartbeat's, and by itself after the longer.
_SUMMARY_EARLIEST_MS = 900
_SUMMARY_LATEST_MS = 1250
_MAX_PROPOSALS_PER_FLUSH = 16
# A validator keeps operations for its first block of a DAG this long, and then hands them to others.
_FIRST_BLOCK_MS = 1000

_REFUSALS = {
    Standing.JUDGED: SubmitResult.JUDGED,
    Standing.EXPIRED: SubmitResult.EXPIRED,
    Standing.TOO_FAR_AHEAD: SubmitResult.TOO_FAR_AHEAD,
}


class Replica:
    """A validator while the ledger lists its key, else a follower. With `keep_ms` for ever, an archive.

    `now_ms` is Unix time. `nonce` must be new at each start. A peer is named by the public key that it
    proved on connecting. An exception from any method means that the node must stop and store no more.
    """

    def __init__(
        self,
        genesis: Genesis,
        store: Store,
        key: SigningKey | None,
        nonce: bytes,
        now_ms: int,
        pacing: Pacing | None = None,
        keep_ms: int = KEEP_MS,
        seams: Seams = REAL,
        newest_version: int = NEWEST_VERSION,
        indexes: Sequence[LocalIndex] = INDEXES,
    ) -> None:
        if len(nonce) != NONCE_BYTES:
            raise ValueError(f"the nonce must be {NONCE_BYTES} bytes")
        self._output = Output(
            writes=claim_store(store, genesis.network, rules_of(newest_version).store_format)
        )
        self._store_format = read_format(store)
        self._setup = Setup(
            genesis, store, key, pacing or Pacing(), keep_ms, newest_version, tuple(indexes), seams, now_ms
        )
        self._nonce = nonce
        # A new DAG or a snapshot replaces them, so hold on to neither these nor the ledger.
        self.parts = Parts(self._setup, nonce, Ledger(genesis, store), None)
        self._committer = Committer(self.parts, None)
        # The last output ended the DAG or finished a snapshot.
        self._must_rebuild = False
        # Timers run on `_elapsed_ms`, which never goes back even if the wall clock does.
        self._wall_ms = now_ms
        self._elapsed_ms = self._built_ms = self._summarised_ms = 0
        self._announced: tuple[object, ...] = ()

    @property
    def ledger(self) -> Ledger:
        return self.parts.ledger

    @property
    def store(self) -> Store:
        """For reading commits, blocks, certificates and evidence."""
        return self._setup.store

    @property
    def restoring(self) -> bool:
        """A snapshot is replacing the ledger's rows. Until it has, the ledger must not be read."""
        return self.parts.restorer.download is not None

    @property
    def validators(self) -> tuple[Validator, ...]:
        """Those of the DAG that this node is in."""
        return self.parts.succession.validators[self.parts.committee.dag]

    @property
    def latest_validators(self) -> tuple[Validator, ...]:
        """The newest that this node has proof of, even if it is far behind them."""
        return self.parts.succession.validators[-1]

    @property
    def rules(self) -> Rules:
        """Those under which this node takes operations now."""
        return self.parts.committee.rules

    @property
    def required_version(self) -> int:
        """The oldest protocol version that a peer may offer: the latest that we know to be in force."""
        return min(self.parts.succession.versions[-1], self._setup.newest_version)

    def is_validator(self, key: bytes) -> bool:
        return any(validator.key == key for validator in (*self.validators, *self.latest_validators))

    def is_pending(self, operation_id: bytes) -> bool:
        """Whether the operation is in this node's pool, waiting to be judged."""
        return operation_id in self.parts.pool.entries

    def peer_connected(self, peer: bytes, now_ms: int, newest_version: int = NEWEST_VERSION) -> None:
        """`newest_version` is the newest protocol version that its hello offered."""
        now_ms = self._tick(now_ms)
        self.parts.peers.send([self.parts.peers.add(peer, now_ms, newest_version)], self._summary(now_ms))
        self.parts.roll_calls.call_again(now_ms)

    def peer_gone(self, peer: bytes, now_ms: int) -> None:
        self._tick(now_ms)
        self.parts.peers.remove(peer)

    def receive(self, peer: bytes, frame: bytes, now_ms: int) -> None:
        """Raises `KeyInUse`."""
        now_ms = self._tick(now_ms)
        sender = self.parts.peers.get(peer)
        if sender is None:
            return
        sender.heard_ms = now_ms
        try:
            inbox.handle(self.parts, sender, decode_message(frame), self._output, now_ms)
        except Malformed as error:
            self.parts.peers.remove(peer)
            self._output.drops.append((peer, str(error)))

    def add_operations(
        self, operations: Sequence[Operation], now_ms: int, origin: Origin = NO_ORIGIN
    ) -> list[SubmitResult]:
        """Take on decoded operations. Their signatures are checked here."""
        self._tick(now_ms)
        if self.restoring:
            return [SubmitResult.FULL] * len(operations)
        if self.parts.needs_upgrade:
            return [SubmitResult.NEEDS_UPGRADE] * len(operations)
        return [self._admit(operation, origin) for operation in operations]

    def flush(self, now_ms: int) -> Output:
        """Commit, execute, propose and fetch as far as possible. Raises `Diverged`."""
        now_ms = self._tick(now_ms)
        if self._must_rebuild:
            self._rebuild(now_ms)
        parts, output = self.parts, self._output
        self._follow_version(output)
        if download := parts.restorer.download:
            output.writes += download.step(parts.seams.download_step_bytes)
            self._must_rebuild = download.done
            dues: list[int | None] = [parts.restorer.poll(download, now_ms)]
        else:
            dues = [] if parts.needs_upgrade else self._take_part(now_ms)
        dues.append(self._summarise(now_ms))
        output.writes += parts.succession.take_writes()
        if parts.signer and (log := parts.signer.take_writes()):
            output.writes += log
            output.sync = True
        output.sends = parts.peers.take_sends()
        output.expired = parts.pool.take_expired()
        output.wake_after_ms = max(0, min(due for due in dues if due is not None) - now_ms)
        self._output = Output()
        return output

    def status(self, now_ms: int) -> Status:
        now_ms = self._elapsed_at(now_ms)
        return reporting.status(self.parts, self._since_commit_ms(now_ms), now_ms)

    def waits_for(self, operation_id: bytes, now_ms: int) -> str | None:
        """What a pending operation waits for, or None if it is not pending here."""
        now_ms = self._elapsed_at(now_ms)
        return reporting.waits_for(self.parts, operation_id, self._since_commit_ms(now_ms), now_ms)

    def validator_reports(self, now_ms: int) -> tuple[ValidatorReport, ...]:
        """What each validator supports, and how far its clock is from ours."""
        return reporting.validator_reports(self.parts, self._elapsed_at(now_ms), now_ms)

    def clock_warning(self, now_ms: int) -> str | None:
        """Which clocks are far from this node's, in words."""
        return reporting.clock_warning(self.parts, self._elapsed_at(now_ms), now_ms)

    def why_too_early(self, operation: Operation, now_ms: int) -> str | None:
        """Why an operation should be turned away, if it votes for a version that too few support."""
        return reporting.why_too_early(self.parts, operation, self._elapsed_at(now_ms))

    def _follow_version(self, output: Output) -> None:
        """Once a switch is certified, older releases can use neither our store nor what we send."""
        version, peers = self.required_version, self.parts.peers
        if (store_format := rules_of(version).store_format) > self._store_format:
            self._store_format = store_format
            output.writes.append(write_format(store_format))
        for peer in [each for each in peers if each.newest_version < version]:
            peers.remove(peer.key)
            reason = (
                f"no common protocol version: the network runs {version}, and one of us speaks only up to "
                f"{peer.newest_version}; upgrade the older node"
            )
            output.drops.append((peer.key, reason))

    def _elapsed_at(self, wall_ms: int) -> int:
        return self._elapsed_ms + max(0, wall_ms - self._wall_ms)

    def _tick(self, wall_ms: int) -> int:
        if wall_ms > self._wall_ms:
            self._elapsed_ms += wall_ms - self._wall_ms
        self._wall_ms = wall_ms
        return self._elapsed_ms

    def _since_commit_ms(self, now_ms: int) -> int | None:
        committed_ms = self._committer.committed_ms
        return None if committed_ms is None else now_ms - committed_ms

    def _admit(self, operation: Operation, origin: Origin) -> SubmitResult:
        pool = self.parts.pool
        try:
            operation = reread(operation, self.parts.committee.network, self.rules)
        except Malformed:
            return SubmitResult.NOT_IN_FORCE
        standing = self.ledger.standing(operation)
        held = pool.entries.get(operation.id)
        new = standing not in _REFUSALS and (held is None or held.source != LOCAL)
        if new and not pool.has_room(operation, LOCAL, standing):
            return SubmitResult.FULL
        try:
            pool.verify(operation)
        except Malformed:
            return SubmitResult.FORGED
        if new and held:
            pool.adopt(held, origin)
        elif new:
            pool.add(operation, LOCAL, standing, origin)
        return _REFUSALS.get(standing, SubmitResult.PENDING)

    def _rebuild(self, now_ms: int) -> None:
        """Start again from the store, as a restart would, but keep the peers and what is pending."""
        old, setup, output = self.parts, self._setup, self._output
        restored = old.restorer.download is not None and old.restorer.download.done
        # The new roll call must not be taken for a repeat of the last.
        self._nonce = digest(b"next-nonce/1", self._nonce)[:NONCE_BYTES]
        ledger = Ledger(setup.genesis, setup.store) if restored else old.ledger
        parts = self.parts = Parts(setup, self._nonce, ledger, old)
        self._committer = Committer(parts, None if restored else self._committer.committed_ms)
        self._must_rebuild, self._built_ms = False, now_ms
        parts.restorer.note_commit(now_ms)
        parts.fetcher.compare_all(now_ms)
        if restored:
            output.restored = ledger.height
            output.events.append(Event("took_snapshot", {"height": ledger.height}))
        if parts.committee.dag != old.committee.dag:
            role = "follower" if parts.author is None else "validator"
            output.events.append(Event("dag_started", {"dag": parts.committee.dag, "role": role}))
        if parts.committee.version != old.committee.version:
            name = "needs_an_upgrade" if parts.needs_upgrade else "switched_protocol_version"
            details: dict[str, int | str] = {
                "version": parts.committee.version,
                "after_height": ledger.height,
            }
            output.events.append(Event(name, details, warning=parts.needs_upgrade))

    def _take_part(self, now_ms: int) -> list[int | None]:
        """Returns when each part next has something to do."""
        parts, output = self.parts, self._output
        maintenance.keep_up(parts, output)
        self._committer.advance(output, now_ms)
        parts.pool.requeue_overdue(now_ms)
        dues = [] if parts.is_superseded else [parts.roll_calls.poll(now_ms), self._propose(now_ms)]
        if not self._keeps_operations(now_ms):
            parts.forwarder.forward_queued(now_ms)
        self._must_rebuild = maintenance.close_dag(parts, output)
        output.writes += parts.indexer.step(
            [each for done in output.executed for each in done.execution.entries]
        )
        output.writes += parts.executor.take_writes()
        parts.supporters.announce(parts.linearizer.height, now_ms)
        dues += [parts.catch_up.poll(now_ms), parts.fetcher.poll(now_ms), parts.pool.next_due_ms()]
        parts.certifier.stored()
        return [*dues, maintenance.due_ms(parts, now_ms)]

    def _keeps_operations(self, now_ms: int) -> bool:
        parts = self.parts
        if parts.signer is None or parts.catch_up.active or (parts.is_superseded and not parts.has_ended):
            return False
        return parts.signer.has_signed or now_ms < self._built_ms + _FIRST_BLOCK_MS

    def _busy_from_ms(self, now_ms: int) -> int | None:
        """When rounds must next follow without a pause. None if the heartbeat is enough."""
        parts, committer = self.parts, self._committer
        if (
            parts.pool.has_queued
            or parts.pool.carrying_blocks
            or parts.ledger.has_work_left
            or committer.committed_ms is None
        ):
            return now_ms
        if committer.last_busy_height > parts.certifier.certified_height:
            return committer.last_busy_ms + self._setup.pacing.certificate_delay_ms
        return None

    def _propose(self, now_ms: int) -> int | None:
        """Sign the blocks that are due. Returns when the next is, if nothing else comes."""
        parts, signer, pacemaker = self.parts, self.parts.signer, self.parts.pacemaker
        if signer is None or pacemaker is None or not signer.may_sign or parts.catch_up.active:
            return None
        for _ in range(_MAX_PROPOSALS_PER_FLUSH):
            round = pacemaker.next_round(signer.last_round, parts.linearizer.leader_round)
            due_ms = pacemaker.due_ms(
                round, self._committer.first_undecided, self._busy_from_ms(now_ms), now_ms
            )
            if due_ms is None or due_ms > now_ms:
                return due_ms
            entries = [] if parts.has_ended else parts.pool.take(MAX_BLOCK_OPERATIONS, MAX_PAYLOAD_BYTES)
            operations = [entry.operation for entry in entries]
            if not (entries or parts.has_ended) and parts.committee.leader(round) == parts.author:
                operations = parts.pool.echoes(round)
            block = signer.sign(round, self._wall_ms, operations, parts.certifier.latest)
            pacemaker.proposed(now_ms)
            parts.peers.send(parts.peers, Blocks((block.raw,)))
            parts.forwarder.rebroadcast(entries)
            parts.intake.add_own(block)
            self._committer.advance(self._output, now_ms)
        return now_ms

    def _summary(self, now_ms: int) -> Summary:
        parts = self.parts
        return Summary(
            dag=parts.committee.dag,
            latest_dag=parts.succession.latest_dag,
            pruned_height=parts.pruner.height,
            certified_height=parts.waiver.height,
            vector=tuple(parts.dag.vector),
            hears=parts.peers.heard_validators(now_ms),
        )

    def _summarise(self, now_ms: int) -> int:
        parts = self.parts
        wait_ms = _SUMMARY_EARLIEST_MS if self._output.writes else _SUMMARY_LATEST_MS
        urgent = (parts.committee.dag, parts.succession.latest_dag, parts.peers.heard_validators(now_ms))
        if urgent != self._announced or now_ms - self._summarised_ms >= wait_ms:
            self._announced, self._summarised_ms = urgent, now_ms
            parts.peers.send(parts.peers, self._summary(now_ms))
        return self._summarised_ms + _SUMMARY_LATEST_MS
