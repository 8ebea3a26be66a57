"""The connected peers: what each holds, whom each hears, and its share of our work."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from refundnet_protocol.consensus.block import Block, Checkpoint
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.gossip.messages import Blocks, Message, Summary, encode_message

# Every peer sends a summary more often than this, so one that has been quiet for so long is out of reach.
SILENCE_MS = 3000
# Blocks further than this above a node's highest round are of no use to it yet.
HORIZON_ROUNDS = 64

_ALLOWANCE_BYTES = 8 * 1024 * 1024
_ALLOWANCE_BYTES_PER_MS = 8 * 1024
_REQUEST_COST_BYTES = 8 * 1024


@dataclass
class Allowance:
    """How much we will read and send at one peer's request. Past it, requests go unanswered."""

    left_bytes: int = _ALLOWANCE_BYTES
    filled_ms: int = 0

    def admit(self, now_ms: int) -> bool:
        earned = (now_ms - self.filled_ms) * _ALLOWANCE_BYTES_PER_MS
        self.left_bytes = min(_ALLOWANCE_BYTES, self.left_bytes + earned)
        self.filled_ms = now_ms
        if self.left_bytes < _REQUEST_COST_BYTES:
            return False
        self.left_bytes -= _REQUEST_COST_BYTES
        return True

    def spend(self, size_bytes: int) -> None:
        self.left_bytes -= size_bytes


@dataclass(eq=False)
class Peer:
    key: bytes
    validator: int | None
    heard_ms: int
    # The newest protocol version that its hello offered.
    newest_version: int
    # Its last summary, and the same again if that is of our DAG.
    claims: Summary | None = None
    summary: Summary | None = None
    allowance: Allowance = field(default_factory=Allowance)
    # Our checkpoint when we asked it for commits, until it answers.
    asked_from: Checkpoint | None = None
    asked_for_snapshot: bool = False
    # Whether our last request for its rounds left out the known liars.
    skips_liars: bool = False

    def lacks_link_to(self, validator: int) -> bool:
        return (
            self.summary is not None and self.validator != validator and validator not in self.summary.hears
        )


class Peers:
    def __init__(self, committee: Committee, previous: "Peers | None" = None) -> None:
        self._committee = committee
        self._peers: dict[bytes, Peer] = {}
        self._sends: list[tuple[bytes, bytes]] = []
        # When a new block of each validator last came through somebody else.
        self._relayed_ms: dict[int, int] = {}
        if previous is not None:
            self._sends = previous.take_sends()
            for old in previous:
                peer = self.add(old.key, old.heard_ms, old.newest_version)
                peer.allowance = old.allowance
                if old.claims:
                    self.note_summary(peer, old.claims)

    def __iter__(self) -> Iterator[Peer]:
        return iter(self._peers.values())

    def __len__(self) -> int:
        return len(self._peers)

    def get(self, key: bytes) -> Peer | None:
        return self._peers.get(key)

    def add(self, key: bytes, now_ms: int, newest_version: int) -> Peer:
        peer = self._peers[key] = Peer(key, self._committee.index_of(key), now_ms, newest_version)
        return peer

    def remove(self, key: bytes) -> None:
        peer = self._peers.pop(key, None)
        if peer and peer.validator is not None:
            self._relayed_ms.pop(peer.validator, None)

    def note_summary(self, peer: Peer, summary: Summary) -> None:
        committee = self._committee
        fits = len(summary.vector) == committee.size and all(each < committee.size for each in summary.hears)
        peer.claims, peer.summary = summary, summary if fits and summary.dag == committee.dag else None

    def next_after(self, key: bytes, now_ms: int) -> Peer | None:
        """The live peers take turns."""
        return min(self.live(now_ms), key=lambda peer: (peer.key <= key, peer.key), default=None)

    def live(self, now_ms: int) -> list[Peer]:
        return [peer for peer in self._peers.values() if now_ms - peer.heard_ms < SILENCE_MS]

    def heard_validators(self, now_ms: int) -> tuple[int, ...]:
        return tuple(sorted(peer.validator for peer in self.live(now_ms) if peer.validator is not None))

    def reachable_validators(self, now_ms: int) -> set[int]:
        """Those that we hear, those that our peers say they hear, and those whose blocks still come."""
        reachable = set(self.heard_validators(now_ms))
        for peer in self.live(now_ms):
            reachable.update(peer.summary.hears if peer.summary else ())
        reachable.update(author for author, at_ms in self._relayed_ms.items() if now_ms - at_ms < SILENCE_MS)
        return reachable

    def send(self, peers: Iterable[Peer], message: Message) -> None:
        keys = [peer.key for peer in peers]
        if keys:
            frame = encode_message(message)
            self._sends += [(key, frame) for key in keys]

    def relay(self, block: Block, source: bytes, now_ms: int) -> None:
        """Pass a new block to the peers that will not get it from its author. A full mesh relays nothing."""
        round, author, _ = block.ref
        if source != self._committee.keys[author]:
            self._relayed_ms[author] = now_ms
        needy = [
            peer
            for peer in self._peers.values()
            if (summary := peer.summary)
            and peer.lacks_link_to(author)
            and peer.key != source
            and summary.vector[author] < round
        ]
        if needy:
            self.send(needy, Blocks((block.raw,)))

    def take_sends(self) -> list[tuple[bytes, bytes]]:
        sends, self._sends = self._sends, []
        return [send for send in sends if send[0] in self._peers]
