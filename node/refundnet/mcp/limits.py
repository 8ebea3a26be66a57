"""What the owner lets a model do with a key, and the file that counts what it has spent.

An amount is counted before anything is signed, and given back only when the ledger has certainly not taken
it. So a crash, or an outcome that is never learnt, errs toward spending less.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from refundnet.errors import RefundnetError
from refundnet_protocol.amounts import MAX_DECIMALS, format_amount, parse_amount
from refundnet_protocol.durations import format_duration

_FORMAT = 1
_BUSY_TIMEOUT_S = 30
_SCHEMA = (
    "CREATE TABLE spends "
    "(id INTEGER PRIMARY KEY, account TEXT, asset TEXT, name TEXT, amount TEXT, at_ms INTEGER)",
    "CREATE INDEX spends_by_time ON spends (account, asset, at_ms)",
    f"PRAGMA user_version = {_FORMAT}",
)
_ASK = "Do not split the amount or try other tools; tell the owner, who alone can change the limit."


class OverLimit(RefundnetError):
    """Its text is written for the model."""


def units(amount: str) -> int:
    """On one scale for every asset, so that a limit can be read with no node at hand."""
    return parse_amount(amount, MAX_DECIMALS, allow_zero=True)


def show(scaled: int) -> str:
    return format_amount(scaled, MAX_DECIMALS)


@dataclass(frozen=True)
class Limits:
    """By asset, in `units`. An asset with no budget cannot be spent."""

    budget: Mapping[str, int]
    window_ms: int
    max_amount: Mapping[str, int]
    max_trade: Mapping[str, int]

    def check_trade(self, asset: str, amount: str) -> None:
        if units(amount) > self.max_trade.get(asset, units(amount)):
            raise OverLimit(f"The owner allows trades of up to {show(self.max_trade[asset])} {asset}. {_ASK}")


class Spend(NamedTuple):
    # The network and the agent.
    account: str
    asset: str
    # The ledger lets at most one spend of a name take effect, so only the largest counts.
    name: str
    amount: str
    # On the ledger's clock, which stands still in an outage: what was queued then cannot pile up.
    at_ms: int
    # Whether the ledger holds the key to a limit, so that no budget is needed here.
    is_workers: bool = False


class Budget:
    """Threads and processes may share one file."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self.path, self.limits = path, limits
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA:
                    db.execute(statement)
            elif version != _FORMAT:
                raise RefundnetError(f"{path} is not a spending file that this release reads; name another")

    def left(self, account: str, asset: str, clock_ms: int) -> str:
        with self._transaction() as db:
            spent = sum(self._counted(db, account, asset, clock_ms).values())
        return show(max(0, self.limits.budget.get(asset, 0) - spent))

    def check(self, spend: Spend) -> None:
        """Raises `OverLimit`."""
        with self._transaction() as db:
            self._check(db, spend)

    def reserve(self, spend: Spend) -> int:
        """Raises `OverLimit`. Returns what `release` takes."""
        with self._transaction() as db:
            self._check(db, spend)
            query = "SELECT max(at_ms) FROM spends WHERE account = ? AND asset = ?"
            # A node that is behind must not make a spend look old.
            at_ms = max(spend.at_ms, db.execute(query, (spend.account, spend.asset)).fetchone()[0] or 0)
            insert = "INSERT INTO spends VALUES (NULL, :account, :asset, :name, :amount, :at_ms)"
            return db.execute(insert, spend._replace(at_ms=at_ms)._asdict()).lastrowid or 0

    def date(self, reservation: int, at_ms: int) -> None:
        """Count a spend from this time, if that is later."""
        with self._transaction() as db:
            db.execute("UPDATE spends SET at_ms = max(at_ms, ?) WHERE id = ?", (at_ms, reservation))

    def release(self, reservation: int) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM spends WHERE id = ?", (reservation,))

    def _check(self, db: sqlite3.Connection, spend: Spend) -> None:
        limits, asset, amount = self.limits, spend.asset, units(spend.amount)
        is_left_to_the_ledger = spend.is_workers and not limits.budget
        if asset not in limits.budget and not is_left_to_the_ledger:
            raise OverLimit(f"The owner has set no --budget for {asset}, so none can be spent. {_ASK}")
        if amount > limits.max_amount.get(asset, amount):
            raise OverLimit(
                f"The owner allows up to {show(limits.max_amount[asset])} {asset} at a time. {_ASK}"
            )
        if is_left_to_the_ledger:
            return
        counted = self._counted(db, spend.account, asset, spend.at_ms)
        left = limits.budget[asset] - sum(spent for name, spent in counted.items() if name != spend.name)
        if amount > left:
            raise OverLimit(
                f"The owner's budget is {show(limits.budget[asset])} {asset} in any "
                f"{format_duration(limits.window_ms)}, and {show(max(0, left))} is left. {_ASK}"
            )

    def _counted(self, db: sqlite3.Connection, account: str, asset: str, clock_ms: int) -> dict[str, int]:
        counted: dict[str, int] = {}
        query = "SELECT name, amount FROM spends WHERE account = ? AND asset = ? AND at_ms > ?"
        for name, amount in db.execute(query, (account, asset, clock_ms - self.limits.window_ms)):
            counted[name] = max(counted.get(name, 0), units(amount))
        return counted

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, _BUSY_TIMEOUT_S, isolation_level=None)) as db:
                # EXTRA also syncs the journal's removal, without which a power cut could undo a commit.
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("BEGIN IMMEDIATE")
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise RefundnetError(
                f"{self.path}: {error}; nothing can be spent until the owner repairs it"
            ) from None
