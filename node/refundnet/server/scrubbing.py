"""Reads all of a running node's data again and again, to find damage while peers can still repair it.

It uses a thread and a connection of its own. So it reads the file and not the node's cache, and a slow disk
does not hold consensus up.
"""

import threading
import time
from contextlib import closing
from pathlib import Path

import anyio.to_thread
import structlog
import trio

from refundnet.server.home import Home
from refundnet.server.storage import Damaged, RowFile, StorageError
from refundnet.server.storage.journal import records_in
from refundnet_protocol.durations import FOREVER_MS

# A node that is restarted more often than `check_every` is checked all the same.
_FIRST_PASS_S = 60
_MARK_POLL_S = 1
# A row can take half a megabyte.
_BATCH_ROWS = 32
# It works for a stretch, and then rests so many times as long.
_STRETCH_S = 0.005
_REST_FACTOR = 19

log = structlog.get_logger()


async def watch_for_damage(home: Home, every_ms: int) -> Damaged:
    """Returns the first damage that a pass finds, or that `node check` or `node backup` has marked."""
    due = trio.current_time() + min(every_ms / 1000, _FIRST_PASS_S)
    while (cause := home.read_damage()) is None:
        await trio.sleep(_MARK_POLL_S)
        if every_ms >= FOREVER_MS or trio.current_time() < due:
            continue
        halt = threading.Event()
        try:
            await anyio.to_thread.run_sync(scrub, home.database_file, halt, abandon_on_cancel=True)
        except Damaged as error:
            return error
        except StorageError as error:
            log.warning("could not check the data", cause=error)
        finally:
            halt.set()
        due = trio.current_time() + every_ms / 1000
    return Damaged(cause)


def scrub(path: Path, halt: threading.Event) -> None:
    """One pass over every page and row, unless `halt` is set first. Raises `Damaged`."""
    with closing(RowFile(path)) as store:
        store.check_pages()
        # The node holds the journal's rows in memory, and would miss a lost record only when it restarts.
        for _ in records_in(store):
            if halt.is_set():
                return
        resumed = time.monotonic()
        for table in store.tables():
            start = b""
            while rows := store.scan(table, start, None, _BATCH_ROWS):
                start = rows[-1][0] + b"\0"
                if (worked_s := time.monotonic() - resumed) >= _STRETCH_S:
                    # The write-ahead log cannot be reused while a reader holds on to an old moment.
                    store.read_the_latest()
                    if halt.wait(worked_s * _REST_FACTOR):
                        return
                    resumed = time.monotonic()
