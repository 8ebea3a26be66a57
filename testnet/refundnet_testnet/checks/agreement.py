"""Honest nodes hold one sequence of commits, and honest validators sign once for a round."""

from collections import Counter
from collections.abc import Iterator

from refundnet_testnet.checks.history import History


def one_order(history: History) -> Iterator[str]:
    """Honest nodes have the same commits, receipts and state changes at each height.

    A checkpoint covers the order, the receipts and the state changes of its height and all before.
    """
    for height, reported in sorted(history.checkpoints.items()):
        if len(reported) > 1:
            views = " and ".join(f"{digest.hex()[:12]} on node {node}" for digest, node in reported.items())
            yield f"height {height} is {views}"
            return
    for height in range(1, max(history.checkpoints, default=0) + 1):
        if height not in history.by_height:
            yield f"height {max(history.checkpoints)} was reported, but no node holds height {height}"
            return
    for expected, entry in enumerate(history.entries()):
        if entry.sequence != expected:
            yield f"the log's entry {expected} is numbered {entry.sequence}"
            return


def signs_once(history: History) -> Iterator[str]:
    """An honest validator that kept its data signs one block for a round."""
    blocks = Counter((dag, ref.round, ref.author) for dag, ref in history.signed)
    keys = history.validator_keys()
    for dag, round, author in sorted(slot for slot, count in blocks.items() if count > 1):
        if keys[dag][author] not in history.liars | history.lost_logs:
            yield f"validator {author} of DAG {dag} kept its log, yet signed twice for round {round}"


CHECKERS = {"one_order": one_order, "signs_once": signs_once}
