"""Taking a snapshot from peers that have pruned the commits that we lack."""

from refundnet_protocol.consensus.certifier import Certifier
from refundnet_protocol.consensus.handovers import Succession
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip.ancestry import Ancestry
from refundnet_protocol.gossip.messages import FetchPieces, FetchSnapshot, Pieces
from refundnet_protocol.gossip.peers import Peer, Peers
from refundnet_protocol.gossip.serving import PIECE_ANSWER_BYTES
from refundnet_protocol.snapshots.download import Download
from refundnet_protocol.snapshots.manifest import Snapshot
from refundnet_protocol.store import Store, Write

_TIMEOUT_MS = 1000
# A snapshot that is only a little ahead is taken only after so long with no commit. Otherwise a liar could
# keep a healthy validator restoring.
_STALLED_MS = 1000


class Restorer:
    def __init__(
        self,
        store: Store,
        peers: Peers,
        succession: Succession,
        ancestry: Ancestry,
        certifier: Certifier,
        far_heights: int | None,
        newest_version: int,
    ) -> None:
        """`far_heights` is how much of a lead makes a snapshot worth taking at once; None takes none."""
        self.download = Download.resume(store)
        self._store = store
        self._peers = peers
        self._succession = succession
        self._ancestry = ancestry
        self._certifier = certifier
        self._far_heights = far_heights
        self._newest_version = newest_version
        self._advanced_ms = 0
        self._source = b""
        self._served = False
        self._due_ms = 0

    def note_commit(self, now_ms: int) -> None:
        self._advanced_ms = now_ms

    def ask(self, peer: Peer, pruned_height: int, now_ms: int) -> None:
        if self._wants(pruned_height, now_ms):
            peer.asked_for_snapshot = True
            self._peers.send([peer], FetchSnapshot())

    def receive_snapshot(self, peer: Peer, snapshot: Snapshot, now_ms: int) -> bool:
        """Returns whether a download has begun. Raises `Malformed`."""
        asked, peer.asked_for_snapshot = peer.asked_for_snapshot, False
        attestation = snapshot.attestation
        if (
            not (asked and self._wants(snapshot.height, now_ms))
            or attestation.dag > self._succession.latest_dag
            or self._succession.versions[-1] > self._newest_version
        ):
            return False
        checkpoint = self._succession.verify(attestation)
        if attestation.links[0].snapshot != snapshot.manifest.digest:
            raise Malformed("the snapshot is not the one that the validators signed")
        if not self._ancestry.accepts(peer, attestation.dag, checkpoint):
            return False
        self.download = Download(self._store, snapshot)
        self._source, self._served = peer.key, True
        return True

    def note_retired(self, dag: int) -> list[Write]:
        """Give up a download that rests on this DAG's word alone, unless it is being laid down already."""
        download = self.download
        if download is None or download.is_fetched or download.snapshot.attestation.dag != dag:
            return []
        self.download = None
        return download.abandon()

    def receive_pieces(self, peer: Peer, message: Pieces, frame_pieces: int) -> None:
        """A late answer counts too, so a slow link still gets there. Raises `Malformed`."""
        download = self.download
        if download is None or message.below != download.wanted.length:
            return
        for encoded in message.pieces:
            if not download.is_fetched:
                download.add(encoded)
        # An honest peer's answer fills a frame. One that gives less is not asked next.
        full = len(message.pieces) == frame_pieces or sum(map(len, message.pieces)) >= PIECE_ANSWER_BYTES
        self._source, self._served, self._due_ms = peer.key, full, 0

    def poll(self, download: Download, now_ms: int) -> int:
        """Ask for the next pieces. Returns when to look again."""
        if download.is_fetched:
            return now_ms
        if now_ms >= self._due_ms:
            source = self._peers.get(self._source) if self._served else None
            if source := source or self._peers.next_after(self._source, now_ms):
                self._peers.send([source], FetchPieces(download.laid.length, download.wanted.length))
                self._source = source.key
            self._served, self._due_ms = False, now_ms + _TIMEOUT_MS
        return self._due_ms

    def _wants(self, height: int, now_ms: int) -> bool:
        lead = height - self._certifier.latest.height
        if self.download or self._far_heights is None or lead <= 0:
            return False
        return lead >= self._far_heights or now_ms - self._advanced_ms >= _STALLED_MS
