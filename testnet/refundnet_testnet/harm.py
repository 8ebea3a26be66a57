"""What can be done to one node's machine: damage to its data, a full disk, and a wrong clock.

It needs only the standard library, so that it runs alike on the host and in a node's container.
"""

import os
import resource
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

CAN_FILL_DISKS = hasattr(resource, "prlimit")
# Debian's package. It shifts the time that one process sees, by what a file says.
LIBFAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
_CLOCK_FOLDER = "clock"
_PAGE_BYTES = 4096
# A page fills from its end, so these bytes hold a row even in a page that is nearly empty.
_GARBLED_BYTES = 48


def damage(database: Path, seed: int, *, ruin: bool) -> None:
    """Garble a quarter of the file's pages, or to `ruin` it all of them. The node may be running."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as db:
        # Pages that are still in the write-ahead log would hide the damage.
        db.execute("PRAGMA wal_checkpoint").fetchall()
    random = Random(seed)
    with database.open("r+b") as file:
        ends = range(_PAGE_BYTES, database.stat().st_size + 1, _PAGE_BYTES)
        for end in ends if ruin else random.sample(ends[1:], len(ends) // 4 + 1):
            os.pwrite(file.fileno(), random.randbytes(_GARBLED_BYTES), end - _GARBLED_BYTES)


def set_disk_full(pid: int, *, full: bool) -> None:
    """Make every write to a file fail in that process, as an exhausted quota does, or end that."""
    _, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0 if full else hard, hard))


def give_own_clock(home: Path) -> None:
    """From its next start, the node of this home obeys `set_clock`. It needs `LIBFAKETIME`."""
    assert LIBFAKETIME is not None
    (home / _CLOCK_FOLDER).mkdir()
    # A container sees the home, and nothing else of this machine.
    (home / _CLOCK_FOLDER / "libfaketime.so").write_bytes(LIBFAKETIME.read_bytes())
    set_clock(home, 0)


def set_clock(home: Path, ahead_s: int) -> None:
    """It takes effect within a second, as when NTP steps a clock."""
    draft = home / _CLOCK_FOLDER / "draft"
    draft.write_text(f"{ahead_s:+}\n")
    draft.chmod(0o644)
    draft.replace(draft.with_name("offset"))


def clock_variables(home: Path) -> dict[str, str]:
    """What a node's environment needs, if it has a clock of its own."""
    folder = home / _CLOCK_FOLDER
    if not folder.exists():
        return {}
    return {
        "LD_PRELOAD": str(folder / "libfaketime.so"),
        "FAKETIME_TIMESTAMP_FILE": str(folder / "offset"),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        # It would otherwise leave files in /dev/shm each time that a node is killed.
        "FAKETIME_DISABLE_SHM": "1",
    }
