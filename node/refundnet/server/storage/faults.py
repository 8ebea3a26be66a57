"""What one of SQLite's errors means: damaged content, a full disk, or a fault that leaves the data sound."""

import errno
import os
import re
import sqlite3
from contextlib import suppress
from pathlib import Path

from refundnet.errors import RefundnetError

# These errors are the disk's or the system's. Any other of SQLite's means that the file's content is damaged.
_DISK_FAULTS = {
    sqlite3.SQLITE_AUTH,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOLFS,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}
# A quota or a limit on a file's size shows as a failed write. A failed sync is not among these, because the
# system may then have dropped what it could not write, and still show it to readers.
_LACK_OF_ROOM = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR_SHMOPEN,
    sqlite3.SQLITE_IOERR_SHMSIZE,
    sqlite3.SQLITE_IOERR_TRUNCATE,
    sqlite3.SQLITE_IOERR_WRITE,
}
# SQLite's check reports a page that it could not load as a finding. Only error 11 is about the content.
UNFETCHED = re.compile(r"failed to get page|unable to get the page\. error code=(?!11\b)")
# Damaged text in the schema makes the error message itself undecodable.
FAULTS = (sqlite3.Error, UnicodeDecodeError, MemoryError)
# What decoding raises for a row that passes its checksum, but that no node wrote.
MISSHAPEN = (ValueError, TypeError, OverflowError)


class StorageError(RefundnetError):
    """The disk failed or the data is damaged. The store refuses everything from then on."""


class Damaged(StorageError):
    """What was read is not what was written. The remedy depends on whose file it is."""


class NoRoom(StorageError):
    """A write did not fit. What was committed before is whole, and can be opened again."""


class ForeignData(RefundnetError):
    """The file is sound, but is not this node's to open."""


def classify(error: Exception, path: Path, table: str | None) -> StorageError:
    """For one of `FAULTS`."""
    # The sqlite3 module reports an allocation that fails while it binds a value as our misuse.
    if isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError):
        return StorageError(
            f"ran out of memory while using {path}; that does it no harm, so try again with more"
        )
    if isinstance(error, sqlite3.ProgrammingError | sqlite3.InterfaceError):
        return StorageError(f"could not use {path}: {error}")
    if is_disk_fault(error):
        kind = NoRoom if lacks_room(error, path) else StorageError
        return kind(
            f"storage failed in {path}: {error} ({getattr(error, 'sqlite_errorname', '')}); "
            "make room or repair the disk, then try again"
        )
    where = f" at the table {table!r}" if table else ""
    return Damaged(f"{path} is damaged{where}: {str(error)[:200]}")


def is_disk_fault(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_FAULTS


def lacks_room(error: Exception, path: Path) -> bool:
    code = getattr(error, "sqlite_errorcode", None)
    if code == sqlite3.SQLITE_CANTOPEN:
        # SQLite does not say why it could not make a file.
        with suppress(OSError):
            disk = os.statvfs(path.parent)
            return disk.f_bavail == 0 or (disk.f_files > 0 and disk.f_favail == 0)
    return code in _LACK_OF_ROOM or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
