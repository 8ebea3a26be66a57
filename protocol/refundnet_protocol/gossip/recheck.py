"""Asks again for the undecided rounds, when blocks wait and commits have stopped.

A liar can show the block that decides a slot to one node only, and hide the gap from the others behind a
twin or a later block. That node commits, so its floor rises, and it takes a block whose parent at the new
floor never existed. Its own blocks now name that one. The others wait for the parent until they commit too,
which they cannot without that node's blocks. No vector shows what they lack, so they ask for all of it.
"""

from refundnet_protocol.consensus.block import BlockRef
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.gossip.messages import FetchRounds
from refundnet_protocol.gossip.peers import HORIZON_ROUNDS, Peers
from refundnet_protocol.gossip.waiting import Waiting

_STALLED_MS = 3000
_REPEAT_MS = 400
# In one slot, from each known liar, and from all the peers together that are not validators.
_TWINS_PER_SUSPECT = 4
# A lone liar can plant so many with each honest validator: four that its own blocks name, and two such
# shares. They may pass them all on, so any other validator's share is this many for each validator.
_TWINS_PER_VALIDATOR = 12


class Recheck:
    def __init__(self, dag: Dag, waiting: Waiting, peers: Peers, linearizer: Linearizer) -> None:
        self._dag = dag
        self._waiting = waiting
        self._peers = peers
        self._linearizer = linearizer
        self._height = linearizer.height
        self._due_ms: int | None = None
        self._attempts = 0
        self._twins: dict[tuple[int, int, int | None], set[bytes]] = {}

    def poll(self, now_ms: int) -> int | None:
        """Returns when to look again."""
        if self._linearizer.height != self._height:
            self._height, self._due_ms, self._attempts = self._linearizer.height, None, 0
            self._twins.clear()
        if not self._waiting.blocks:
            self._due_ms = None
        elif self._due_ms is None:
            self._due_ms = now_ms + _STALLED_MS
        elif now_ms >= self._due_ms:
            self._peers.send(self._peers.live(now_ms), self._next_request())
            self._due_ms = now_ms + _REPEAT_MS
        return self._due_ms

    def takes_twin(self, ref: BlockRef, source: bytes, liars: set[int]) -> bool:
        """Whether to keep a twin that no block refers to. If so, it counts against its source's share."""
        if not self._attempts:
            return False
        committee = self._dag.committee
        validator = committee.index_of(source)
        is_suspect = validator in (None, ref.author, *liars)
        # By digest, since a twin may be pushed out while it waits, and come again.
        taken = self._twins.setdefault((ref.round, ref.author, validator), set())
        if len(taken) < (_TWINS_PER_SUSPECT if is_suspect else _TWINS_PER_VALIDATOR * committee.size):
            taken.add(ref.digest)
        return ref.digest in taken

    def _next_request(self) -> FetchRounds:
        """One author at a time, and from each round in turn, since an answer is only one frame."""
        dag, decided = self._dag, self._linearizer.leader_round
        turn, author = divmod(self._attempts, dag.committee.size)
        self._attempts += 1
        start = decided + turn % max(1, dag.highest_round - decided)
        vector = [min(max(round, start), start + HORIZON_ROUNDS) for round in dag.vector]
        vector[author] = start
        return FetchRounds(dag.committee.dag, tuple(vector))
