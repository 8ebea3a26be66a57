"""Validators that break the protocol. Each runs the real replica, and is tampered with from outside."""

from collections import deque
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from refundnet_protocol.consensus.block import Block, BlockRef, Checkpoint, sign_block
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.consensus.linearizer import floor_after
from refundnet_protocol.gossip.messages import (
    KINDS,
    Blocks,
    Commits,
    Operations,
    Pieces,
    decode_message,
    encode_message,
)
from refundnet_protocol.ledger.machine import Standing
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica import Output, Replica, SubmitResult
from refundnet_testnet.sim.cluster import Cluster
from refundnet_testnet.sim.hiding import Plot, in_order, twin_of, with_invented_parent, with_parent
from refundnet_testnet.sim.machine import Conduct, Machine
from refundnet_testnet.sim.round_jumping import RoundJumpingSchedule
from refundnet_testnet.sim.scenario import FAULTY_MS, Lie, Scenario

_YEAR_MS = 365 * 86_400_000


class _Liar(Conduct):
    """Besides its own lie, each spoils the pieces of snapshots that it serves."""

    honest = False

    def __init__(self, cluster: Cluster, machine: Machine, random: Random) -> None:
        self.cluster = cluster
        self.machine = machine
        self.random = random

    def sends(self, output: Output) -> list[tuple[bytes, bytes]]:
        return [(peer, _flipped(frame) if _is(frame, Pieces) else frame) for peer, frame in output.sends]


class _Twin(_Liar):
    """One of two machines that sign with one key. Each ignores the blocks that the other has signed."""

    def started(self, replica: Replica) -> None:
        _ignore_own_blocks(replica)


class _Withholder(_Liar):
    """Shows its blocks to some peers only, and to others after a while."""

    _shunned: Sequence[bytes] = ()
    _until_ms = 0

    def sends(self, output: Output) -> list[tuple[bytes, bytes]]:
        if self.cluster.clock.now_ms >= self._until_ms:
            self._until_ms = self.cluster.clock.now_ms + self.random.choice((50, 500, 5000))
            peers = list(self.machine.channels)
            self._shunned = self.random.sample(peers, self.random.randint(0, len(peers)))
        return [
            (peer, frame)
            for peer, frame in super().sends(output)
            if peer not in self._shunned or not _is(frame, Blocks)
        ]


class _Censor(_Liar):
    """Accepts every operation, and puts none in a block."""

    def heeds(self, frame: bytes) -> bool:
        return not _is(frame, Operations)

    def submit(self, replica: Replica, operations: Sequence[Operation], now_ms: int) -> list[SubmitResult]:
        return [SubmitResult.PENDING] * len(operations)


class _FalseClock(_Liar):
    """Stamps its blocks with any time at all, and carries operations before theirs has come."""

    def started(self, replica: Replica) -> None:
        def lying(sign: Callable[..., Block]) -> Callable[..., Block]:
            return lambda round, now_ms, *rest: sign(
                round, self.random.choice((0, now_ms - _YEAR_MS, now_ms + _YEAR_MS, 2**63 - 1)), *rest
            )

        def hasty(add: Callable[..., None]) -> Callable[..., None]:
            return lambda operation, source, _, *rest: add(operation, source, Standing.READY, *rest)

        _tamper(replica.parts.signer, "sign", lying)
        _tamper(replica.parts.pool, "add", hasty)


