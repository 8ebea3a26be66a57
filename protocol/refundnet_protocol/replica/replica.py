"""The core of a node.

Events only note things down. `flush` then does all that follows from them, and returns one `Output`. So a
busy driver that hands over many events at once gets one block, one transaction and one sync for them all.
"""

from collections.abc import Sequence

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import MAX_BLOCK_OPERATIONS, MAX_PAYLOAD_BYTES
from refundnet_protocol.consensus.commit_rule import decide
from refundnet_protocol.consensus.pacemaker import Pacemaker, Pacing
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.gossip.messages import NONCE_BYTES, Blocks, Summary, decode_message
from refundnet_protocol.gossip.pool import LOCAL
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.machine import Standing
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica import inbox, reporting
from refundnet_protocol.replica.identity import claim_store
from refundnet_protocol.replica.output import Admission, Event, Output, Status
from refundnet_protocol.replica.parts import Parts
from refundnet_protocol.store import Store

# A summary goes out with the first output after the shorter time, which in an idle network is the
# heartbeat's, and by itself after the longer.
_SUMMARY_EARLIEST_MS = 900
_SUMMARY_LATEST_MS = 1250
_MAX_PROPOSALS_PER_FLUSH = 16

_REFUSALS = {
    Standing.JUDGED: Admission.JUDGED,
    Standing.EXPIRED: Admission.EXPIRED,
    Standing.TOO_FAR_AHEAD: Admission.TOO_FAR_AHEAD,
}


