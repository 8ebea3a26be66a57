"""The way of a peer's block into the DAG: verified once, kept until its parents are here, then relayed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from refundnet_protocol.consensus.archive import Equivocation
from refundnet_protocol.consensus.block import Block, BlockRef, Header, open_envelope
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip.catch_up import CatchUp
from refundnet_protocol.gossip.peers import HORIZON_ROUNDS, Peers
from refundnet_protocol.gossip.waiting import Waiter, Waiting
from refundnet_protocol.gossip.waiver import Waiver
from refundnet_protocol.operation import Operation
from refundnet_protocol.seams import Probe, Seams

# Liars who refer to each other's equivocating blocks could multiply them round by round. So once a slot has
# this many blocks, another is kept only if it is needed by an author that is not known to have equivocated.
_EQUIVOCATIONS_FOR_ANYONE = 4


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
        waiver: Waiver,
        verified: Callable[[bytes], Operation],
        seams: Seams,
    ) -> None:
        self._dag = dag
        self._waiting = waiting
        self._peers = peers
        self._catch_up = catch_up
        self._waiver = waiver
        self._verified = verified
        self._seams = seams
        self._arrivals = Arrivals()
        # Each author's highest block that we have seen, whether or not we kept it.
        self.latest: dict[int, Header] = {}
        # The slots above the floor in which we have seen an equivocation, as (round, author).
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
        if ref in dag.blocks or ref in waiting.blocks:
            return None
        if self._catch_up.is_only_way and ref not in self._catch_up.planned and ref not in waiting.awaited:
            return None
        if ref.round <= dag.floor:
            if waiting.is_vouched_for(ref):
                self._take_late(
                    self._seams.verify_block(dag.committee, ref, envelope, raw, self._verified),
                    source,
                    now_ms,
                )
            return None
        if ref.round > dag.highest_round + HORIZON_ROUNDS and ref not in self._catch_up.planned:
            return None
        in_slot = [*dag.slot(ref.round, ref.author), *waiting.slot(ref.round, ref.author)]
        wanted = not in_slot or self._wants_equivocation(ref, len(in_slot))
        if not wanted and ref[:2] in self._forked:
            return None
        block = self._seams.verify_block(dag.committee, ref, envelope, raw, self._verified)
        self.note_header(block.header)
        rival = in_slot[0].header if in_slot else waiting.pushed_out_rival(ref)
        if rival and ref[:2] not in self._forked:
            self._forked.add(ref[:2])
            waiting.note_equivocation(ref.round, ref.author)
            self._arrivals.equivocations.append(Equivocation(rival, block.header))
        if wanted:
            self._place(block, source, now_ms)
        return block

    def add_own(self, block: Block) -> None:
        self._dag.add(block)
        self._arrivals.accepted.append(block)

    def note_header(self, header: Header) -> None:
        latest = self.latest.get(header.author)
        if latest is None or latest.round < header.round:
            self.latest[header.author] = header

    def follow_floors(self, now_ms: int) -> None:
        """Call it after commits and certificates."""
        if self._forked:
            self._forked = {slot for slot in self._forked if slot[0] > self._dag.floor}
        self._waiting.forget_pushed_out(self._dag.floor)
        if self._waiver.advance():
            self._accept(self._waiting.raise_floor(self._waiver.floor), now_ms)

    def take_arrivals(self) -> Arrivals:
        arrivals, self._arrivals = self._arrivals, Arrivals()
        return arrivals

    def _take_late(self, block: Block, source: bytes, now_ms: int) -> None:
        round, author, _ = block.ref
        if self._waiting.slot(round, author) or self._waiver.has_late_in_slot(round, author):
            self._waiting.note_equivocation(round, author)
        self._place(block, source, now_ms)

    def _wants_equivocation(self, ref: BlockRef, held: int) -> bool:
        if ref in self._catch_up.planned:
            return True
        return (
            ref in self._waiting.awaited
            if held < _EQUIVOCATIONS_FOR_ANYONE
            else self._waiting.is_vouched_for(ref)
        )

    def _place(self, block: Block, source: bytes, now_ms: int) -> None:
        if missing := self._waiver.missing_parents(block):
            self._waiting.add(block, missing, source)
        else:
            self._accept([Waiter(block, source, 0)], now_ms)

    def _accept(self, ready: list[Waiter], now_ms: int) -> None:
        # The list grows as each block frees the ones that waited for it.
        for waiter in ready:
            block = waiter.block
            if block.round > self._dag.floor:
                self._arrivals.accepted.append(self._dag.add_received(block))
                self._peers.relay(block, waiter.source, now_ms)
            else:
                self._seams.probe(Probe.LATE_BLOCK)
                self._waiver.add_late(block)
            ready += self._waiting.release(block.ref)
