"""What an operator does to a node's data: check it, back it up, restore it, compact it, or start it afresh.

Nothing here deletes data. What a restore or a reset replaces stays in the home, under another name.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from refundnet.files.documents import blaming
from refundnet.files.durable import move
from refundnet.files.genesis import load_genesis
from refundnet.files.keys import read_public_key
from refundnet.server.home import Home, HomeError
from refundnet.server.storage import Damaged, NoRoom, SqliteStore
from refundnet.server.storage.compacting import rewrite
from refundnet_protocol.consensus import archive
from refundnet_protocol.replica.recovery import vouch_for

# What a copy needs beside its rows, for its journal and its write-ahead log.
_SPARE_BYTES = 128 << 20


class Contents(NamedTuple):
    height: int
    rows: int
    size_bytes: int


def check(home: Home) -> Contents:
    """Reads and checks every row of the node's data. The node may be running."""
    with _with_remedy():
        return check_and_mark(home)


def check_and_mark(home: Home) -> Contents:
    """Damage leaves a mark, on which the node repairs itself or stops. A clean check clears the mark."""
    try:
        with _opened(home, _existing_data(home)) as store:
            contents = _checked(store)
    except Damaged as error:
        with suppress(OSError):
            home.damage_file.write_text(f"{error}\n")
        raise
    home.damage_file.unlink(missing_ok=True)
    return contents


def back_up(home: Home, out: Path) -> Contents:
    """The node may be running. The file appears only once every row of it has been checked."""
    source = _existing_data(home)
    if out.exists():
        raise HomeError(f"{out} exists already; move it away or choose another name")
    with blaming(out), tempfile.TemporaryDirectory(dir=out.parent, prefix=".draft-") as folder:
        draft = Path(folder, source.name)
        try:
            with _opened(home, source) as store:
                store.copy_to(draft)
            with _opened(home, draft) as copy:
                contents = _checked(copy)
        except Damaged:
            check(home)
            raise Damaged(
                f"the copy did not read back as written; back up to another disk than {out}"
            ) from None
        draft.chmod(0o600)
        move(draft, out)
    return contents


def restore(home: Home, backup: Path, *, lost_quorum: bool = False) -> tuple[Contents, Path | None]:
    """Puts any member's backup in place. Returns its contents, and where the earlier data went."""
    with home.locked(), tempfile.TemporaryDirectory(dir=home.path, prefix=".draft-") as folder:
        draft = Path(folder, home.data_dir.name, home.database_file.name)
        draft.parent.mkdir(mode=0o700)
        if not backup.is_file():
            raise HomeError(f"{backup} is not a file; name one that `refundnet node backup` wrote")
        try:
            with _opened(home, backup) as store:
                store.copy_to(draft)
            with _opened(home, draft) as copy:
                contents = _checked(copy)
                key = read_public_key(home.key_file)
                copy.assign_to(key)
                if lost_quorum:
                    copy.commit(vouch_for(load_genesis(home.genesis_file), copy, key))
        except Damaged as error:
            cause = str(error).replace(str(draft), str(backup))
            raise Damaged(f"{cause}; nothing was changed, so try another backup") from None
        earlier = _set_aside(home)
        move(draft.parent, home.data_dir)
    return contents, earlier


def compact(home: Home, show: Callable[[str], None]) -> tuple[Contents, int]:
    """Rewrites a stopped node's data. Returns its contents, and its size before.

    The data is replaced by one rename, once its copy has been read back. So a kill loses nothing.
    """
    with home.locked(), _with_remedy():
        database = _existing_data(home)
        network, key = load_genesis(home.genesis_file).network, read_public_key(home.key_file)
        discard_compacted(home)
        # The old write-ahead log must not be left beside the new file.
        SqliteStore(database, network, key).close_as_one_file()
        before_bytes, free_bytes = database.stat().st_size, shutil.disk_usage(home.data_dir).free
        if free_bytes < before_bytes + _SPARE_BYTES:
            raise NoRoom(
                f"compacting {database} needs {(before_bytes + _SPARE_BYTES) >> 20} MiB, and its disk has "
                f"{free_bytes >> 20} MiB free; make room, or go on using the data as it is"
            )
        draft = home.compact_dir / database.name
        try:
            with _opened(home, database) as source, closing(SqliteStore(draft, network, key)) as copy:
                # A damaged page can hide rows, and the copy would lack them with no sign of damage.
                show("Checking the data")
                source.check()
                rewrite(source, copy, show)
                copy.close_as_one_file()
            show("Checking the copy")
            with _opened(home, draft) as copy:
                contents = _checked(copy)
            shutil.copymode(database, draft)
            move(draft, database)
        finally:
            discard_compacted(home)
    return contents, before_bytes


def discard_compacted(home: Home) -> None:
    """The caller holds the home's lock."""
    shutil.rmtree(home.compact_dir, ignore_errors=True)


def reset(home: Home) -> Path | None:
    """Returns where the data went, if there was any."""
    with home.locked():
        return _set_aside(home)


@contextmanager
def _with_remedy() -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        raise Damaged(
            f"{error}; a node repairs this from its peers when it runs, but an archive or a lone validator "
            "needs `refundnet node restore`"
        ) from None


def _existing_data(home: Home) -> Path:
    if not home.database_file.exists():
        raise HomeError(f"{home.path} holds no node's data; name a node's home with --home")
    return home.database_file


def _opened(home: Home, path: Path) -> closing[SqliteStore]:
    return closing(SqliteStore.read_only(path, load_genesis(home.genesis_file).network))


def _checked(store: SqliteStore) -> Contents:
    rows = store.check()
    last = archive.last_commit(store)
    return Contents(last.height if last else 0, rows, store.path.stat().st_size)


def _set_aside(home: Home) -> Path | None:
    if not home.data_dir.exists():
        return None
    stem = f"{home.data_dir.name}-until-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    names = (home.path / (f"{stem}-{number}" if number else stem) for number in count())
    target = next(name for name in names if not name.exists())
    move(home.data_dir, target)
    return target
