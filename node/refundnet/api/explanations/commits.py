"""A commit, by its height or by a hash that it holds."""

import trio

from refundnet.api.commits import commit_view
from refundnet.server.service import Service
from refundnet.text import count_of
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.commit import CommitRecord
from refundnet_protocol.encoding import ordered
from refundnet_protocol.schema import codec

# Commits have no index by hash, which every commit would pay for. So a search reads the latest ones.
MAX_SEARCHED_COMMITS = 10_000
_MAX_SEARCHED_BYTES = 16 << 20
_ROWS_PER_TURN = 100


def explain_commit(service: Service, height: int) -> Explanation:
    view = commit_view(service, height)
    leader, operations = view.blocks[-1], [each for block in view.blocks for each in block.operations]
    summary = (
        f"It ordered {count_of(len(view.blocks), 'block')}, with {count_of(len(operations), 'operation')}."
    )
    shown = facts(
        ("digest", view.digest),
        ("leader", f"validator {leader.author}, round {leader.round}"),
        ("frontier", view.frontier),
        ("checkpoint", view.checkpoint),
        ("certified", view.certified),
    )
    related = tuple(Related("operation", each) for each in operations)
    return Explanation(str(height), "commit", summary, shown, related, to_json(view))


async def height_with(service: Service, digest: bytes) -> int | None:
    """Of the recent commit whose own digest this is, or its checkpoint's, or one of its blocks'."""
    below, read_bytes = service.ledger.height + 1, 0
    lowest = max(1, below - MAX_SEARCHED_COMMITS)
    while read_bytes < _MAX_SEARCHED_BYTES and (
        rows := service.store.scan(
            archive.COMMITS, ordered(lowest), ordered(below), _ROWS_PER_TURN, reverse=True
        )
    ):
        for record in (codec(CommitRecord).load(row) for _, row in rows if digest in row):
            if digest in (
                record.link.commit_digest,
                record.checkpoint,
                *(ref.digest for ref in record.commit.blocks),
            ):
                return record.height
        below = int.from_bytes(rows[-1][0])
        read_bytes += sum(len(row) for _, row in rows)
        await trio.lowlevel.checkpoint()
    return None
