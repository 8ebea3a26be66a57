"""A seller's memory, in SQLite: each payment from before it is settled until nothing more is owed on it.

A payment either lets one request through, or is refunded as never served. A request's hooks and the search
of the chain race to say which, and a single update of the payment's row decides it.
"""

import json
import logging
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from refundnet.rails.journal_file import JournalFile, Layout
from refundnet.x402.settlements import Sale

FORMAT = 1
MAX_DELAY_S = 300
# Under x402's `upfront` flow nothing checks a payload before it is noted, so anyone can make up notes.
MAX_IN_DOUBT = 10_000

_APPLICATION_ID = 0x52464E58
# `sale` is NULL while the payment is in doubt. `due` is when to work on it next, and NULL if never.
# `is_held` is set while a request that has paid waits to be handled, or answered.
_SCHEMA = (
    "CREATE TABLE state (owner TEXT NOT NULL)",
    """CREATE TABLE payments (
        id TEXT PRIMARY KEY, note TEXT, was_refused INTEGER NOT NULL DEFAULT 0, sale TEXT, trade TEXT,
        is_held INTEGER NOT NULL DEFAULT 0, is_owed INTEGER NOT NULL DEFAULT 0, due REAL,
        tries INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX payments_due ON payments (due) WHERE due IS NOT NULL",
    "CREATE INDEX payments_in_doubt ON payments (was_refused) WHERE sale IS NULL",
)
_log = logging.getLogger("refundnet.x402")


@dataclass(frozen=True)
class Note:
    """A payment that was about to be settled. Until it has been, all of this is only the buyer's word."""

    id: str
    network: str
    token: str
    units: int
    payer: str
    pay_to: str
    nonce: str
    # In seconds since 1970, and on the chain's clock if the seller has a rail for the token.
    noted_at: int
    valid_before: int
    is_followed: bool
    refunds_failures: bool
    terms: str


@dataclass(frozen=True)
class Entry:
    """How far a payment has come."""

    id: str
    note: Note | None
    sale: Sale | None
    trade: str | None
    is_held: bool
    is_owed: bool


class Journal(JournalFile):
    """Threads and processes may share one. Raises `FileError` for a file that is not this `owner`'s."""

    def __init__(self, path: Path, owner: str) -> None:
        super().__init__(path, owner, Layout("an x402 seller's journal", _APPLICATION_ID, FORMAT, _SCHEMA))

    def note(self, note: Note, wait_s: float) -> bool:
        """Returns False for a payment that has been settled already. One in doubt may be tried again."""
        with self._transaction() as db:
            if row := db.execute("SELECT note, sale FROM payments WHERE id = ?", [note.id]).fetchone():
                earlier, sale = row
                if sale:
                    return False
                # The first note says when the nonce was last known to be unspent. Either payload may pay.
                first = Note(**json.loads(earlier))
                both = replace(first, valid_before=max(first.valid_before, note.valid_before))
                db.execute("UPDATE payments SET note = ? WHERE id = ?", [_json(both), note.id])
                return True
            db.execute(
                "INSERT INTO payments (id, note, due) VALUES (?, ?, ?)",
                [note.id, _json(note), time.time() + wait_s if note.is_followed else None],
            )
            [(count,)] = db.execute("SELECT count(*) FROM payments WHERE sale IS NULL")
            if count > MAX_IN_DOUBT:
                [(id_, dropped)] = db.execute(
                    """SELECT id, note FROM payments WHERE sale IS NULL
                    ORDER BY was_refused DESC, rowid LIMIT 1"""
                )
                db.execute("DELETE FROM payments WHERE id = ?", [id_])
                _log.error("over %d payments are in doubt, so this one is dropped: %s", MAX_IN_DOUBT, dropped)
        return True

    def unsettled(self, id_: str, *, was_refused: bool) -> None:
        """The request has ended with no settlement, so the chain may be asked at once."""
        with self._transaction() as db:
            db.execute(
                "UPDATE payments SET was_refused = ?, due = min(due, 0) WHERE id = ? AND sale IS NULL",
                [was_refused, id_],
            )

    def settle(self, id_: str, sale: Sale, *, is_owed: bool, hold_s: float = 0) -> bool:
        """End a payment's doubt. Returns False if something else has ended it first.

        With `hold_s`, its request has that long to `end_hold`, after which it counts as never served.
        """
        with self._transaction() as db:
            return bool(
                db.execute(
                    """INSERT INTO payments (id, sale, is_owed, is_held, due) VALUES (?, ?, ?, ?, ?)
                    ON CONFLICT (id) DO UPDATE SET sale = excluded.sale, is_owed = excluded.is_owed,
                    is_held = excluded.is_held, due = excluded.due, tries = 0 WHERE sale IS NULL""",
                    [id_, _json(sale), is_owed, hold_s > 0, hold_s and time.time() + hold_s],
                ).rowcount
            )

    def end_hold(self, id_: str, *, is_owed: bool) -> bool:
        """Returns False if the payment is not held, or no longer."""
        with self._transaction() as db:
            return bool(
                db.execute(
                    """UPDATE payments SET is_held = 0, is_owed = :is_owed,
                    due = CASE WHEN :is_owed OR trade IS NULL THEN 0 END WHERE id = :id AND is_held""",
                    {"id": id_, "is_owed": is_owed},
                ).rowcount
            )

    def forget(self, id_: str) -> None:
        """Drop a payment in doubt that never took any money."""
        with self._transaction() as db:
            db.execute("DELETE FROM payments WHERE id = ? AND sale IS NULL", [id_])

    def owe(self, id_: str) -> None:
        """A settled payment is to be refunded."""
        with self._transaction() as db:
            db.execute(
                "UPDATE payments SET is_owed = 1, due = 0, tries = 0 WHERE id = ? AND sale IS NOT NULL", [id_]
            )

    def recorded(self, id_: str, trade: str) -> None:
        with self._transaction() as db:
            db.execute("UPDATE payments SET trade = ? WHERE id = ?", [trade, id_])

    def finish(self, entry: Entry) -> None:
        """Strike off the work that `entry` called for, but not a refund that has become owed since."""
        with self._transaction() as db:
            db.execute(
                "UPDATE payments SET due = NULL WHERE id = ? AND is_owed = ? AND NOT is_held",
                [entry.id, entry.is_owed],
            )

    def put_off(self, id_: str) -> None:
        """Each wait is twice as long as the last."""
        with self._transaction() as db:
            db.execute(
                f"""UPDATE payments SET due = ? + min(1 << min(tries, 16), {MAX_DELAY_S}), tries = tries + 1
                WHERE id = ? AND due IS NOT NULL AND NOT is_held""",
                [time.time(), id_],
            )

    def entry(self, id_: str) -> Entry | None:
        with self._transaction() as db:
            row = db.execute(
                "SELECT note, sale, trade, is_held, is_owed FROM payments WHERE id = ?", [id_]
            ).fetchone()
        if row is None:
            return None
        note, sale, trade, is_held, is_owed = row
        return Entry(
            id=id_,
            note=note and Note(**json.loads(note)),
            sale=sale and Sale(**json.loads(sale)),
            trade=trade,
            is_held=bool(is_held),
            is_owed=bool(is_owed),
        )

    def due(self, by: float, limit: int) -> list[str]:
        """Those that have waited longest come first, so none is starved."""
        with self._transaction() as db:
            rows = db.execute("SELECT id FROM payments WHERE due <= ? ORDER BY due LIMIT ?", [by, limit])
            return [id_ for (id_,) in rows]

    def waiting(self) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT count(*) FROM payments WHERE due IS NOT NULL").fetchone()[0])

    def in_doubt(self) -> list[Note]:
        with self._transaction() as db:
            rows = db.execute("SELECT note FROM payments WHERE sale IS NULL ORDER BY was_refused, rowid")
            return [Note(**json.loads(note)) for (note,) in rows]


def _json(record: Any) -> str:
    return json.dumps(asdict(record))
