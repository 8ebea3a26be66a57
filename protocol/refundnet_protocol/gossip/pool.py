"""Operations that this node has taken on and the ledger has not judged yet.

An operation moves through these stages, and leaves from any of them once it is judged or expires.

    EARLY      its epoch or the height that it saw has not come       → QUEUED when they have
    QUEUED     for our next block or, if we sign none, for a peer     → CARRIED or FORWARDED
    FORWARDED  handed to one peer                                     → QUEUED again, if no block has it
    CARRIED    in a block that is not committed yet                   → QUEUED again, if it is given up

An operation that is queued again is rebroadcast to every peer, and we carry it even if another's block does.
So in the common case one validator carries an operation, and yet no validator can keep it out. Under a light
load the round's leader carries it too: see `echoes`.
"""

import heapq
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from refundnet_protocol.consensus.block import MAX_BLOCK_WEIGHT, Block, BlockRef
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip.fair_queue import FairQueue
from refundnet_protocol.ledger.actions import weight_of
from refundnet_protocol.ledger.machine import Ledger, Standing
from refundnet_protocol.limits import MAX_WEIGHT
from refundnet_protocol.operation import Operation, read_operation
from refundnet_protocol.seams import Seams
from refundnet_protocol.versions import Rules

LOCAL = b""
MAX_LOCAL_BYTES = 32 * 1024 * 1024
MAX_BYTES_PER_PEER = 8 * 1024 * 1024
MAX_PEER_BYTES = 32 * 1024 * 1024
MAX_EARLY_PER_SOURCE = 4096
# These limit the weight that is taken for one block. A receipt is several rounds away, and a round lasts as
# long as its blocks take to run. So a flood at one node must not make that node's blocks heavy, and one
# signer gets a smaller share still. Large commits cost less for each action, though. A block may therefore be
# this much heavier than the heaviest of the other validators', which lets all blocks grow when all are busy.
_LEAD_WEIGHT = 2 * MAX_WEIGHT
_SIGNER_WEIGHT = MAX_WEIGHT
# This many operations cannot pass a block's weight.
_MOST_ECHOES = MAX_BLOCK_WEIGHT // MAX_WEIGHT
_MOST_ECHO_BYTES = 4096
# What an entry, and each action in it, costs in memory beyond its own bytes.
_OVERHEAD_BYTES = 1024
_ACTION_BYTES = 256
_FALLBACK_MS = 1000
_MAX_FALLBACK_MS = 4000


class Stage(Enum):
    EARLY = auto()
    QUEUED = auto()
    FORWARDED = auto()
    CARRIED = auto()


class Origin(NamedTuple):
    """Who brought an operation to the API. The pool only tells them apart."""

    client: Hashable = None
    connection: Hashable = None


NO_ORIGIN = Origin()


@dataclass(eq=False, slots=True)
class Entry:
    operation: Operation
    source: bytes
    origin: Origin
    # Whose turn in the queue it uses.
    share: bytes
    stage: Stage = Stage.CARRIED
    # How often it has failed to get into a committed block.
    setbacks: int = 0
    carrier: BlockRef | None = None
    due_ms: int = 0


