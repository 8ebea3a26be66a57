"""A node's data: the protocol's `Store`, in one SQLite file.

The problem. A refund changes a few rows with random keys, and each dirties a page of its own. Its receipt,
its block and its snapshot piece say much the same as their neighbours.

The idea. The ledger's small rows go to a journal, one record for each transaction, and wait in memory. Many
commits later they are laid down in key order, so that they share pages (`journal`). Those with consecutive
keys are laid down many to a row (`packs`), and large values are compressed (`rows`, `squeezed`).

The invariant. A transaction is whole in the file once `commit` returns, so a crash needs no block run again,
and another process can read any moment. The journal shadows the packs, and those shadow the plain rows.
A deletion reaches all three at once, so none holds a tombstone for scans to step over.

Format 1 is plain rows alone, uncompressed. So its files are read as they are, and a node writes nothing else
until the replica marks format 2 at the switch of versions.
"""

from refundnet.server.storage.faults import Damaged, ForeignData, NoRoom, StorageError
from refundnet.server.storage.rows import DATA_FORMAT, RowFile
from refundnet.server.storage.store import SqliteStore

__all__ = ["DATA_FORMAT", "Damaged", "ForeignData", "NoRoom", "RowFile", "SqliteStore", "StorageError"]
