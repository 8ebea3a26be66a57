"""A reconciler's memory, in SQLite: how far it has read, and the work that it has yet to finish.

A cursor moves in the same transaction that stores the work found before it, and work is struck off only after
the ledger has taken it. So a crash repeats work, and never skips any.
"""

import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from refundnet.client.rail import Changes, Incoming
from refundnet.rails.journal_file import JournalFile, Layout
from refundnet.rails.mentions import Recorded, payment_ids
from refundnet_protocol.ledger.trades import canonical_reference

FORMAT = 1
MAX_DELAY_S = 300

_APPLICATION_ID = 0x52464E4A
# `due` is when to work on a row next, and NULL once it is done. `news` counts the times that it was made due,
# so that news which comes during the work is not struck off with it.
_WORK = "due REAL, news INTEGER NOT NULL DEFAULT 0, tries INTEGER NOT NULL DEFAULT 0"
_SCHEMA = (
    "CREATE TABLE state (owner TEXT NOT NULL, rail_cursor TEXT, ledger_cursor INTEGER NOT NULL DEFAULT -1)",
    f"""CREATE TABLE attempts (
        id TEXT PRIMARY KEY, payment TEXT NOT NULL, number INTEGER NOT NULL, token TEXT NOT NULL,
        was_paid INTEGER NOT NULL DEFAULT 0, {_WORK}, UNIQUE (payment, number))""",
    f"""CREATE TABLE incoming (
        id TEXT PRIMARY KEY, payer TEXT NOT NULL, amount TEXT NOT NULL, asset TEXT NOT NULL,
        key TEXT NOT NULL, {_WORK})""",
    "CREATE TABLE payouts_to_us (key TEXT PRIMARY KEY)",
    # Our trades that name a payment. `incoming` is the money that one has been found to be for.
    """CREATE TABLE sales (
        named TEXT NOT NULL, trade TEXT NOT NULL, payer TEXT NOT NULL, amount TEXT NOT NULL,
        asset TEXT NOT NULL, incoming TEXT, PRIMARY KEY (named, trade))""",
    "CREATE INDEX sales_by_trade ON sales (trade)",
    "CREATE INDEX attempts_due ON attempts (due) WHERE due IS NOT NULL",
    "CREATE INDEX incoming_due ON incoming (due) WHERE due IS NOT NULL",
)
_MAKE_DUE = "UPDATE attempts SET due = 0, news = news + 1, tries = 0"


class Watched(NamedTuple):
    """An attempt on the reconciler's rail. `was_paid` is whether the rail has ever said so."""

    rail_key: str
    payment: str
    number: int
    token: str
    was_paid: bool = False
    news: int = 0


