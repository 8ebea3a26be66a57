"""What happened in a run: what agents sent and were told, and what the honest nodes did.

The simulator and the fault runs both fill one of these, and the checkers read nothing else. Times are
the run's own, in milliseconds from its start.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import BlockRef, open_envelope
from refundnet_protocol.consensus.commit import CommitRecord
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.log import LOG, Entry, Receipt, load_entry
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica import Output
from refundnet_protocol.store import Store
from refundnet_protocol.upgrades import split_version
from refundnet_protocol.versions import Rules, rules_of

_PAGE_COMMITS = 500


class CommittedBlock(NamedTuple):
    ref: BlockRef
    timestamp_ms: int
    parents: tuple[BlockRef, ...]
    operations: tuple[Operation, ...]


class Committed(NamedTuple):
    """One height, as the first node to report it had it."""

    height: int
    timestamp_ms: int
    blocks: tuple[CommittedBlock, ...]
    frontier: tuple[int, ...]
    judged: tuple[bytes, ...]
    entries: tuple[Entry, ...]
    dag: int = 0


class Status(StrEnum):
    UNKNOWN = "unknown"
    PENDING = "pending"
    FINAL = "final"
    EXPIRED = "expired"


class Answer(NamedTuple):
    """What a node said about an operation."""

    at_ms: int
    node: int
    operation: bytes
    status: Status
    # A height that the node had executed when it answered.
    height: int
    receipts: tuple[Receipt, ...] = ()
    epoch: int = 0


class Question(StrEnum):
    # Of a trade's id: how much can still go back, or None if it is not recorded.
    REMAINING = "remaining"
    # Of an agent.
    HALTED = "halted"
    # Of an agent: its subgraph's members in key order, and their volume, in the first bounded asset.
    SUBGRAPH = "subgraph"


class Read(NamedTuple):
    node: int
    # The node answered at one of these heights.
    heights: range
    question: Question
    about: bytes
    answer: object


class StoredLog(NamedTuple):
    """The whole log in one node's store. Pruning and snapshots must lose none of it."""

    node: int
    height: int
    digest: bytes


class Span(NamedTuple):
    start_ms: int
    end_ms: int
    patience_ms: int


