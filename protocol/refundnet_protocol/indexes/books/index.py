"""The local index that keeps the books."""

from collections.abc import Sequence

from refundnet_protocol.indexes.books.escrows import Unfinished
from refundnet_protocol.indexes.books.journal import NAME, Journal
from refundnet_protocol.indexes.books.posting import Posting
from refundnet_protocol.indexes.indexer import Built, LocalIndex, Sources
from refundnet_protocol.ledger.log import Entry


def _build(entries: Sequence[Entry], sources: Sources) -> Built:
    journal = Journal(sources.state.store)
    posting = Posting(sources.state, journal)
    for done, entry in enumerate(entries):
        try:
            posting.post(entry)
        except Unfinished:
            return Built(journal.rows(), done)
    return Built(journal.rows(), len(entries))


BOOKS = LocalIndex(NAME, build=_build)