class Journal(JournalFile):
    """Threads and processes may share one. Raises `FileError` for a file that is not this `owner`'s."""

    def __init__(self, path: Path, owner: str) -> None:
        super().__init__(path, owner, Layout("a reconciler's journal", _APPLICATION_ID, FORMAT, _SCHEMA))

    def cursors(self) -> tuple[str | None, int]:
        """The rail's, and the last sequence read of the ledger's log."""
        with self._transaction() as db:
            [(on_rail, on_ledger)] = db.execute("SELECT rail_cursor, ledger_cursor FROM state")
        return on_rail, on_ledger

    def add_from_rail(self, changes: Changes) -> None:
        with self._transaction() as db:
            db.executemany(
                """INSERT OR IGNORE INTO incoming (id, payer, amount, asset, key, due)
                VALUES (:reference, :payer, :amount, :asset, :key, 0)""",
                map(asdict, changes.incoming),
            )
            db.executemany(f"{_MAKE_DUE} WHERE id = ?", ([key] for key in changes.keys))
            if changes.gap:
                db.execute(_MAKE_DUE)
            if changes.cursor is not None:
                db.execute("UPDATE state SET rail_cursor = ?", [changes.cursor])

    def add_from_ledger(
        self,
        cursor: int,
        *,
        opened: Iterable[Watched],
        reported: Iterable[tuple[str, int]],
        payouts_to_us: Iterable[str],
    ) -> None:
        """`reported` holds payments and numbers of attempts; `payouts_to_us` holds keys."""
        with self._transaction() as db:
            db.executemany(
                """INSERT OR IGNORE INTO attempts (id, payment, number, token, due)
                VALUES (:rail_key, :payment, :number, :token, 0)""",
                (each._asdict() for each in opened),
            )
            db.executemany(f"{_MAKE_DUE} WHERE payment = ? AND number = ?", reported)
            db.executemany("INSERT OR IGNORE INTO payouts_to_us VALUES (?)", ([key] for key in payouts_to_us))
            db.execute("UPDATE state SET ledger_cursor = max(ledger_cursor, ?)", [cursor])

    def add_sales(self, sales: Iterable[Recorded]) -> None:
        """Remember trades in which we were paid, by each payment that they name."""
        rows = [
            [name, each.trade, canonical_reference(each.payer), each.amount, each.asset]
            for each in sales
            for name in payment_ids(each.reference, each.note, each.payer)
        ]
        with self._transaction() as db:
            db.executemany(
                "INSERT OR IGNORE INTO sales (named, trade, payer, amount, asset) VALUES (?, ?, ?, ?, ?)",
                rows,
            )

    def claim_sale(self, incoming: Incoming) -> bool:
        """Whether a trade is for this money. One trade is never taken to be for two payments."""
        payer = canonical_reference(incoming.payer)
        with self._transaction() as db:
            for name in payment_ids(incoming.reference, incoming.key):
                found = db.execute(
                    """SELECT trade FROM sales WHERE named = ? AND payer IN ('', ?) AND amount = ?
                    AND asset = ? AND (incoming IS NULL OR incoming = ?)
                    ORDER BY incoming IS NULL, payer = '' LIMIT 1""",
                    [name, payer, incoming.amount, incoming.asset, incoming.reference],
                ).fetchone()
                if found:
                    db.execute(
                        "UPDATE sales SET incoming = ? WHERE trade = ?", [incoming.reference, found[0]]
                    )
                    return True
        return False

    def is_payout_to_us(self, key: str) -> bool:
        with self._transaction() as db:
            return db.execute("SELECT 1 FROM payouts_to_us WHERE key = ?", [key]).fetchone() is not None

    def attempts_due(self, by: float, limit: int) -> list[Watched]:
        """Those that have waited longest come first, so none is starved."""
        with self._transaction() as db:
            rows = db.execute(
                """SELECT id, payment, number, token, was_paid, news FROM attempts
                WHERE due <= ? ORDER BY due, rowid LIMIT ?""",
                [by, limit],
            )
            return list(map(Watched._make, rows))

    def incoming_due(self, by: float, limit: int) -> list[Incoming]:
        with self._transaction() as db:
            rows = db.execute(
                """SELECT id, payer, amount, asset, key FROM incoming
                WHERE due <= ? ORDER BY due, rowid LIMIT ?""",
                [by, limit],
            )
            return [
                Incoming(reference=reference, payer=payer, amount=amount, asset=asset, key=key)
                for reference, payer, amount, asset, key in rows
            ]

    def note_paid(self, attempt: Watched) -> None:
        with self._transaction() as db:
            db.execute("UPDATE attempts SET was_paid = 1 WHERE id = ?", [attempt.rail_key])

    def end_turn(self, work: Watched | Incoming, *, is_done: bool) -> None:
        """Strike the work off, or put it off for twice as long as the last time."""
        if isinstance(work, Watched):
            table, row, news = "attempts", work.rail_key, work.news
        else:
            table, row, news = "incoming", work.reference, 0
        with self._transaction() as db:
            db.execute(
                f"""UPDATE {table} SET due = ? + min(1 << min(tries, 16), {MAX_DELAY_S}), tries = tries + 1
                WHERE id = ? AND news = ? AND due IS NOT NULL""",
                [None if is_done else time.time(), row, news],
            )

    def waiting(self) -> int:
        """How many attempts and incoming payments are not done."""
        with self._transaction() as db:
            counts = (
                f"SELECT count(*) FROM {table} WHERE due IS NOT NULL" for table in ("attempts", "incoming")
            )
            return sum(db.execute(count).fetchone()[0] for count in counts)
