"""Compares the votes in blocks with this node's own checkpoints, and gathers them into certificates."""

from collections import deque

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Checkpoint, Header
from refundnet_protocol.consensus.certificate import MAX_VOTE_SPREAD, Certificate
from refundnet_protocol.consensus.commit import CommitRecord, first_checkpoint
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.store import Store

# Votes for heights that we have not reached, kept for each validator.
_MAX_EARLY_VOTES = 32
_RECENT_COMMITS = 16


class Diverged(Exception):
    """This node's state is not the network's. It must stop: its receipts cannot be trusted."""

    def __init__(self, height: int) -> None:
        super().__init__(
            f"this node's checkpoint at height {height} is not the one that the validators signed; "
            "check that it runs the same release as they do, then start it again without its database"
        )
        self.height = height


class Certifier:
    def __init__(self, committee: Committee, store: Store) -> None:
        self._committee = committee
        self._store = store
        last = archive.last_commit(store)
        self.latest = (
            Checkpoint(last.height, last.checkpoint) if last else first_checkpoint(committee.network)
        )
        self.certified_height = archive.certified_height(store)
        # Commits that the store does not have yet.
        self._unstored: dict[int, CommitRecord] = {}
        self._uncounted: list[deque[Header]] = [deque(maxlen=_MAX_EARLY_VOTES) for _ in committee.keys]
        self._agreeing: dict[int, Header] = {}
        # The height at which each validator last voted for a checkpoint unlike ours.
        self._dissenting: dict[int, int] = {}
        self._last_read = last
        # Nearly every vote is for one of the last few heights, which are not worth a read of the store.
        self._recent = deque[CommitRecord](maxlen=_RECENT_COMMITS)

    def extend(self, record: CommitRecord) -> None:
        assert record.height == self.latest.height + 1, "the chain of checkpoints has no gap"
        self.latest = Checkpoint(record.height, record.checkpoint)
        self._recent.appendleft(record)
        self._unstored[record.height] = record

    def stored(self) -> None:
        """Call it when the checkpoints so far are on their way to the store."""
        self._unstored.clear()

    def record_at(self, height: int) -> CommitRecord:
        """For a height that we have run and not pruned."""
        if 0 <= (age := self.latest.height - height) < len(self._recent):
            return self._recent[age]
        if height in self._unstored:
            return self._unstored[height]
        if self._last_read is None or self._last_read.height != height:
            self._last_read = archive.read_commit(self._store, height)
        assert self._last_read is not None
        return self._last_read

    def checkpoint_at(self, height: int) -> Checkpoint:
        if height == self.latest.height:
            return self.latest
        if height == 0:
            return first_checkpoint(self._committee.network)
        return Checkpoint(height, self.record_at(height).checkpoint)

    def note_vote(self, header: Header) -> None:
        if header.vote.height > self.certified_height:
            self._uncounted[header.author].append(header)

    def certify(self, *, retired: bool = False) -> Certificate | None:
        """Count the new votes. Returns a certificate if the certified height rose.

        Raises `Diverged`, unless the voters have `retired` and so may all be liars by now.
        """
        changed = False
        for votes in self._uncounted:
            for _ in range(len(votes)):
                header = votes.popleft()
                if header.vote.height > self.latest.height:
                    votes.append(header)
                elif header.vote.height > self.certified_height:
                    self._count(header)
                    changed = True
        if not changed:
            return None
        quorum = self._committee.quorum
        # So many dissenters include an honest one, and leave too few to certify our chain.
        if not retired and len(self._dissenting) > self._committee.size - quorum:
            raise Diverged(min(self._dissenting.values()))
        best = sorted(self._agreeing.values(), key=lambda header: (-header.vote.height, header.author))
        if len(best) < quorum or best[quorum - 1].vote.height <= self.certified_height:
            return None
        if best[0].vote.height - best[quorum - 1].vote.height > MAX_VOTE_SPREAD:
            return None
        height = self.certified_height = best[quorum - 1].vote.height
        self._dissenting = {author: at for author, at in self._dissenting.items() if at > height}
        return Certificate(tuple(sorted(best[:quorum], key=lambda header: header.author)))

    def _count(self, header: Header) -> None:
        author, (height, digest) = header.author, header.vote
        if digest != self.checkpoint_at(height).digest:
            self._dissenting[author] = height
            return
        if self._dissenting.get(author, height + 1) <= height:
            del self._dissenting[author]
        if author not in self._agreeing or self._agreeing[author].vote.height < height:
            self._agreeing[author] = header
