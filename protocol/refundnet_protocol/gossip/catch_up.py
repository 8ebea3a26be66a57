"""Catching up from certified commits.

A certificate replaces only the commit rule: it says which leader comes next. The blocks are fetched and
verified like any others, the ledger runs them, and each checkpoint must come out as certified.
"""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

from refundnet_protocol.consensus.block import Block, BlockRef, Checkpoint
from refundnet_protocol.consensus.certificate import Attestation, verify_chain
from refundnet_protocol.consensus.certifier import Certifier, Diverged
from refundnet_protocol.consensus.commit import Commit
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip.ancestry import Ancestry
from refundnet_protocol.gossip.messages import MAX_FRAME_BLOCKS, Commits, FetchBlocks, FetchCommits, Summary
from refundnet_protocol.gossip.peers import Peer, Peers
from refundnet_protocol.gossip.serving import BLOCK_ANSWER_BYTES
from refundnet_protocol.gossip.waiting import Waiting
from refundnet_protocol.gossip.waiver import Waiver

_TIMEOUT_MS = 1000


class CatchUp:
    def __init__(
        self,
        dag: Dag,
        waiting: Waiting,
        peers: Peers,
        certifier: Certifier,
        linearizer: Linearizer,
        waiver: Waiver,
        ancestry: Ancestry,
    ) -> None:
        self._ancestry = ancestry
        self._dag = dag
        self._waiting = waiting
        self._peers = peers
        self._certifier = certifier
        self._linearizer = linearizer
        self._waiver = waiver
        self._plan: deque[tuple[Commit, Checkpoint]] = deque()
        self.planned: set[BlockRef] = set()
        self._source = b""
        self._due_ms = 0
        self._asked_blocks = self._got_blocks = self._got_bytes = 0

    @property
    def active(self) -> bool:
        return bool(self._plan)

    @property
    def is_only_way(self) -> bool:
        """This DAG's validators have retired, so their blocks count only as parts of proven commits."""
        return self._ancestry.is_retired(self._dag.committee.dag)

    def forget_plan(self) -> None:
        """Call it when this DAG's handover arrives, since the plan rests on retired validators' word."""
        self._plan.clear()
        self.planned = set()

    def is_behind(self, summary: Summary) -> bool:
        return summary.certified_height > self._certifier.latest.height

    def lacks_certificate(self, summary: Summary) -> bool:
        return summary.certified_height > self._waiver.height

    def has_pruned_our_next(self, summary: Summary) -> bool:
        return summary.pruned_height > self._certifier.latest.height

    def ask(self, peer: Peer, certified_height: int) -> None:
        """If we have run the peer's certified height, we ask for that commit again, for its certificate."""
        certifier = self._certifier
        peer.asked_from = certifier.checkpoint_at(min(certifier.latest.height, certified_height - 1))
        self._peers.send([peer], FetchCommits(peer.asked_from.height + 1))

    def receive(self, peer: Peer, message: Commits) -> None:
        base = peer.asked_from
        if base is None or message.commits[0].height != base.height + 1:
            return
        peer.asked_from = None
        # A longer plan replaces ours. If the first answer always stood, a quick liar could slow us down by
        # handing out one commit at a time.
        planned_height = self._plan[-1][0].height if self._plan else 0
        if message.commits[-1].height <= planned_height or message.commits[0].dag != self._dag.committee.dag:
            return
        checkpoints = verify_chain(self._dag.committee, base, message.links, message.certificate)
        if len(message.commits) > len(checkpoints):
            raise Malformed("the certificate does not cover all the commits that come with it")
        if any(
            commit.digest != link.commit_digest
            for commit, link in zip(message.commits, message.links, strict=False)
        ):
            raise Malformed("a commit is not the one that was certified")
        if not self._ancestry.accepts(peer, self._dag.committee.dag, checkpoints[-1]):
            return
        self._waiver.borrow(Attestation(base, message.links, message.certificate))
        height = self._certifier.latest.height
        self._plan = deque(
            step for step in zip(message.commits, checkpoints, strict=False) if step[0].height > height
        )
        self.planned = set(self._absent()) if self._plan else set()
        self._source, self._asked_blocks = peer.key, 0

    def note_block(self, ref: BlockRef, size_bytes: int, source: bytes) -> None:
        if ref in self.planned and source == self._source:
            self._got_blocks += 1
            self._got_bytes += size_bytes

    def next_leader(self) -> Block | None:
        return self._dag.blocks.get(self._plan[0][0].leader) if self._plan else None

    def passed(self, checkpoint: Checkpoint) -> None:
        """Call it after every commit. Raises `Diverged`."""
        if self._plan:
            commit, certified = self._plan.popleft()
            if checkpoint != certified:
                raise Diverged(checkpoint.height)
            self.planned.difference_update(commit.blocks)

    def poll(self, now_ms: int) -> int | None:
        """Ask for the next blocks. Returns when to look again."""
        if not self._plan:
            return None
        # An honest peer's answer is whole, or fills a frame. One that gives less is not asked next.
        served = self._got_blocks >= self._asked_blocks or self._got_bytes >= BLOCK_ANSWER_BYTES
        if served or self._got_blocks or now_ms >= self._due_ms:
            source = (self._peers.get(self._source) if served else None) or self._peers.next_after(
                self._source, now_ms
            )
            absent = (ref for ref in self._absent() if ref not in self._waiting.blocks)
            refs = tuple(islice(absent, MAX_FRAME_BLOCKS))
            if source and refs:
                self._source = source.key
                self._peers.send([source], FetchBlocks(self._dag.committee.dag, refs))
            self._asked_blocks, self._got_blocks, self._got_bytes = max(1, len(refs)), 0, 0
            self._due_ms = now_ms + _TIMEOUT_MS
        return self._due_ms

    def _absent(self) -> Iterator[BlockRef]:
        """After a snapshot, the plan's blocks also need the committed ones above the floor, as parents."""
        refs = chain(self._linearizer.vectors, *(commit.blocks for commit, _ in self._plan))
        return (ref for ref in refs if ref not in self._dag.blocks)
