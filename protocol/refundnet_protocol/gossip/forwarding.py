"""Hands operations on toward a validator."""

from collections.abc import Sequence

from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.gossip.messages import MAX_FRAME_OPERATIONS, MAX_FRAME_SIGNED_BYTES, Operations
from refundnet_protocol.gossip.peers import Peer, Peers
from refundnet_protocol.gossip.pool import Entry, Pool
from refundnet_protocol.seams import Probe, Seams

# A validator with no block in this many rounds is a poor choice of carrier.
_ACTIVE_ROUNDS = 4


class Forwarder:
    def __init__(self, dag: Dag, peers: Peers, pool: Pool, seams: Seams) -> None:
        self._dag = dag
        self._peers = peers
        self._pool = pool
        self._seams = seams
        self._turn = 0

    def forward_queued(self, now_ms: int) -> None:
        """For a node that signs no blocks. With nobody to hand them to, operations stay queued."""
        while self._pool.has_queued and (live := self._peers.live(now_ms)):
            entries = self._pool.take(MAX_FRAME_OPERATIONS, MAX_FRAME_SIGNED_BYTES)
            by_source: dict[bytes, list[Entry]] = {}
            for entry in entries:
                self._pool.forwarded(entry, now_ms)
                if not entry.setbacks:
                    by_source.setdefault(entry.source, []).append(entry)
            for source, first_tries in by_source.items():
                self._send(self._next_hops([peer for peer in live if peer.key != source]), first_tries)
            self.rebroadcast(entries)

    def rebroadcast(self, entries: Sequence[Entry]) -> None:
        if set_back := [entry for entry in entries if entry.setbacks]:
            self._seams.probe(Probe.REBROADCAST)
            self._send(list(self._peers), set_back)

    def _next_hops(self, peers: list[Peer]) -> list[Peer]:
        """One active validator; else one peer that hears a validator; else everyone."""
        dag = self._dag
        recent = dag.highest_round - _ACTIVE_ROUNDS
        best = [peer for peer in peers if peer.validator is not None and dag.vector[peer.validator] >= recent]
        best = best or [peer for peer in peers if peer.summary and peer.summary.hears]
        self._turn += 1
        return [best[self._turn % len(best)]] if best else peers

    def _send(self, peers: list[Peer], entries: list[Entry]) -> None:
        for start in range(0, len(entries), MAX_FRAME_OPERATIONS):
            batch = entries[start : start + MAX_FRAME_OPERATIONS]
            self._peers.send(peers, Operations(tuple(entry.operation.raw for entry in batch)))