class Replica:
    """A validator if the genesis lists its key, else a follower.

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
    ) -> None:
        if len(nonce) != NONCE_BYTES:
            raise ValueError(f"the nonce must be {NONCE_BYTES} bytes")
        self._output = Output(writes=claim_store(store, genesis.network))
        self.parts = parts = Parts(genesis, store, key, nonce)
        self.ledger = parts.ledger
        self.pacemaker = (
            None if parts.author is None else Pacemaker(parts.dag, parts.author, pacing or Pacing())
        )
        # Timers run on `_elapsed_ms`, which never goes back even if the wall clock does.
        self._wall_ms = now_ms
        self._elapsed_ms = 0
        self._first_undecided = parts.linearizer.leader_round + 1
        self._dag_changed = True
        # When the commit rule itself last committed, as against a certificate.
        self._committed_ms: int | None = None
        self._summarised_ms = 0
        self._hears: tuple[int, ...] = ()

    def peer_connected(self, peer: bytes, now_ms: int) -> None:
        now_ms = self._tick(now_ms)
        self.parts.peers.send([self.parts.peers.add(peer, now_ms)], self._summary(now_ms))
        self.parts.roll_calls.call_again(now_ms)

    def peer_gone(self, peer: bytes, now_ms: int) -> None:
        self._tick(now_ms)
        self.parts.peers.remove(peer)

    def receive(self, peer: bytes, frame: bytes, now_ms: int) -> None:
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

    def submit(self, operations: Sequence[Operation], now_ms: int) -> list[Admission]:
        """Take on decoded operations. Their signatures are checked here."""
        self._tick(now_ms)
        return [self._admit(operation) for operation in operations]

    def flush(self, now_ms: int) -> Output:
        """Commit, execute, propose and fetch as far as possible. Raises `Diverged`."""
        now_ms = self._tick(now_ms)
        parts, output = self.parts, self._output
        self._advance(now_ms)
        parts.pool.requeue_overdue(now_ms)
        dues = [parts.roll_calls.poll(now_ms), self._propose(now_ms)]
        if not self._carries_operations():
            parts.forwarder.forward_queued(now_ms)
        dues += [
            parts.catch_up.poll(now_ms),
            parts.fetcher.poll(now_ms),
            parts.pool.next_due_ms(),
            self._summarise(now_ms),
        ]
        output.writes += parts.ledger.take_writes()
        parts.certifier.stored()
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

    def _elapsed_at(self, wall_ms: int) -> int:
        return self._elapsed_ms + max(0, wall_ms - self._wall_ms)

    def _tick(self, wall_ms: int) -> int:
        if wall_ms > self._wall_ms:
            self._elapsed_ms += wall_ms - self._wall_ms
        self._wall_ms = wall_ms
        return self._elapsed_ms

    def _since_commit_ms(self, now_ms: int) -> int | None:
        return None if self._committed_ms is None else now_ms - self._committed_ms

    def _admit(self, operation: Operation) -> Admission:
        pool = self.parts.pool
        standing = self.ledger.standing(operation)
        new = standing not in _REFUSALS and operation.id not in pool.entries
        if new and not pool.has_room(operation, LOCAL, standing):
            return Admission.FULL
        try:
            pool.verify(operation)
        except Malformed:
            return Admission.FORGED
        if new:
            pool.add(operation, LOCAL, standing)
        return _REFUSALS.get(standing, Admission.PENDING)

    def _advance(self, now_ms: int) -> None:
        """Store the blocks that have come, and run every commit that they decide."""
        parts = self.parts
        height, was_catching_up = parts.linearizer.height, parts.catch_up.active
        # A commit raises the floor, which can free waiting blocks, which can decide more.
        while self._store_arrivals() or self._dag_changed or parts.catch_up.next_leader():
            self._dag_changed = False
            self._commit(now_ms)
            parts.intake.floor_rose(now_ms)
        if parts.linearizer.height > height:
            parts.pool.review()
        if was_catching_up and not parts.catch_up.active:
            self._committed_ms = None
            self._output.events.append(Event("took_certified_commits", {"height": parts.linearizer.height}))
            parts.fetcher.compare_all(now_ms)
        if certificate := parts.certifier.certify():
            self._output.writes.append(archive.write_certificate(certificate))

    def _store_arrivals(self) -> bool:
        parts, output = self.parts, self._output
        arrivals = parts.intake.take_arrivals()
        for block in arrivals.accepted:
            output.writes.append(archive.write_block(block))
            parts.note_block(block)
        for evidence in arrivals.equivocations:
            if not archive.has_equivocation(parts.store, evidence.first):
                output.writes.append(archive.write_equivocation(evidence))
                slot: dict[str, int | str] = {"author": evidence.first.author, "round": evidence.first.round}
                output.events.append(Event("equivocation", slot, warning=True))
        return bool(arrivals.accepted)

    def _commit(self, now_ms: int) -> None:
        parts = self.parts
        while leader := parts.catch_up.next_leader():
            parts.executor.execute(leader, self._output)
            parts.catch_up.passed(parts.certifier.latest)
            self._first_undecided = leader.round + 1
        for decision in decide(parts.dag, self._first_undecided):
            self._first_undecided = decision.round + 1
            if decision.leader:
                parts.executor.execute(decision.leader, self._output)
                parts.catch_up.passed(parts.certifier.latest)
                self._committed_ms = now_ms

    def _carries_operations(self) -> bool:
        signer = self.parts.signer
        return signer is not None and signer.has_signed and not self.parts.catch_up.active

    def _is_busy(self) -> bool:
        parts = self.parts
        return (
            parts.pool.has_queued
            or bool(parts.pool.carrying_blocks)
            or parts.executor.last_busy_height > parts.certifier.certified_height
            or self._committed_ms is None
        )

    def _propose(self, now_ms: int) -> int | None:
        """Sign the blocks that are due. Returns when the next is, if nothing else comes."""
        parts, signer, pacemaker = self.parts, self.parts.signer, self.pacemaker
        if signer is None or pacemaker is None or not signer.may_sign or parts.catch_up.active:
            return None
        for _ in range(_MAX_PROPOSALS_PER_FLUSH):
            round = pacemaker.next_round(signer.last_round, parts.linearizer.leader_round)
            due_ms = pacemaker.due_ms(round, self._first_undecided, self._is_busy(), now_ms)
            if due_ms is None or due_ms > now_ms:
                return due_ms
            entries = parts.pool.take(MAX_BLOCK_OPERATIONS, MAX_PAYLOAD_BYTES)
            operations = [entry.operation for entry in entries]
            block = signer.sign(round, self._wall_ms, operations, parts.certifier.latest)
            pacemaker.proposed(now_ms)
            parts.peers.send(parts.peers, Blocks((block.raw,)))
            parts.forwarder.insist(entries)
            parts.intake.add_own(block)
            self._advance(now_ms)
        return now_ms

    def _summary(self, now_ms: int) -> Summary:
        parts = self.parts
        hears = parts.peers.heard_validators(now_ms)
        return Summary(parts.committee.dag, parts.certifier.certified_height, tuple(parts.dag.vector), hears)

    def _summarise(self, now_ms: int) -> int:
        peers = self.parts.peers
        wait_ms = _SUMMARY_EARLIEST_MS if self._output.writes else _SUMMARY_LATEST_MS
        hears = peers.heard_validators(now_ms)
        if hears != self._hears or now_ms - self._summarised_ms >= wait_ms:
            self._hears, self._summarised_ms = hears, now_ms
            peers.send(peers, self._summary(now_ms))
        return self._summarised_ms + _SUMMARY_LATEST_MS
