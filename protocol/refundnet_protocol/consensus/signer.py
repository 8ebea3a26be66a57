"""A validator's key, and the guard that keeps it from signing one round twice.

The log says what was signed, but a log can be lost or restored from an old backup. So on every start a
validator signs nothing until enough others have said what they hold. If any of them shows a block of
ours that the log lacks, we may have signed anything up to the round after the highest that they have
reached, and sign only above that fence.

A block of ours that the log lacks may also come from a second node that runs our key. Then one of the two has
to stop. But a liar can keep a block from before a lost disk and show it at any time, so its round proves
nothing. Its parents do: a validator's answer to this start's roll call bounds the rounds that it had signed
by then. If more validators than can be faulty have a later block among the parents, the block was signed
after we started, and we did not sign it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from refundnet_protocol.consensus.block import Block, BlockRef, Checkpoint, sign_block
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.operation import Operation
from refundnet_protocol.schema import MAX_INT, codec
from refundnet_protocol.store import Store, Write, prefix_end

_TABLE = "dag_signer"
# One round makes the fence safe. In two more, a second node with our key usually shows itself before we
# have signed anything, so that the newcomer stops and the node that was there first goes on.
_FENCE_ROUNDS = 3


class KeyInUse(Exception):
    """Another running node signs with this validator's key. This node must stop."""

    def __init__(self, round: int) -> None:
        super().__init__(
            f"another running node has the same key as this one, and signed its block of round {round}; "
            "this node has stopped, so that the two do not equivocate"
        )


class _Log(NamedTuple):
    last: BlockRef | None = None
    # Nothing is signed in this round or below.
    fence: int = 0
    # We were shown a block of ours that we did not know, and have not set the fence for it yet. It is
    # stored, since a restart would find that block in the store and think nothing of it.
    incomplete: bool = False


def write_whole_log(key: bytes, dag: int, last_round: int) -> Write:
    """For a log that is rebuilt from blocks. A peer that shows a later one still sets the fence."""
    return _TABLE, _row_of(key, dag), codec(_Log).encode(_Log(fence=last_round))


def write_lost_log(key: bytes, dag: int) -> Write:
    """For a log that is known to be lost. The fence is then set even if no peer shows a block of ours."""
    return _TABLE, _row_of(key, dag), codec(_Log).encode(_Log(incomplete=True))


def copy_logs(store: Store, key: bytes) -> list[Write]:
    """This key's logs, for another store. That may lack the last block, so only its round is kept."""
    writes: list[Write] = []
    for row, stored in store.scan(_TABLE, key, prefix_end(key), MAX_INT):
        log = codec(_Log).load(stored)
        fence = max(log.fence, log.last.round if log.last else 0)
        writes.append((_TABLE, row, codec(_Log).encode(_Log(fence=fence, incomplete=log.incomplete))))
    return writes


def _row_of(key: bytes, dag: int) -> bytes:
    """The store may have been copied from another member's node, so the log is kept under the key."""
    return key + dag.to_bytes(8)


class Signer:
    def __init__(self, dag: Dag, store: Store, key: SigningKey, author: int, started_ms: int = 0) -> None:
        self._started_ms = started_ms
        self.key = key
        self.author = author
        self._dag = dag
        self._row = _row_of(key.public, dag.committee.dag)
        stored = store.get(_TABLE, self._row)
        self._log = self._stored = _Log() if stored is None else codec(_Log).load(stored)
        # The highest round that each other validator said it had reached, since we started.
        self._reported: dict[int, int] = {}
        # The first such round. Any block of that validator's above it was signed after we started.
        self._first_reported: dict[int, int] = {}
        # We were shown a block that more answers might prove to be a second node's.
        self.wants_answers = self.suspects_second_node = False
        self.may_sign = False
        self.has_signed = False
        if dag.vector[author] > self.last_round:
            self.shown_own_block(dag.vector[author])

    @property
    def last_round(self) -> int:
        """The highest round in which we have signed, or may have."""
        return max(self._log.fence, self._log.last.round if self._log.last else 0)

    @property
    def fence(self) -> int:
        return self._log.fence

    @property
    def heard(self) -> list[int]:
        """The validators whose answers count.

        An answer counts once our DAG has reached the round that it reports, so a liar that reports a high
        round only discounts its own answer.
        """
        return [author for author, round in self._reported.items() if round <= self._dag.highest_round]

    def note_report(self, author: int, highest_round: int) -> None:
        self._reported[author] = highest_round
        self._first_reported.setdefault(author, highest_round)

    def check_for_second_node(self, block: Block) -> None:
        """For a valid block with our signature that we did not know. Raises `KeyInUse`."""
        # Validators that lost their disks together report too little, and would take their old blocks for
        # new ones. A second node whose clock is far behind passes here, but then it stops on our blocks.
        if block.timestamp_ms < self._started_ms:
            return
        committee, reported = self._dag.committee, self._first_reported
        later = sum(parent.round > reported.get(parent.author, MAX_INT) for parent in block.parents)
        if later > committee.size - committee.quorum:
            raise KeyInUse(block.round)
        self.suspects_second_node = True
        self.wants_answers = len(reported) < committee.size - 1

    def shown_own_block(self, round: int) -> bool:
        """Note a block with our signature that the log lacks. Returns whether that is news."""
        if round <= self._log.fence:
            return False
        news = not self._log.incomplete
        self._log = self._log._replace(fence=round, incomplete=True)
        if self.may_sign:
            self.resume()
        return news

    def resume(self) -> None:
        """Call it once `heard` has a quorum less one."""
        if self._log.incomplete:
            fence = max(self._log.fence, self._dag.highest_round) + _FENCE_ROUNDS
            self._log = self._log._replace(fence=fence, incomplete=False)
            self.has_signed = False
        self.may_sign = True

    def sign(self, round: int, timestamp_ms: int, operations: Sequence[Operation], vote: Checkpoint) -> Block:
        assert self.may_sign and round > self.last_round
        committee = self._dag.committee
        parents = self.parents(round)
        block = sign_block(committee, self.key, self.author, round, timestamp_ms, parents, operations, vote)
        self._log = self._log._replace(last=block.ref)
        self.has_signed = True
        return block

    def take_writes(self) -> list[Write]:
        if self._log is self._stored:
            return []
        self._stored = self._log
        return [(_TABLE, self._row, codec(_Log).encode(self._log))]

    def parents(self, round: int) -> list[BlockRef]:
        """Every author's latest block.

        If only the last round's were named, a slow author's blocks would never be committed.
        """
        dag, last = self._dag, self._log.last
        own = dag.latest_below(round, self.author)
        if last and (own is None or own.round <= last.round):
            own = last
        others = (
            dag.latest_below(round, other) for other in range(dag.committee.size) if other != self.author
        )
        return [ref for ref in (own, *others) if ref]
