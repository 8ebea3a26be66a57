"""An SQLite file that belongs to one owner, and that threads and processes may share."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from refundnet.files.documents import FileError, blaming


class Layout(NamedTuple):
    """One kind of journal. Its `schema` makes a table `state`, with a column `owner`."""

    name: str
    application_id: int
    format: int
    schema: Sequence[str]


class JournalFile:
    """Raises `FileError` for a file of another kind, a later format or another `owner`."""

    def __init__(self, path: Path, owner: str, layout: Layout) -> None:
        self._path, self._lock = path, threading.Lock()
        with blaming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
        with self._blaming():
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            self._open(owner, layout)
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _open(self, owner: str, layout: Layout) -> None:
        with self._transaction() as db:
            [(application, version, tables)] = db.execute(
                """SELECT *, (SELECT count(*) FROM sqlite_master)
                FROM pragma_application_id, pragma_user_version"""
            )
            if not (tables or application):
                for statement in layout.schema:
                    db.execute(statement)
                db.execute("INSERT INTO state (owner) VALUES (?)", [owner])
                db.execute(f"PRAGMA application_id = {layout.application_id}")
                db.execute(f"PRAGMA user_version = {layout.format}")
            elif application != layout.application_id:
                raise FileError(f"{self._path}: this is not {layout.name}; choose another name")
            elif version > layout.format:
                raise FileError(
                    f"{self._path}: it is in format {version}, and this release reads up to {layout.format}; "
                    "upgrade refundnet"
                )
            [(found,)] = db.execute("SELECT owner FROM state")
        if found != owner:
            raise FileError(
                f"{self._path}: it is the journal of {found}, not of {owner}; give each its own file"
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._blaming(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise FileError(f"{self._path}: {error}") from error
