"""Which protocol versions each validator's release supports.

A peer says so in its hello. For validators that we do not hear directly, each one signs the same from time to
time, and others pass that on. It only advises operators: no verdict depends on it.
"""

from typing import NamedTuple

from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.consensus.signer import Signer
from refundnet_protocol.encoding import Malformed, pack
from refundnet_protocol.gossip.messages import SUPPORT_SINCE_VERSION, Support
from refundnet_protocol.gossip.peers import Peer, Peers
from refundnet_protocol.hashing import tagged

_REPEAT_MS = 5000
# A validator may have gone back to an older release, which announces nothing.
_FORGOTTEN_MS = 30_000
# A liar could otherwise have us check and pass on any number of them.
_LEAST_APART_MS = 1000


class _Heard(NamedTuple):
    support: Support
    at_ms: int


class Supporters:
    def __init__(self, committee: Committee, peers: Peers, signer: Signer | None, newest: int) -> None:
        self._committee = committee
        self._peers = peers
        self._signer = signer
        self._newest = newest
        self._heard: dict[int, _Heard] = {}
        self._due_ms = 0

    def newest_version(self, key: bytes, now_ms: int) -> int | None:
        """The newest that this key's node supports, or None if we have no recent word of it."""
        if self._signer and key == self._signer.key.public:
            return self._newest
        if peer := self._peers.get(key):
            return peer.newest_version
        author = self._committee.index_of(key)
        heard = None if author is None else self._heard.get(author)
        return heard.support.newest_version if heard and now_ms - heard.at_ms < _FORGOTTEN_MS else None

    def announce(self, height: int, now_ms: int) -> None:
        """Call it now and then."""
        if self._signer is None or now_ms < self._due_ms or not self._peers:
            return
        self._due_ms = now_ms + _REPEAT_MS
        support = Support(self._committee.dag, self._signer.author, self._newest, height, b"")
        signed = support._replace(signature=self._signer.key.sign(self._signed_bytes(support)))
        self._peers.send(filter(_understands, self._peers), signed)

    def receive(self, peer: Peer, support: Support, now_ms: int) -> None:
        """Raises `Malformed`."""
        author, last = support.author, self._heard.get(support.author)
        if support.dag != self._committee.dag:
            return
        if author >= self._committee.size:
            raise Malformed("an announcement names a validator that does not exist")
        if last and (support.height <= last.support.height or now_ms - last.at_ms < _LEAST_APART_MS):
            return
        if not self._committee.verify(
            self._committee.keys[author], self._signed_bytes(support), support.signature
        ):
            raise Malformed(f"an announcement is not signed by validator {author} for this network")
        self._heard[author] = _Heard(support, now_ms)
        onward = [to for to in self._peers if to is not peer and to.lacks_link_to(author)]
        self._peers.send(filter(_understands, onward), support)

    def _signed_bytes(self, support: Support) -> bytes:
        return tagged(b"support/1", self._committee.network + pack(support[:-1]))


def _understands(peer: Peer) -> bool:
    return peer.newest_version >= SUPPORT_SINCE_VERSION
