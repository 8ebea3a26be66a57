"""A plot that stops commits for ever if a node waives parents below a floor that only it has reached.

One of the liars leads round r. They collude, and show different twins to different nodes:

    r     the fooled nodes get a twin of the leader's block, so it has just a quorum of votes
    r+1   they get twins that vote for that twin, so the honest certificates are too few
    r+2   everyone gets a stack of twins that certify nothing; only the chosen also get the deciding blocks
    r+3   the chosen, who alone have committed r, get a bait whose invented parent is at their new floor

Then the liars are silent until commits go on, which they cannot without the blocks of the chosen.
"""

from collections.abc import Iterable, Sequence
from random import Random

from refundnet_protocol.consensus.block import Block, BlockRef, sign_block
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.consensus.linearizer import floor_after
from refundnet_protocol.keys import SigningKey

# As many twins as a node keeps in one slot for a known liar.
_STACK = 4


def in_order(author: int, parents: Iterable[BlockRef]) -> list[BlockRef]:
    return sorted(parents, key=lambda ref: (ref.author != author, ref.author))


def with_parent(
    committee: Committee, round: int, parents: Sequence[BlockRef], old: BlockRef
) -> list[BlockRef]:
    """The parents with this old one in its author's place, or unchanged if the quorum needs that place."""
    others = [ref for ref in parents if ref.author != old.author]
    enough = sum(ref.round == round - 1 for ref in others) >= committee.quorum
    return [*others, old] if enough else list(parents)


def with_invented_parent(
    committee: Committee, round: int, parents: Sequence[BlockRef], invented_round: int
) -> list[BlockRef]:
    rounds = {ref.author: ref.round for ref in parents}
    spare = min(range(committee.size), key=lambda author: rounds.get(author, 0))
    return with_parent(committee, round, parents, BlockRef(invented_round, spare, bytes(32)))


def twin_of(
    committee: Committee, key: SigningKey, block: Block, parents: Iterable[BlockRef], mark: int
) -> Block:
    author, time_ms = block.author, block.timestamp_ms + mark
    return sign_block(
        committee, key, author, block.round, time_ms, in_order(author, parents), (), block.header.vote
    )


class Plot:
    def __init__(self, committee: Committee, round: int, liars: set[bytes], random: Random) -> None:
        self.committee = committee
        self.round = round
        honest = [key for key in committee.keys if key not in liars]
        self._fooled = random.sample(honest, committee.size - committee.quorum)
        self._chosen = random.sample(honest, len(honest) - committee.quorum + 1)
        # For each of the liars' true blocks, the twin that stands in for it.
        self._decoys: dict[BlockRef, Block] = {}

    def is_over(self, committed_round: int) -> bool:
        return committed_round >= self.round + 3

    def shown(self, key: SigningKey, block: Block, peers: Iterable[bytes]) -> dict[bytes, list[Block]]:
        """What each peer gets in place of a liar's new block."""
        step, committee = block.round - self.round, self.committee
        leads = step == 0 and block.author == committee.leader(block.round)
        if leads or step == 1:
            decoy = self._decoys[block.ref] = self._decoy_of(key, block, 1)
            return {peer: [decoy if peer in self._fooled else block] for peer in peers}
        if step == 2:
            stack = [self._decoy_of(key, block, mark) for mark in range(1, _STACK + 1)]
            endings = self._stacked(key, stack[:-1], block), self._stacked(key, stack[:-1], stack[-1])
            return {peer: endings[peer not in self._chosen] for peer in peers}
        if step == 3:
            parents = with_invented_parent(committee, block.round, block.parents, floor_after(self.round))
            bait = twin_of(committee, key, block, parents, 1)
            return {peer: [bait] for peer in peers if peer in self._chosen}
        return {peer: [block] for peer in peers if step <= 0}

    def _decoy_of(self, key: SigningKey, block: Block, mark: int) -> Block:
        parents = (self._decoys[ref].ref if ref in self._decoys else ref for ref in block.parents)
        return twin_of(self.committee, key, block, parents, mark)

    def _stacked(self, key: SigningKey, stack: list[Block], last: Block) -> list[Block]:
        """A node keeps a twin only if a block waits for it. So each follows a lure, which waits for ever."""
        committee, blocks = self.committee, [stack[0], *reversed(self._decoys.values())]
        others = [author for author in range(committee.size) if author != last.author]
        for round, twin in enumerate((*stack[1:], last), last.round + 2):
            parents = [twin.ref, *(BlockRef(round - 1, author, bytes(32)) for author in others)]
            blocks += (sign_block(committee, key, twin.author, round, 0, parents, (), twin.header.vote), twin)
        return blocks
