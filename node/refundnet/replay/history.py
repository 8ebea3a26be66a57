"""A refund history: its rows in the order that they run, each with the trade that it stands on."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from refundnet.files.documents import blaming
from refundnet.replay.formats import read_sheet
from refundnet.replay.numbers import DecimalMark, read_amounts
from refundnet.replay.sheet import IDS, REQUIRED, Sheet
from refundnet.replay.times import TimeFormat, read_times
from refundnet_protocol.ledger.trades import canonical_reference
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import MAX_ASSETS

# What a spreadsheet makes of a long number, and of a formula that failed. Different ids would merge.
_SCIENTIFIC = re.compile(r"[0-9](?:[.,](?P<fraction>[0-9]+))?E\+(?P<exponent>[0-9]{2})")
_FAILED = re.compile(r"#(N/A|[A-Z/0]{3,6}[!?]|#+)")


@dataclass(frozen=True)
class ReadOptions:
    """What the file itself may leave in doubt."""

    # For any of our columns, the file's name for it.
    renamed: Mapping[str, str] = field(default_factory=dict)
    worksheet: str | None = None
    decimal_mark: DecimalMark | None = None
    time_format: TimeFormat | None = None


class PastTrade(NamedTuple):
    # The row that stands for it: its transaction's first.
    row: int
    transaction: str
    payer: str
    payee: str
    # "" where the file names none.
    asset: str
    amount: int


class Row(NamedTuple):
    """Amounts are in units of 10^-18."""

    number: int
    time_ms: int
    trade: PastTrade
    sender: str
    receiver: str
    amount: int

    @property
    def opens_trade(self) -> bool:
        return self.number == self.trade.row

    @property
    def names_another_receiver(self) -> bool:
        """A refund can only go to its trade's other party, whoever the row names."""
        parties = (self.trade.payer, self.trade.payee)
        return self.sender in parties and self.receiver not in parties


class Judgement(NamedTuple):
    row: Row
    verdict: Verdict
    cause: str
    flagged: bool = False
    # For a cycle: the agents from the receiver back to the sender.
    path: tuple[str, ...] = ()
    # For a hold.
    halted: tuple[str, ...] = ()
    # Only a network gives one.
    receipt: str | None = None


class History(NamedTuple):
    # In time order, ties in file order.
    rows: list[Row]
    unused_columns: tuple[str, ...]


def read_history(path: Path, options: ReadOptions) -> History:
    """Raises `FileError`, naming the row."""
    with blaming(path):
        sheet = read_sheet(path, options.renamed, options.worksheet)
        _check_cells(sheet)
        times_us = read_times(sheet, options.time_format)
        amounts, trade_amounts = read_amounts(sheet, options.decimal_mark)
        return History(_rows(sheet, times_us, amounts, trade_amounts), tuple(sheet.unused))


def _rows(sheet: Sheet, times_us: list[int], amounts: list[int], trade_amounts: list[int]) -> list[Row]:
    transactions, assets = sheet.columns["original_transaction_id"], sheet.columns["asset"]
    if len(set(assets)) > MAX_ASSETS:
        raise ValueError(f"it names more than the limit of {MAX_ASSETS} assets; check the asset column")
    senders, receivers = _agents(sheet)
    names_assets = any(assets)
    trades: dict[str, PastTrade] = {}
    rows = []
    for index in sorted(range(len(times_us)), key=times_us.__getitem__):
        sender, receiver, asset, amount = senders[index], receivers[index], assets[index], amounts[index]
        if sender == receiver:
            raise sheet.error(index, "receiver_id", "is the sender too; remove the row")
        number, transaction = index + 1, transactions[index]
        first = PastTrade(number, transaction, receiver, sender, asset, trade_amounts[index] or amount)
        trade = trades.setdefault(_canonical(transaction), first)
        if asset and asset != trade.asset:
            raise sheet.error(
                index, "asset", f"differs from that of row {trade.row}, of the same transaction"
            )
        if names_assets and not trade.asset:
            raise sheet.error(index, "asset", "is empty, though other rows name one; fill it in")
        rows.append(Row(number, times_us[index] // 1000, trade, sender, receiver, amount))
    return rows


def _agents(sheet: Sheet) -> tuple[list[str], list[str]]:
    """Each agent under the first spelling of its name."""
    senders, receivers = sheet.columns["sender_id"], sheet.columns["receiver_id"]
    firsts: dict[str, str] = {}
    names = {
        name: firsts.setdefault(_canonical(name), str(name)) for name in dict.fromkeys((*senders, *receivers))
    }
    return [names[name] for name in senders], [names[name] for name in receivers]


def _canonical(name: str) -> str:
    """What only the keyboard or the system decides is no part of a name; nor is the case of EVM hex."""
    return canonical_reference(name if name.isascii() else unicodedata.normalize("NFKC", name))


def _was_rounded(column: str, cell: str) -> bool:
    match = _SCIENTIFIC.fullmatch(cell)
    return match is not None and (column in IDS or int(match["exponent"]) > len(match["fraction"] or ""))


def _check_cells(sheet: Sheet) -> None:
    for name, column in sheet.columns.items():
        for index, cell in enumerate(column):
            if not cell:
                if name in REQUIRED:
                    raise sheet.error(index, name, "is empty; fill it in, or remove the row")
            elif "E+" in cell and _was_rounded(name, cell):
                raise sheet.error(index, name, "was rounded by a spreadsheet; export that column as text")
            elif cell[0] == "#" and _FAILED.fullmatch(cell):
                raise sheet.error(index, name, "is a spreadsheet's error, not a value; mend the cell")
