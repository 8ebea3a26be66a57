"""The way of a peer's block into the DAG: verified once, kept until its parents are here, then relayed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from refundnet_protocol.consensus.archive import Equivocation
from refundnet_protocol.consensus.block import Block, BlockRef, Header, open_envelope, verify_block
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip.catch_up import CatchUp
from refundnet_protocol.gossip.peers import HORIZON_ROUNDS, Peers
from refundnet_protocol.gossip.recheck import Recheck
from refundnet_protocol.gossip.waiting import Waiter, Waiting
from refundnet_protocol.operation import Operation

# Liars who refer to each other's twins could multiply them round by round. So past this many in a slot,
# a twin is kept only for a block whose own author has signed no twins that we know of.
_TWINS_FOR_ANYONE = 4


@dataclass
class Arrivals:
    """What has come in since the replica last looked."""

    accepted: list[Block] = field(default_factory=list)
    equivocations: list[Equivocation] = field(default_factory=list)


class Intake:
    def __init__(
        self,
        dag: Dag,
        waiting: Waiting,
        peers: Peers,
        catch_up: CatchUp,
        recheck: Recheck,
        verified: Callable[[bytes], Operation],
    ) -> None:
        self._dag = dag
        self._waiting = waiting
        self._peers = peers
        self._catch_up = catch_up
        self._recheck = recheck
        self._verified = verified
        self._arrivals = Arrivals()
        # Each author's highest block that we have seen, whether or not we kept it.
        self.latest: dict[int, Header] = {}
        # The slots above the floor in which we have seen twins, as (round, author).
        self._forked: set[tuple[int, int]] = set()

    def receive(self, raw: bytes, source: bytes, now_ms: int) -> Block | None:
        """Returns the block if it is valid and new to us. Raises `Malformed`."""
        dag, waiting = self._dag, self._waiting
        ref, envelope = open_envelope(dag.committee.network, raw)
        # Around a change of validators, an honest peer can be in another DAG than we are.
        if envelope.header.dag != dag.committee.dag:
            return None
        if ref.author >= dag.committee.size:
            raise Malformed(
                f"the block's author is {ref.author}, but there are {dag.committee.size} validators"
            )
        self._catch_up.note_block(ref, len(raw), source)
        if ref in dag.blocks or ref in waiting.blocks or ref.round <= dag.floor:
            return None
        if ref.round > dag.highest_round + HORIZON_ROUNDS and ref not in self._catch_up.planned:
            return None
        twins = [*dag.slot(ref.round, ref.author), *waiting.slot(ref.round, ref.author)]
        wanted = not twins or self._wants_twin(ref, len(twins), source)
        if not wanted and ref[:2] in self._forked:
            return None
        block = verify_block(dag.committee, ref, envelope, raw, self._verified)
        self.note_header(block.header)
        if twins and ref[:2] not in self._forked:
            self._forked.add(ref[:2])
            self._arrivals.equivocations.append(Equivocation(twins[0].header, block.header))
        if wanted:
            if missing := dag.missing_parents(block):
                waiting.add(block, missing, source)
            else:
                self._accept([Waiter(block, source, 0)], now_ms)
        return block

    def add_own(self, block: Block) -> None:
        self._dag.add(block)
        self._arrivals.accepted.append(block)

    def note_header(self, header: Header) -> None:
        latest = self.latest.get(header.author)
        if latest is None or latest.round < header.round:
            self.latest[header.author] = header

    def floor_rose(self, now_ms: int) -> None:
        floor = self._dag.floor
        if self._forked:
            self._forked = {slot for slot in self._forked if slot[0] > floor}
        if self._waiting.blocks:
            self._accept(self._waiting.raise_floor(floor), now_ms)

    def take_arrivals(self) -> Arrivals:
        arrivals, self._arrivals = self._arrivals, Arrivals()
        return arrivals

    def _wants_twin(self, ref: BlockRef, held: int, source: bytes) -> bool:
        if ref in self._catch_up.planned:
            return True
        liars = {author for _, author in self._forked}
        if held < _TWINS_FOR_ANYONE:
            is_needed = ref in self._waiting.awaited
        else:
            is_needed = self._waiting.has_descendant(ref, lambda block: block.author not in liars)
        return is_needed or self._recheck.takes_twin(ref, source, liars)

    def _accept(self, ready: list[Waiter], now_ms: int) -> None:
        # The list grows as each block frees the ones that waited for it.
        for waiter in ready:
            self._dag.add(waiter.block)
            self._arrivals.accepted.append(waiter.block)
            self._peers.relay(waiter.block, waiter.source, now_ms)
            ready += self._waiting.release(waiter.block.ref)
