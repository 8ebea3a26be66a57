"""The local index that keeps the books."""

from collections.abc import Sequence

from refundnet_protocol.indexes.books.escrows import Unfinished
from refundnet_protocol.indexes.books.journal import NAME, Journal
from refundnet_protocol.indexes.books.posting import Posting
from refundnet_protocol.indexes.indexer import Build, Built, LocalIndex, Sources
from refundnet_protocol.ledger.log import Entry


def _builder(sources: Sources) -> Build:
    journal = Journal(sources.state.store)

    def build(entries: Sequence[Entry]) -> Built:
        posting = Posting(sources.state, journal)
        for done, entry in enumerate(entries):
            try:
                posting.post(entry)
            except Unfinished:
                return Built(journal.take_rows(), done)
        return Built(journal.take_rows(), len(entries))

    return build


BOOKS = LocalIndex(NAME, builder=_builder)
