"""The roll call, by which a starting validator learns what it has signed before.

The problem. A validator must never sign two blocks for one round. Its own log cannot guarantee that, because
the disk may have been lost or restored from an old backup. Only the other validators know what it really
sent, and it may be able to reach them only through followers that it cannot trust.

The idea. On every start the validator signs a call with a fresh nonce, which spreads through the network as a
block does. Each other validator signs an answer with its highest round and the last block that it saw from
the caller. Every node remembers where a call came from, and passes the answers back the same way. The
signatures stop a relay from forging an answer, and the nonce stops it from replaying an answer to an earlier
start. `consensus.signer` turns the answers into the first round that is safe to sign.

The invariant. A validator signs no block until it and the validators that have answered this start's call
make a quorum. It can still sign twice if every block that it lost reached only nodes that it cannot hear.
"""

from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from refundnet_protocol.consensus.block import Header, verify_header
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.signer import Signer
from refundnet_protocol.encoding import Malformed, ordered, pack
from refundnet_protocol.gossip.messages import RollAnswer, RollCall
from refundnet_protocol.gossip.peers import Peer, Peers
from refundnet_protocol.hashing import tagged
from refundnet_protocol.schema import codec
from refundnet_protocol.versions import OLDEST_VERSION

_REPEAT_MS = 500
# With enough answers in, those of the other connected validators are awaited for this long.
_LINGER_MS = 500
# A call that was forgotten while copies of it still travelled would go round the network for ever. So a route
# is kept for its full time and is never evicted by a newer one. To bound the memory, each peer may bring only
# so many of one validator's calls in that time.
_ROUTE_MS = 10_000
_MAX_ROUTES_PER_SOURCE = 32


class _Route:
    """Where one call came from, and whose answers have gone back there."""

    def __init__(self, source: bytes, at_ms: int) -> None:
        self.source = source
        self.at_ms = at_ms
        self.answered: set[int] = set()


class RollCalls:
    def __init__(
        self,
        dag: Dag,
        peers: Peers,
        signer: Signer | None,
        nonce: bytes,
        latest: Callable[[int], Header | None],
    ) -> None:
        self._dag = dag
        self._committee = dag.committee
        self._peers = peers
        self._signer = signer
        self._nonce = nonce
        self._latest = latest
        self._routes: list[dict[tuple[bytes, int], _Route]] = [{} for _ in dag.committee.keys]
        self._routed: list[Counter[bytes]] = [Counter() for _ in dag.committee.keys]
        self._attempt = 0
        self._call_ms = 0
        self._enough_ms: int | None = None

    def call_again(self, now_ms: int) -> None:
        self._call_ms = now_ms

    def poll(self, now_ms: int) -> int | None:
        """Call the roll until the signer may sign. Returns when to look again."""
        signer = self._signer
        if signer is None:
            return None
        if signer.may_sign:
            if signer.wants_answers:
                self._call_if_due(signer, now_ms)
            return None
        heard = signer.heard
        if len(heard) >= self._committee.quorum - 1:
            if self._enough_ms is None:
                self._enough_ms = now_ms
            everyone = set(self._peers.heard_validators(now_ms)) <= {*heard, signer.author}
            # A retired validator that lost its disk must hear of the handover, not start the old DAG again.
            later = any(peer.claims and peer.claims.latest_dag > self._committee.dag for peer in self._peers)
            if (everyone and not later) or now_ms >= self._enough_ms + _LINGER_MS:
                signer.resume()
                return None
        self._call_if_due(signer, now_ms)
        return self._call_ms

    def _call_if_due(self, signer: Signer, now_ms: int) -> None:
        if now_ms >= self._call_ms:
            signer.wants_answers = False
            self._attempt += 1
            self._call_ms = now_ms + _REPEAT_MS
            call = RollCall(self._committee.dag, signer.author, self._nonce, self._attempt, b"")
            self._peers.send(self._peers, call._replace(signature=signer.key.sign(self._signed_bytes(call))))

    def receive_call(self, peer: Peer, call: RollCall, now_ms: int) -> None:
        self._check_authors(call.caller)
        self._forget_old_routes(call.caller, now_ms)
        routes, routed, signer = self._routes[call.caller], self._routed[call.caller], self._signer
        is_news = (call.nonce, call.attempt) not in routes and routed[peer.key] < _MAX_ROUTES_PER_SOURCE
        # A call that comes straight from its caller is answered even if we have seen it before, because the
        # peer that brought it first may have withheld our answer.
        if not (is_news or peer.validator == call.caller) or (signer and signer.author == call.caller):
            return
        self._verify(call.caller, call)
        if signer:
            answer = RollAnswer(
                dag=call.dag,
                caller=call.caller,
                nonce=call.nonce,
                attempt=call.attempt,
                author=signer.author,
                highest_round=self._dag.highest_round,
                latest=self._latest(call.caller),
                signature=b"",
            )
            self._peers.send([peer], answer._replace(signature=signer.key.sign(self._signed_bytes(answer))))
        if is_news:
            routes[call.nonce, call.attempt] = _Route(peer.key, now_ms)
            routed[peer.key] += 1
            onward = [to for to in self._peers if to is not peer and to.lacks_link_to(call.caller)]
            self._peers.send(onward, call)

    def receive_answer(self, answer: RollAnswer) -> Header | None:
        """Returns the block of ours that the answer shows, if it is an answer to this start's call."""
        self._check_authors(answer.caller, answer.author)
        signer = self._signer
        if signer is None or signer.author != answer.caller:
            self._pass_back(answer)
            return None
        if answer.nonce != self._nonce or answer.author == signer.author:
            return None
        self._verify_answer(answer)
        signer.note_report(answer.author, answer.highest_round)
        return answer.latest

    def _forget_old_routes(self, caller: int, now_ms: int) -> None:
        routes, routed = self._routes[caller], self._routed[caller]
        for call, route in list(takewhile(lambda each: each[1].at_ms + _ROUTE_MS <= now_ms, routes.items())):
            del routes[call]
            routed[route.source] -= 1
            if not routed[route.source]:
                del routed[route.source]

    def _pass_back(self, answer: RollAnswer) -> None:
        route = self._routes[answer.caller].get((answer.nonce, answer.attempt))
        if route and answer.author not in route.answered:
            self._verify_answer(answer)
            route.answered.add(answer.author)
            if source := self._peers.get(self._committee.keys[answer.caller]) or self._peers.get(
                route.source
            ):
                self._peers.send([source], answer)

    def _verify_answer(self, answer: RollAnswer) -> None:
        self._verify(answer.author, answer)
        if answer.latest:
            if answer.latest.author != answer.caller:
                raise Malformed("the answer to a roll call shows a block that is not the caller's")
            verify_header(self._committee, answer.latest)

    def _check_authors(self, *authors: int) -> None:
        if max(authors) >= self._committee.size:
            raise Malformed("a roll call names a validator that does not exist")

    def _verify(self, author: int, message: RollCall | RollAnswer) -> None:
        if not self._committee.verify(
            self._committee.keys[author], self._signed_bytes(message), message.signature
        ):
            raise Malformed(f"a roll call's message is not signed by validator {author} for this network")

    def _signed_bytes(self, message: RollCall | RollAnswer) -> bytes:
        tag = b"roll-call/1" if isinstance(message, RollCall) else b"roll-answer/1"
        # A release that lacks this DAG's version cannot check an answer, and so never starts to sign in it.
        version = b"" if self._committee.version == OLDEST_VERSION else ordered(self._committee.version)
        return tagged(
            tag, self._committee.network + version + pack(codec(type(message)).to_wire(message)[:-1])
        )
