"""How a starting validator hears from the others, even through followers.

Its signed call spreads like a block. Each validator signs an answer, which goes back the way the call
came. The nonce keeps an answer to an earlier start from being played again.
"""

from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from refundnet_protocol import keys
from refundnet_protocol.consensus.block import Header, verify_header
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.signer import Signer
from refundnet_protocol.encoding import Malformed, pack
from refundnet_protocol.gossip.messages import RollAnswer, RollCall
from refundnet_protocol.gossip.peers import Peer, Peers
from refundnet_protocol.hashing import tagged

_REPEAT_MS = 500
# With enough answers in, those of the other connected validators are awaited for this long.
_LINGER_MS = 500
# A call that was forgotten while copies of it still travelled would go round the network for ever. So none
# makes room for another, and a peer that has passed on its share of one validator's calls must wait.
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
        if signer is None or signer.may_sign:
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
        if now_ms >= self._call_ms:
            self._attempt += 1
            self._call_ms = now_ms + _REPEAT_MS
            call = RollCall(self._committee.dag, signer.author, self._nonce, self._attempt, b"")
            self._peers.send(self._peers, call._replace(signature=signer.key.sign(self._signed_bytes(call))))
        return self._call_ms

    def receive_call(self, peer: Peer, call: RollCall, now_ms: int) -> None:
        self._check_authors(call.caller)
        self._forget_old_routes(call.caller, now_ms)
        routes, routed, signer = self._routes[call.caller], self._routed[call.caller], self._signer
        is_news = (call.nonce, call.attempt) not in routes and routed[peer.key] < _MAX_ROUTES_PER_SOURCE
        # The caller itself is always answered: whoever brought its call first may keep the answer.
        if not (is_news or peer.validator == call.caller) or (signer and signer.author == call.caller):
            return
        self._verify(call.caller, call)
        if signer:
            held = (self._dag.highest_round, self._latest(call.caller))
            answer = RollAnswer(call.dag, call.caller, call.nonce, call.attempt, signer.author, *held, b"")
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
        if not keys.verify(self._committee.keys[author], self._signed_bytes(message), message.signature):
            raise Malformed(f"a roll call's message is not signed by validator {author} for this network")

    def _signed_bytes(self, message: RollCall | RollAnswer) -> bytes:
        tag = b"roll-call/1" if isinstance(message, RollCall) else b"roll-answer/1"
        return tagged(tag, self._committee.network + pack(message[:-1]))
