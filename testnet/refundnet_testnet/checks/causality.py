"""The agreed order extends causal order. All of it is derived from blocks' parents and `seen`."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator

from refundnet_protocol.consensus.block import BlockRef
from refundnet_protocol.consensus.linearizer import DEPTH
from refundnet_protocol.ledger.log import Receipt
from refundnet_testnet.checks.history import Committed, CommittedBlock, History


def causal_order(history: History) -> Iterator[str]:
    """A block runs after its parents. An operation runs after the height that it had seen, and not before its
    epoch.
    """
    for commits in history.dags():
        yield from _parents_run_first(commits)
    for commit in history.commits:
        last_place = (0, 0)
        for receipt, place, block in _carried(commit):
            if block is None or receipt.dag != commit.dag:
                yield f"receipt {receipt.sequence} names a block that did not carry it at its height"
                continue
            operation = block.operations[place[1]]
            if place < last_place:
                yield f"receipt {receipt.sequence} ran after an operation that its commit orders later"
            if commit.height <= operation.seen:
                yield f"receipt {receipt.sequence} ran at {commit.height}, having seen {operation.seen}"
            if receipt.epoch < operation.epoch:
                yield f"receipt {receipt.sequence} ran in epoch {receipt.epoch}, before its {operation.epoch}"
            last_place = place


def _parents_run_first(commits: list[Committed]) -> Iterator[str]:
    """A commit is its leader's uncommitted past. Only a parent far below the last leader may be left out."""
    ran: set[BlockRef] = set()
    given_up: set[BlockRef] = set()
    last_leader_round = 0
    for commit in commits:
        named = {parent for block in commit.blocks for parent in block.parents}
        for block in commit.blocks:
            if block.ref in ran or block.ref in given_up:
                yield f"height {commit.height} runs {_name(block.ref)} again, or after its child"
            if block is not commit.blocks[-1] and block.ref not in named:
                yield f"height {commit.height} runs {_name(block.ref)}, which is not in its leader's past"
            for parent in block.parents:
                if parent not in ran:
                    given_up.add(parent)
                    if parent.round >= last_leader_round - DEPTH:
                        yield f"height {commit.height} runs {_name(block.ref)} before its parent"
            ran.add(block.ref)
        last_leader_round = commit.blocks[-1].ref.round


def vectors(history: History) -> Iterator[str]:
    """Each receipt's vector, and each frontier, is what a search of the blocks' parents gives."""
    keys = history.validator_keys()
    for commits in history.dags():
        yield from _vectors_in(commits, len(keys[commits[0].dag]))


def _vectors_in(commits: list[Committed], size: int) -> Iterator[str]:
    past = _Past(commits, size)
    frontier = [0] * size
    for commit in commits:
        for each in commit.blocks:
            frontier[each.ref.author] = max(frontier[each.ref.author], each.ref.round)
        if commit.frontier != tuple(frontier):
            yield f"height {commit.height} has the frontier {commit.frontier}, not {tuple(frontier)}"
        found: dict[BlockRef, tuple[list[int], list[int]]] = {}
        for receipt, _, block in _carried(commit):
            if block is None:
                continue
            if block.ref not in found:
                found[block.ref] = past.highest_rounds(block.ref)
            least, most = found[block.ref]
            if len(receipt.vector) != len(least) or not all(
                low <= round <= high for low, round, high in zip(least, receipt.vector, most, strict=True)
            ):
                yield f"receipt {receipt.sequence} has the vector {receipt.vector}, not {tuple(least)}"


class _Past:
    """Searches a block's past from the top down. The node instead merges its parents' vectors."""

    def __init__(self, commits: list[Committed], size: int) -> None:
        self._parents = {block.ref: block.parents for commit in commits for block in commit.blocks}
        rounds: list[set[int]] = [set() for _ in range(size)]
        for ref in set(self._parents).union(*self._parents.values()):
            rounds[ref.author].add(ref.round)
        self._rounds = [sorted(each) for each in rounds]

    def highest_rounds(self, start: BlockRef) -> tuple[list[int], list[int]]:
        """Among committed blocks, and among all that those name. The two differ if a block was given up."""
        committed, named = [0] * len(self._rounds), [0] * len(self._rounds)
        committed[start.author] = named[start.author] = start.round
        visited, unvisited = {start}, [(-start.round, start)]
        while unvisited and self._could_rise(committed, below=-unvisited[0][0]):
            for ref in self._parents[heapq.heappop(unvisited)[1]]:
                named[ref.author] = max(named[ref.author], ref.round)
                if ref in self._parents and ref not in visited:
                    committed[ref.author] = max(committed[ref.author], ref.round)
                    visited.add(ref)
                    heapq.heappush(unvisited, (-ref.round, ref))
        return committed, named

    def _could_rise(self, highest: list[int], *, below: int) -> bool:
        return any(
            bisect_right(rounds, round) < bisect_right(rounds, below - 1)
            for rounds, round in zip(self._rounds, highest, strict=True)
        )


def _carried(commit: Committed) -> Iterator[tuple[Receipt, tuple[int, int], CommittedBlock | None]]:
    """Each receipt, with the first place in the commit at which the block that it names has its operation."""
    places: dict[tuple[bytes, int, int], tuple[int, int]] = {}
    for outer, block in enumerate(commit.blocks):
        for inner, operation in enumerate(block.operations):
            places.setdefault((operation.id, block.ref.author, block.ref.round), (outer, inner))
    for entry in commit.entries:
        if isinstance(entry, Receipt):
            place = places.get((entry.operation, entry.author, entry.round))
            yield entry, place or (0, 0), commit.blocks[place[0]] if place else None


def _name(ref: BlockRef) -> str:
    return f"validator {ref.author}'s block of round {ref.round}"


CHECKERS = {"causal_order": causal_order, "vectors": vectors}