@dataclass
class History:
    genesis: Genesis
    # The public keys of the validators that may sign twice for a round.
    liars: set[bytes] = field(default_factory=set)
    lost_logs: set[bytes] = field(default_factory=set)

    sent: dict[bytes, Operation] = field(default_factory=dict)
    # Those of `sent` that nobody waited for, since their epoch could not come within the run.
    given_up: set[bytes] = field(default_factory=set)
    answers: list[Answer] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    # One event stream from the first entry on, which may have been resumed on other nodes.
    streamed: list[Entry] = field(default_factory=list)

    by_height: dict[int, Committed] = field(default_factory=dict)
    # For each height, every checkpoint that was reported and the first node to report it.
    checkpoints: dict[int, dict[bytes, int]] = field(default_factory=dict)
    # Every block that reached an honest node's disk, with the number of its DAG.
    signed: set[tuple[int, BlockRef]] = field(default_factory=set)
    stored_logs: list[StoredLog] = field(default_factory=list)

    # (time, height), each time that some node was first seen at a greater height.
    advances: list[tuple[int, int]] = field(default_factory=list)
    quorum_spans: list[Span] = field(default_factory=list)
    # (node, height, version), for each version that a node said was in force after a height.
    reported_versions: set[tuple[int, int, int]] = field(default_factory=set)
    # The ledger's clock at each height, where a node was seen to run it.
    clocks_ms: dict[int, int] = field(default_factory=dict)
    # Each time that a machine's clock was set forward, by how much.
    forward_steps_ms: list[int] = field(default_factory=list)
    # For each machine whose clock was ahead of the slowest throughout, by how much.
    skews_ms: list[int] = field(default_factory=list)
    # Each honest node's height when the run ended; None if it did not answer.
    final_heights: dict[int, int | None] = field(default_factory=dict)
    # The ledger of the node that had got furthest, for checkers that compare its records with the log.
    ledger: Ledger | None = None

    _block_keys: set[bytes] = field(default_factory=set)
    _refs: dict[BlockRef, BlockRef] = field(default_factory=dict)

    @property
    def commits(self) -> list[Committed]:
        return [self.by_height[height] for height in sorted(self.by_height)]

    def entries(self) -> Iterator[Entry]:
        """The agreed log, in order."""
        return (entry for commit in self.commits for entry in commit.entries)

    def receipts(self) -> Iterator[Receipt]:
        return (entry for entry in self.entries() if isinstance(entry, Receipt))

    def dags(self) -> list[list[Committed]]:
        """The commits of each DAG. A change of validators starts a new one."""
        return [list(commits) for _, commits in groupby(self.commits, lambda commit: commit.dag)]

    def validator_keys(self) -> list[list[bytes]]:
        """For each DAG, its authors' public keys."""
        changes = [entry.detail for entry in self.entries() if entry.kind == "validators_changed"]
        return [
            [each.key for each in split_version(change.validators)[0]] for change in (self.genesis, *changes)
        ]

    def commits_with_rules(self) -> Iterator[tuple[Committed, Rules]]:
        """Each commit, with the rules that it ran under. They follow from the votes in the log."""
        rules = rules_of(self.genesis.protocol_version)
        for commit in self.commits:
            yield commit, rules
            for entry in commit.entries:
                if version := version_enacted_by(entry):
                    rules = rules_of(version)

    def entries_with_rules(self) -> Iterator[tuple[Entry, Rules]]:
        """The agreed log, each entry with the rules that it was made under."""
        return ((entry, rules) for commit, rules in self.commits_with_rules() for entry in commit.entries)

    def verdicts(self) -> Counter[str]:
        return Counter(receipt.verdict.value for receipt in self.receipts())

    def quorum_could_talk(self, start_ms: int, end_ms: int, *, patience_ms: int) -> None:
        """In this span a new height must appear at least every `patience_ms`."""
        self.quorum_spans.append(Span(start_ms, end_ms, patience_ms))

    def note_height(self, height: int, at_ms: int) -> None:
        if not self.advances or height > self.advances[-1][1]:
            self.advances.append((at_ms, height))

    def note_checkpoint(self, node: int, height: int, checkpoint: bytes) -> None:
        self.checkpoints.setdefault(height, {}).setdefault(checkpoint, node)

    def observe(self, node: int, output: Output, store: Store, at_ms: int) -> None:
        """Record one step of an honest replica, once its writes are in `store`."""
        for table, key, raw in output.writes:
            if table == archive.BLOCKS and raw and key not in self._block_keys:
                self._block_keys.add(key)
                ref, envelope = open_envelope(self.genesis.network, raw)
                self.signed.add((envelope.header.dag, ref))
        for record, execution in output.executed:
            self.note_checkpoint(node, record.height, record.checkpoint)
            self.note_height(record.height, at_ms)
            self.clocks_ms.setdefault(record.height, execution.clock_ms)
            if record.height not in self.by_height:
                self._add_commit(record, self._blocks_of(record, store), execution.judged, execution.entries)
        # An output does not say after which of its commits an operation expired, so this claims no height.
        self.answers += (Answer(at_ms, node, operation, Status.EXPIRED, 0) for operation in output.expired)

    def read_claims(self, node: int, store: Store) -> None:
        """Record what a stopped node's store must agree on with the others: checkpoints, blocks and log."""
        last = archive.last_commit(store)
        # The last commit may have begun a new DAG.
        for dag in range(last.commit.dag + 2 if last else 1):
            refs = self._shared(ref for ref, _ in archive.raw_blocks_from(store, 0, dag))
            self.signed.update((dag, ref) for ref in refs)
        for record in _commits_in(store):
            self.note_checkpoint(node, record.height, record.checkpoint)
        state = State(self.genesis, store)
        self.stored_logs.append(StoredLog(node, state.height, log_digest(raw for _, raw in state.walk(LOG))))

    def read_store(self, node: int, store: Store) -> Ledger:
        """Record all that a stopped node's store holds. Read an archive first: others lack old blocks."""
        self.read_claims(node, store)
        ledger = Ledger(self.genesis, store)
        for record in _commits_in(store):
            if (height := record.height) not in self.by_height:
                blocks = self._blocks_of(record, store)
                ids = dict.fromkeys(each.id for block in blocks for each in block.operations)
                judged = [id for id in ids if (at := ledger.judged(id)) and at.height == height]
                self._add_commit(record, blocks, judged, map(load_entry, ledger.encoded_entries_at(height)))
        return ledger

    def _add_commit(
        self,
        record: CommitRecord,
        blocks: tuple[CommittedBlock, ...],
        judged: Iterable[bytes],
        entries: Iterable[Entry],
    ) -> None:
        self.by_height[record.height] = Committed(
            height=record.height,
            timestamp_ms=record.commit.timestamp_ms,
            blocks=blocks,
            frontier=record.frontier,
            judged=tuple(judged),
            entries=tuple(entries),
            dag=record.commit.dag,
        )

    def _blocks_of(self, record: CommitRecord, store: Store) -> tuple[CommittedBlock, ...]:
        blocks = []
        for ref in self._shared(record.commit.blocks):
            block = archive.read_block(store, self.genesis.network, ref, record.commit.dag)
            if block is None:
                raise LookupError(f"a node stored commit {record.height} without its block {ref}")
            blocks.append(
                CommittedBlock(ref, block.timestamp_ms, self._shared(block.parents), block.operations)
            )
        return tuple(blocks)

    def _shared(self, refs: Iterable[BlockRef]) -> tuple[BlockRef, ...]:
        """A long run names each block many times, and keeps one copy of the name."""
        return tuple(self._refs.setdefault(ref, ref) for ref in refs)


def version_enacted_by(entry: Entry) -> int | None:
    """If this is the vote that passed a new protocol version, that version. It governs the next height."""
    if isinstance(entry, Receipt) and entry.verdict is Verdict.CHANGE_ENACTED:
        return split_version(action_of(entry).change.validators or ())[1]
    return None


def log_digest(encoded_entries: Iterable[bytes]) -> bytes:
    return sha256(b"".join(encoded_entries)).digest()


def _commits_in(store: Store) -> Iterator[CommitRecord]:
    height = archive.pruned_height(store)
    while records := archive.read_commits(store, height + 1, _PAGE_COMMITS):
        yield from records
        height = records[-1].height


# Yields one line for each breach of its invariant.
Checker = Callable[[History], Iterable[str]]