class Pool:
    def __init__(self, ledger: Ledger, author: int | None, rules: Rules, seams: Seams) -> None:
        """`rules` are those of the DAG. After its last commit, the ledger's may already be the next one's."""
        self._rules = rules
        self._verify_operation = seams.verify_operation
        self._ledger = ledger
        self._author = author
        self.entries: dict[bytes, Entry] = {}
        # Every operation in a held block that is not committed, with the latest such block.
        self.in_flight: dict[bytes, tuple[Operation, BlockRef]] = {}
        self.carrying_blocks: set[BlockRef] = set()
        self._others_weights: dict[BlockRef, int] = {}
        self._queue = FairQueue[Entry]()
        self._early: dict[bytes, dict[bytes, Entry]] = {}
        self._forwarded: list[tuple[int, bytes]] = []
        self._source_bytes: dict[bytes, int] = {}
        self._by_source: dict[bytes, dict[bytes, Entry]] = {}
        self._peer_bytes = 0
        self._swept_epoch = ledger.epoch
        self._expired: list[bytes] = []

    @property
    def has_queued(self) -> bool:
        return bool(self._queue)

    def verified(self, raw: bytes) -> Operation:
        operation = read_operation(raw, self._ledger.genesis.network, self._rules)
        self.verify(operation)
        return operation

    def verify(self, operation: Operation) -> None:
        """Check the signature, unless we hold these very bytes already. Raises `Malformed`."""
        entry, flying = self.entries.get(operation.id), self.in_flight.get(operation.id)
        known = entry.operation if entry else flying[0] if flying else None
        if known is None or known.raw != operation.raw:
            self._verify_operation(operation, self._rules)

    def has_room(self, operation: Operation, source: bytes, standing: Standing) -> bool:
        if standing is Standing.EARLY and len(self._early.get(source, ())) >= MAX_EARLY_PER_SOURCE:
            return False
        cost = _cost_bytes(operation)
        used = self._source_bytes.get(source, 0) + cost
        if source == LOCAL:
            return used <= MAX_LOCAL_BYTES
        if used > MAX_BYTES_PER_PEER:
            return False
        # When the pool is full, a peer that uses less than the heaviest one may still add, at that one's
        # expense. Keys cost nothing, so a few of them must not be able to shut the other peers out.
        return self._peer_bytes + cost <= MAX_PEER_BYTES or used < self._source_bytes[self._heaviest_peer()]

    def add(
        self, operation: Operation, source: bytes, standing: Standing, origin: Origin = NO_ORIGIN
    ) -> None:
        """Take on a verified operation that is new to the pool, and READY or EARLY."""
        entry = self._enter(operation, source, origin)
        if flying := self.in_flight.get(operation.id):
            entry.carrier = flying[1]
        else:
            self._move(entry, Stage.EARLY if standing is Standing.EARLY else Stage.QUEUED)
        while self._peer_bytes > MAX_PEER_BYTES:
            self._leave(next(reversed(self._by_source[self._heaviest_peer()].values())))

    def adopt(self, entry: Entry, origin: Origin = NO_ORIGIN) -> None:
        """Treat an operation that came from a peer as our own, because an agent has now submitted it here
        too.

        From now on it is never evicted to make room for another.
        """
        stage, carrier = entry.stage, entry.carrier
        self._leave(entry)
        own = self._enter(entry.operation, LOCAL, origin)
        self._move(own, stage)
        own.carrier, own.setbacks, own.due_ms = carrier, entry.setbacks, entry.due_ms

    def inherit(self, old: "Pool") -> None:
        """In a new DAG, or after a snapshot: all that was pending needs a carrier again."""
        pending = {
            id: (each, LOCAL, NO_ORIGIN)
            for id, (each, ref) in old.in_flight.items()
            if ref.author == old._author
        }
        pending.update(
            (id, (entry.operation, entry.source, entry.origin)) for id, entry in old.entries.items()
        )
        for held, source, origin in pending.values():
            # An action that was unknown may be in force now, and the signatures inside it may be false.
            with suppress(Malformed):
                is_plain = held.version <= old._rules.version
                self._settle(self._enter(held if is_plain else self.verified(held.raw), source, origin))

    def take(self, most: int, most_bytes: int) -> list[Entry]:
        """The next queued entries, in a fair order. The caller carries or forwards them."""
        taken: list[Entry] = []
        weight = min(MAX_BLOCK_WEIGHT, _LEAD_WEIGHT + max(self._others_weights.values(), default=0))
        for entry in self._queue.in_turn(weight, _SIGNER_WEIGHT):
            most_bytes -= len(entry.operation.raw)
            if len(taken) == most or most_bytes < 0:
                break
            self._move(entry, Stage.CARRIED)
            taken.append(entry)
        return taken

    def echoes(self, round: int) -> list[Operation]:
        """For a leader with nothing else to carry: what others' blocks of its round hold, if that is little.

        A leader's block is committed a round before the others of its round. Under load a copy of each
        operation would cost more than that round does.
        """
        if len(self.in_flight) > _MOST_ECHOES:
            return []
        operations = [operation for operation, ref in self.in_flight.values() if ref.round == round]
        return operations if sum(len(each.raw) for each in operations) <= _MOST_ECHO_BYTES else []

    def forwarded(self, entry: Entry, now_ms: int) -> None:
        self._move(entry, Stage.FORWARDED)
        entry.due_ms = now_ms + min(_MAX_FALLBACK_MS, _FALLBACK_MS * (1 + entry.setbacks))
        heapq.heappush(self._forwarded, (entry.due_ms, entry.operation.id))

    def requeue_overdue(self, now_ms: int) -> None:
        while self._forwarded and self._forwarded[0][0] <= now_ms:
            due_ms, id = heapq.heappop(self._forwarded)
            entry = self.entries.get(id)
            if entry and entry.stage is Stage.FORWARDED and entry.due_ms == due_ms:
                entry.setbacks += 1
                self._move(entry, Stage.QUEUED)

    def next_due_ms(self) -> int | None:
        return self._forwarded[0][0] if self._forwarded else None

    def note_block(self, block: Block) -> None:
        if not block.operations:
            return
        self.carrying_blocks.add(block.ref)
        own = block.author == self._author
        if not own:
            # Counting the actions is close enough to their weight, and far cheaper.
            self._others_weights[block.ref] = sum([len(each.actions) for each in block.operations])
        for operation in block.operations:
            self.in_flight[operation.id] = (operation, block.ref)
            entry = self.entries.get(operation.id)
            if entry and (own or (entry.carrier is None and not entry.setbacks)):
                self._move(entry, Stage.CARRIED)
                entry.carrier = block.ref

    def note_commit(self, blocks: Sequence[Block], judged: Iterable[bytes]) -> None:
        for id in judged:
            self.in_flight.pop(id, None)
            if entry := self.entries.get(id):
                self._leave(entry)
        for block in blocks:
            self._land(block)

    def note_given_up(self, block: Block) -> None:
        if block.author == self._author:
            # After a restart, our own blocks are the only record of what we had taken on.
            for operation in block.operations:
                if operation.id not in self.entries:
                    self._enter(operation, LOCAL).carrier = block.ref
        self._land(block)

    def review(self) -> None:
        """Call it after commits: early operations may have come due, and old ones expired."""
        ledger = self._ledger
        entries = [
            entry
            for early in self._early.values()
            for entry in early.values()
            if entry.operation.seen <= ledger.height and entry.operation.epoch <= ledger.epoch
        ]
        for entry in entries:
            self._settle(entry)
        if ledger.epoch != self._swept_epoch:
            self._swept_epoch = ledger.epoch
            for entry in list(self.entries.values()):
                if ledger.has_expired(entry.operation.epoch):
                    self._settle(entry)

    def take_expired(self) -> list[bytes]:
        expired, self._expired = self._expired, []
        return expired

    def _land(self, block: Block) -> None:
        """The block is committed or given up. What it carried and is still unjudged needs another."""
        self.carrying_blocks.discard(block.ref)
        self._others_weights.pop(block.ref, None)
        for operation in block.operations:
            flying = self.in_flight.get(operation.id)
            if flying and flying[1] == block.ref:
                del self.in_flight[operation.id]
            entry = self.entries.get(operation.id)
            if entry and entry.carrier == block.ref:
                entry.setbacks += 1
                self._settle(entry)

    def _settle(self, entry: Entry) -> None:
        standing = self._ledger.standing(entry.operation)
        if standing is Standing.EXPIRED:
            self._expired.append(entry.operation.id)
        if standing in (Standing.EXPIRED, Standing.JUDGED):
            self._leave(entry)
        else:
            self._move(entry, Stage.QUEUED if standing is Standing.READY else Stage.EARLY)

    def _enter(self, operation: Operation, source: bytes, origin: Origin = NO_ORIGIN) -> Entry:
        share = self._ledger.share_of(operation)
        entry = self.entries[operation.id] = Entry(operation, source, origin, share)
        self._by_source.setdefault(source, {})[operation.id] = entry
        self._account(source, _cost_bytes(operation))
        return entry

    def _leave(self, entry: Entry) -> None:
        self._move(entry, Stage.CARRIED)
        del self.entries[entry.operation.id], self._by_source[entry.source][entry.operation.id]
        self._account(entry.source, -_cost_bytes(entry.operation))

    def _account(self, source: bytes, change_bytes: int) -> None:
        self._source_bytes[source] = self._source_bytes.get(source, 0) + change_bytes
        if not self._source_bytes[source]:
            del self._source_bytes[source], self._by_source[source]
        if source != LOCAL:
            self._peer_bytes += change_bytes

    def _heaviest_peer(self) -> bytes:
        return max(filter(None, self._source_bytes), key=self._source_bytes.__getitem__)

    def _move(self, entry: Entry, stage: Stage) -> None:
        operation, source, (client, connection) = entry.operation, entry.source, entry.origin
        if entry.stage is Stage.QUEUED:
            self._queue.remove(entry, (source, client))
        elif entry.stage is Stage.EARLY:
            del self._early[source][operation.id]
            if not self._early[source]:
                del self._early[source]
        entry.stage, entry.carrier = stage, None
        if stage is Stage.QUEUED:
            self._queue.push(
                entry,
                (source, client),
                weight_of(operation.actions),
                entry.share,
                connection,
            )
        elif stage is Stage.EARLY:
            self._early.setdefault(source, {})[operation.id] = entry


def _cost_bytes(operation: Operation) -> int:
    return len(operation.raw) + _OVERHEAD_BYTES + _ACTION_BYTES * (len(operation.actions) - 1)