class _MedianSwinger(_Liar):
    """Stamps its blocks far behind and far ahead by turns, to swing the median between honest clocks."""

    def started(self, replica: Replica) -> None:
        rounds_per_swing = self.random.choice((1, 2, 5))

        def swinging(sign: Callable[..., Block]) -> Callable[..., Block]:
            return lambda round, now_ms, *rest: sign(
                round, now_ms + (_YEAR_MS if round // rounds_per_swing % 2 else -_YEAR_MS), *rest
            )

        _tamper(replica.parts.signer, "sign", swinging)


class _Forger(_Liar):
    """Now and then sends, ahead of its real block, one that no node may take."""

    def sends(self, output: Output) -> list[tuple[bytes, bytes]]:
        replica, sends = self.machine.replica, super().sends(output)
        if replica is None or not (output.sync and sends and self.random.random() < 0.1):
            return sends
        dag, author = replica.parts.dag, replica.parts.author
        if author is None or not (slot := dag.slot(dag.vector[author], author)):
            return sends
        victim, _ = self.random.choice(sends)
        return [(victim, encode_message(Blocks((self._spoil(dag.committee, slot[0]),)))), *sends]

    def _spoil(self, committee: Committee, block: Block) -> bytes:
        author, round, parents, operations = block.author, block.round, block.parents, block.operations
        match self.random.randrange(5):
            case 0:
                round, parents = round + 1, (block.ref,)
            case 1:
                parents = (block.ref, *parents)
            case 2:
                author = (author + 1) % committee.size
            case 3 if operations:
                operations = (operations[0]._replace(raw=_flipped(operations[0].raw)),)
            case _:
                return block.raw[:-1]
        return sign_block(
            committee, self.machine.key, author, round, 0, parents, operations, block.header.vote
        ).raw


class _Abstainer(_Liar):
    """Signs nothing in the rounds that it leads: its part in the round-jumping schedule."""

    def started(self, replica: Replica) -> None:
        committee = replica.parts.committee

        def skipping(next_round: Callable[..., int]) -> Callable[..., int]:
            return lambda *rounds: (r := next_round(*rounds)) + (committee.leader(r) == self.machine.index)

        _tamper(replica.parts.pacemaker, "next_round", skipping)


class _Miser(_Liar):
    """Answers a request with one block or one commit, or not at all."""

    def sends(self, output: Output) -> list[tuple[bytes, bytes]]:
        sends = super().sends(output)
        parts = {frame: self._part_of(frame) for frame in dict.fromkeys(frame for _, frame in sends)}
        return [(peer, part) for peer, frame in sends if (part := parts[frame])]

    def _part_of(self, frame: bytes) -> bytes | None:
        message = decode_message(frame) if _is(frame, Blocks) or _is(frame, Commits) else None
        if isinstance(message, Commits):
            return self.random.choice((None, encode_message(message._replace(commits=message.commits[:1]))))
        if isinstance(message, Blocks) and len(message.blocks) > 1:
            return self.random.choice((None, encode_message(Blocks((self.random.choice(message.blocks),)))))
        return frame


class _Inventor(_Miser):
    """Names parents near the floor that never were, or that it signs only now and shows to one peer.

    Its votes lag too, which holds certificates back whenever another validator is away.
    """

    def started(self, replica: Replica) -> None:
        parts, random = replica.parts, self.random
        committee, dag = parts.committee, parts.dag
        signed: deque[Block] = deque(maxlen=32)
        late: list[Block] = []

        def inventing(parents_of: Callable[[int], list[BlockRef]]) -> Callable[[int], list[BlockRef]]:
            def parents(round: int) -> list[BlockRef]:
                refs, lie = parents_of(round), random.random()
                # Its own replica must never have to commit such a parent.
                old_round = random.randint(parts.waiver.floor - 1, dag.floor)
                if old_round > 0 and lie < 0.1:
                    refs = with_invented_parent(committee, round, refs, old_round)
                elif lie < 0.25 and (old := next((each for each in signed if each.round == old_round), None)):
                    late.append(twin_of(committee, self.machine.key, old, old.parents, round))
                    refs = with_parent(committee, round, refs, late[-1].ref)
                return in_order(parts.author or 0, refs)

            return parents

        def lagging(sign: Callable[..., Block]) -> Callable[..., Block]:
            def sign_late(
                round: int, now_ms: int, operations: Sequence[Operation], vote: Checkpoint
            ) -> Block:
                lags = signed and round % 32 < 8 and signed[-1].header.vote.height > vote.height - 8
                signed.append(sign(round, now_ms, operations, signed[-1].header.vote if lags else vote))
                return signed[-1]

            return sign_late

        self._late = late
        _ignore_own_blocks(replica)
        _tamper(parts.signer, "parents", inventing)
        _tamper(parts.signer, "sign", lagging)

    def sends(self, output: Output) -> list[tuple[bytes, bytes]]:
        sends = super().sends(output)
        if self._late and sends:
            sends.append((self.random.choice(sends)[0], _frame_of(self._late)))
        self._late.clear()
        return sends


class _Hider(_Miser):
    """Plays its part in each `Plot`. Now and then it begins one, in a round that it leads."""

    plot: Plot | None = None

    def started(self, replica: Replica) -> None:
        self._signed: list[Block] = []

        def noting(sign: Callable[..., Block]) -> Callable[..., Block]:
            def sign_and_note(*arguments: Any) -> Block:
                self._signed.append(sign(*arguments))
                return self._signed[-1]

            return sign_and_note

        _ignore_own_blocks(replica)
        _tamper(replica.parts.signer, "sign", noting)

    def sends(self, output: Output) -> list[tuple[bytes, bytes]]:
        assert self.machine.replica is not None
        parts, sends = self.machine.replica.parts, super().sends(output)
        committee, signed, self._signed = parts.committee, self._signed, []
        if self.plot and (
            self.plot.committee.dag != committee.dag or self.plot.is_over(parts.linearizer.leader_round)
        ):
            self.plot = None
        gang = {
            each.key.public: each.conduct
            for each in self.cluster.machines
            if isinstance(each.conduct, _Hider)
        }
        for block in signed:
            leads = block.author == committee.leader(block.round)
            if not self.plot and leads and floor_after(block.round) and self.random.random() < 0.15:
                plot = Plot(committee, block.round, set(gang), self.random)
                for hider in gang.values():
                    hider.plot = plot
        if self.plot is None:
            return sends
        sends = [(peer, frame) for peer, frame in sends if peer in gang or not _is(frame, Blocks)]
        for block in signed:
            shown = self.plot.shown(
                self.machine.key, block, (key for key in self.machine.channels if key not in gang)
            )
            sends += ((peer, _frame_of(blocks)) for peer, blocks in shown.items())
        return sends


_CONDUCTS: dict[Lie, type[_Liar]] = {
    Lie.TWINS: _Twin,
    Lie.WITHHOLDING: _Withholder,
    Lie.CENSORSHIP: _Censor,
    Lie.FALSE_TIME: _FalseClock,
    Lie.INVALID_BLOCKS: _Forger,
    Lie.ROUND_JUMPING: _Abstainer,
    Lie.STINGY_ANSWERS: _Miser,
    Lie.INVENTED_PARENTS: _Inventor,
    Lie.HIDING: _Hider,
    Lie.MEDIAN: _MedianSwinger,
}


def install_liars(cluster: Cluster, scenario: Scenario) -> None:
    """They go on lying after the other faults have stopped."""
    random = Random(f"liars {scenario.seed}")
    for index, lie in scenario.liars.items():
        machine = cluster.machines[index]
        machine.conduct = _CONDUCTS[lie](cluster, machine, random)
        if lie is Lie.TWINS:
            _add_twin(cluster, scenario, machine, random)
        if lie is Lie.ROUND_JUMPING:
            cluster.network.intercept = RoundJumpingSchedule(cluster).intercept


def _add_twin(cluster: Cluster, scenario: Scenario, machine: Machine, random: Random) -> None:
    twin = cluster.add_machine(machine.key)
    twin.conduct = _Twin(cluster, twin, random)
    cluster.clock.note(f"{twin} has the key of {machine}")
    peers = [sum(edge) - machine.index for edge in scenario.edges if machine.index in edge]
    for peer in peers:
        cluster.network.join(twin.index, peer)

    for at_ms in range(2000, FAULTY_MS, 2000):
        cluster.clock.after(at_ms, cluster.change_sides, random.choice(peers), machine.key.public)


def _ignore_own_blocks(replica: Replica) -> None:
    _tamper(replica.parts.signer, "shown_own_block", lambda _: lambda round: False)
    _tamper(replica.parts.signer, "check_for_second_node", lambda _: lambda block: None)


def _tamper(part: object, method: str, wrap: Callable[[Any], Any]) -> None:
    """A validator that has been voted out has no signer."""
    if part is not None:
        setattr(part, method, wrap(getattr(part, method)))


def _is(frame: bytes, message: type[Any]) -> bool:
    return frame[1] == KINDS[message]


def _frame_of(blocks: Sequence[Block]) -> bytes:
    return encode_message(Blocks(tuple(block.raw for block in blocks)))


def _flipped(data: bytes) -> bytes:
    return data[:-1] + bytes([data[-1] ^ 1])
