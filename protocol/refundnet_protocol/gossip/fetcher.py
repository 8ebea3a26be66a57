"""Asks for what pushing did not bring: the parents of waiting blocks, and all that a peer is ahead by."""

from typing import NamedTuple

from refundnet_protocol.consensus.block import BlockRef
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.handovers import Succession
from refundnet_protocol.gossip.ancestry import Ancestry
from refundnet_protocol.gossip.catch_up import CatchUp
from refundnet_protocol.gossip.messages import (
    MAX_FRAME_BLOCKS,
    FetchBlocks,
    FetchHandovers,
    FetchRounds,
    Summary,
)
from refundnet_protocol.gossip.peers import Peer, Peers
from refundnet_protocol.gossip.restoring import Restorer
from refundnet_protocol.gossip.waiting import Waiting

# What is missing is usually on its way from somebody else.
_PARENT_GRACE_MS = 30
_SUMMARY_GRACE_MS = 100
_RETRY_MS = 400


class _Search(NamedTuple):
    due_ms: int
    attempts: int


class Fetcher:
    def __init__(
        self,
        dag: Dag,
        waiting: Waiting,
        peers: Peers,
        catch_up: CatchUp,
        succession: Succession,
        restorer: Restorer,
        ancestry: Ancestry,
    ) -> None:
        self._ancestry = ancestry
        self._dag = dag
        self._waiting = waiting
        self._peers = peers
        self._catch_up = catch_up
        self._succession = succession
        self._restorer = restorer
        self._searches: dict[BlockRef, _Search] = {}
        # When to compare ourselves with each peer's last summary.
        self._compare_ms: dict[bytes, int] = {}

    def note_summary(self, peer: Peer, summary: Summary, now_ms: int) -> None:
        grace_ms = _SUMMARY_GRACE_MS if peer.claims else 0
        self._peers.note_summary(peer, summary)
        if (
            self._lacks_handovers(summary)
            or self._catch_up.lacks_certificate(summary)
            or self._lacks_rounds(peer)
        ):
            self._compare_ms.setdefault(peer.key, now_ms + grace_ms)

    def compare_all(self, now_ms: int) -> None:
        self._compare_ms = {peer.key: now_ms for peer in self._peers}

    def poll(self, now_ms: int) -> int | None:
        """Send the requests that are due. Returns when the next may be."""
        if not (self._compare_ms or self._searches or self._waiting.awaited):
            return None
        for key in [key for key, due_ms in self._compare_ms.items() if due_ms <= now_ms]:
            del self._compare_ms[key]
            if peer := self._peers.get(key):
                self._compare(peer, now_ms)
        self._search_for_parents(now_ms)
        dues = [*self._compare_ms.values(), *(search.due_ms for search in self._searches.values())]
        return min(dues, default=None)

    def _lacks_handovers(self, summary: Summary) -> bool:
        return summary.latest_dag > self._succession.latest_dag

    def _lacks_rounds(self, peer: Peer) -> bool:
        dag, summary = self._dag, peer.summary
        return summary is not None and any(
            theirs > ours and theirs > dag.floor
            for theirs, ours in zip(summary.vector, dag.vector, strict=True)
        )

    def _compare(self, peer: Peer, now_ms: int) -> None:
        if peer.claims is None:
            return
        if self._lacks_handovers(peer.claims):
            self._peers.send([peer], FetchHandovers(self._succession.latest_dag))
        elif self._ancestry.ask(peer):
            return
        elif self._catch_up.has_pruned_our_next(peer.claims):
            self._restorer.ask(peer, peer.claims.pruned_height, now_ms)
        elif not self._catch_up.active:
            self._ask_for_blocks(peer, peer.claims)

    def _ask_for_blocks(self, peer: Peer, claims: Summary) -> None:
        if self._catch_up.lacks_certificate(claims):
            unanswered = peer.asked_from is not None
            self._catch_up.ask(peer, claims.certified_height)
            if self._catch_up.is_behind(claims) and not unanswered:
                return
        if self._lacks_rounds(peer) and not self._catch_up.is_only_way:
            dag = self._dag
            vector = [max(round, dag.floor) for round in dag.vector]
            # A liar's blocks that we will never accept could fill every answer. So every second request
            # leaves the known liars out.
            peer.skips_liars = not peer.skips_liars
            for liar in self._waiting.liars if peer.skips_liars else ():
                vector[liar] = dag.highest_round + 1
            self._peers.send([peer], FetchRounds(dag.committee.dag, tuple(vector)))

    def _search_for_parents(self, now_ms: int) -> None:
        waiting = self._waiting
        fresh = _Search(now_ms + _PARENT_GRACE_MS, 0)
        absent = (
            () if self._catch_up.active else (ref for ref in waiting.awaited if ref not in waiting.blocks)
        )
        self._searches = {ref: self._searches.get(ref, fresh) for ref in absent}
        due = waiting.in_turns(ref for ref, search in self._searches.items() if search.due_ms <= now_ms)
        live = self._peers.live(now_ms) if due else []
        requests: dict[Peer, list[BlockRef]] = {}
        for ref in due:
            attempts = self._searches[ref].attempts
            self._searches[ref] = _Search(now_ms + _RETRY_MS, attempts + 1)
            # An honest sender holds its blocks' whole past. In case it is not honest, the others take turns.
            senders = [self._peers.get(waiter.source) for waiter in waiting.awaited[ref].values()]
            asked = [sender for sender in senders if sender][-1:]
            if live and (attempts or not asked):
                asked.append(live[attempts % len(live)])
            for peer in dict.fromkeys(asked):
                requests.setdefault(peer, []).append(ref)
        for peer, refs in requests.items():
            self._peers.send([peer], FetchBlocks(self._dag.committee.dag, tuple(refs[:MAX_FRAME_BLOCKS])))
