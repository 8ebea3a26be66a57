"""A refund history: its rows in the order that they run, each with the trade that it stands on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from refundnet.files.documents import blaming
from refundnet.replay.formats import read_sheet
from refundnet.replay.header import COLUMNS, IDS, REQUIRED, Selection
from refundnet.replay.numbers import DecimalMark, read_amounts
from refundnet.replay.sheet import Sheet
from refundnet.replay.times import TimeFormat, read_times
from refundnet.text import count_of
from refundnet_protocol.ledger.trades import MAX_REFUNDS, canonical_reference
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import MAX_ASSETS

# A spreadsheet writes these for a long number and for a formula that failed. As ids, they would make
# different transactions look like one.
_SCIENTIFIC = re.compile(r"[0-9](?:[.,](?P<fraction>[0-9]+))?E\+(?P<exponent>[0-9]{2})")
_FAILED = re.compile(r"#(N/A|[A-Z/0]{3,6}[!?]|#+)")


@dataclass(frozen=True)
class ReadOptions(Selection):
    """What the file itself may leave in doubt."""

    worksheet: str | None = None
    decimal_mark: DecimalMark | None = None
    time_format: TimeFormat | None = None
    # For each transaction. By default one, and in a processor's export as many as a trade can allow.
    max_refunds: int | None = None


class PastTrade(NamedTuple):
    """The trade that a transaction's refunds are judged against."""

    # The number of the transaction's first row, which also serves as the trade's id.
    row: int
    transaction: str
    payer: str
    payee: str
    # "" where the file names none.
    asset: str
    amount: int
    max_refunds: int = 1


class Row(NamedTuple):
    """One refund. Amounts are in units of 10^-18."""

    number: int
    time_ms: int
    trade: PastTrade
    sender: str
    receiver: str
    amount: int

    @property
    def opens_trade(self) -> bool:
        """Whether this is the first row of its transaction."""
        return self.number == self.trade.row

    @property
    def names_another_receiver(self) -> bool:
        """A refund can only go to its trade's other party, whoever the row names."""
        parties = (self.trade.payer, self.trade.payee)
        return self.sender in parties and self.receiver not in parties


class Judgement(NamedTuple):
    """What the rules made of one row."""

    row: Row
    verdict: Verdict
    cause: str
    flagged: bool = False
    # For a loop, whether or not it passed: the agents from the receiver back to the sender.
    path: tuple[str, ...] = ()
    # For a hold.
    halted: tuple[str, ...] = ()
    # Only a network gives one.
    receipt: str | None = None
    # For a refund that closed a loop and passed: what it took of its sender's allowance, which may be 0.
    loop_charge: int | None = None


class History(NamedTuple):
    """A file's refunds, in time order with ties in file order."""

    rows: list[Row]
    # What the user should know of how the file was read.
    notes: tuple[str, ...]
    # Whether the assets' names come from a column such as Currency, and so need not be a network's.
    asset_is_inferred: bool


def read_history(path: Path, options: ReadOptions) -> History:
    """Raises `FileError`, naming the row."""
    with blaming(path):
        sheet = read_sheet(path, options, options.worksheet)
        _fill_in_parties(sheet, options.sender)
        _check_cells(sheet)
        _merge_spellings(sheet)
        times_us = read_times(sheet, options.time_format)
        amounts, trade_amounts = read_amounts(sheet, options.decimal_mark)
        max_refunds = options.max_refunds or (MAX_REFUNDS if sheet.export else 1)
        rows = _rows(sheet, times_us, amounts, trade_amounts, max_refunds)
        return History(rows, (*_notes(sheet, times_us), *sheet.notes), sheet.asset_is_inferred)


def _fill_in_parties(sheet: Sheet, sender: str | None) -> None:
    if sender is not None:
        sheet.columns["sender_id"] = [sender] * len(sheet.lines)
    receivers = sheet.columns["receiver_id"]
    if sheet.export and (unnamed := receivers.count("")):
        for index, transaction in enumerate(sheet.columns["original_transaction_id"]):
            receivers[index] = receivers[index] or f"buyer of {transaction}"
        sheet.notes.append(
            f"The buyer is not named in {count_of(unnamed, 'refund')}. "
            "Each such transaction counts as having a buyer of its own."
        )


def _merge_spellings(sheet: Sheet) -> None:
    """Give each agent and each asset the first spelling of its name."""
    columns = sheet.columns
    agents = _first_spellings((*columns["sender_id"], *columns["receiver_id"]), _canonical)
    assets = _first_spellings(columns["asset"], asset_key)
    for name, spellings in (("sender_id", agents), ("receiver_id", agents), ("asset", assets)):
        columns[name] = [spellings[cell] for cell in columns[name]]
    if len(set(assets.values())) > MAX_ASSETS:
        raise ValueError(f"it names more than the limit of {MAX_ASSETS} assets; check the asset column")


def _first_spellings(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    firsts: dict[str, str] = {}
    return {name: firsts.setdefault(key(name), str(name)) for name in dict.fromkeys(names)}


def _rows(
    sheet: Sheet, times_us: list[int], amounts: list[int], trade_amounts: list[int], max_refunds: int
) -> list[Row]:
    transactions, assets = sheet.columns["original_transaction_id"], sheet.columns["asset"]
    senders, receivers = sheet.columns["sender_id"], sheet.columns["receiver_id"]
    # A trade of unknown amount that allows several refunds is taken to have covered them all.
    refunded = Counter[tuple[str, str]]()
    if max_refunds > 1:
        for transaction, sender, amount in zip(transactions, senders, amounts, strict=True):
            refunded[_canonical(transaction), sender] += amount
    names_assets = any(assets)
    trades: dict[str, PastTrade] = {}
    rows = []
    for index in sorted(range(len(times_us)), key=times_us.__getitem__):
        sender, receiver, asset, amount = senders[index], receivers[index], assets[index], amounts[index]
        if sender == receiver:
            raise sheet.error(index, "receiver_id", "is the sender too; remove the row")
        number, reference = sheet.numbers[index], _canonical(transactions[index])
        if (trade := trades.get(reference)) is None:
            trade = trades[reference] = PastTrade(
                row=number,
                transaction=transactions[index],
                payer=receiver,
                payee=sender,
                asset=asset,
                amount=trade_amounts[index] or refunded.get((reference, sender), amount),
                max_refunds=max_refunds,
            )
        if asset and asset != trade.asset:
            raise sheet.error(
                index, "asset", f"differs from that of row {trade.row}, of the same transaction"
            )
        if names_assets and not trade.asset:
            raise sheet.error(index, "asset", "is empty, though other rows name one; fill it in")
        rows.append(Row(number, times_us[index] // 1000, trade, sender, receiver, amount))
    return rows


def _notes(sheet: Sheet, times_us: list[int]) -> Iterable[str]:
    if sheet.export:
        yield f"Read as {sheet.export.name}. {sheet.export.caveat}".rstrip()
    if left_out := sheet.row_count - len(sheet.lines):
        yield f"Left out as other than refunds: {left_out:,} of {count_of(sheet.row_count, 'row')}."
    if sheet.unused:
        yield f"Columns not used: {', '.join(sheet.unused)}."
    is_newest_first = times_us[:1] > times_us[-1:] and all(a >= b for a, b in pairwise(times_us))
    if is_newest_first and len(set(times_us)) < len(times_us):
        yield (
            "The file is newest first, and rows of the same time ran in the file's order. "
            "If those are newest first too, reverse the file."
        )


def agents_of(rows: Iterable[Row]) -> list[str]:
    """In the order of their first rows."""
    return list(dict.fromkeys(name for row in rows for name in (row.sender, row.receiver)))


def assets_of(rows: Iterable[Row]) -> list[str]:
    """In the order of their first rows."""
    return list(dict.fromkeys(row.trade.asset for row in rows))


def agent_key(name: str) -> str:
    """What two spellings of one agent's name have in common."""
    return _canonical(name)


def asset_key(name: str) -> str:
    """What two spellings of one asset's name have in common: `usd` is `USD`."""
    return _canonical(name).casefold()


def _canonical(name: str) -> str:
    """The name with its accents and spaces in one Unicode form, and with EVM hex in lower case."""
    return canonical_reference(name if name.isascii() else unicodedata.normalize("NFKC", name))


def _was_rounded(column: str, cell: str) -> bool:
    match = _SCIENTIFIC.fullmatch(cell)
    return match is not None and (column in IDS or int(match["exponent"]) > len(match["fraction"] or ""))


def _check_cells(sheet: Sheet) -> None:
    for name in COLUMNS:
        for index, cell in enumerate(sheet.columns[name]):
            if not cell:
                if name in REQUIRED:
                    raise sheet.error(index, name, "is empty; fill it in, or remove the row")
            elif "E+" in cell and _was_rounded(name, cell):
                raise sheet.error(index, name, "was rounded by a spreadsheet; export that column as text")
            elif cell[0] == "#" and _FAILED.fullmatch(cell):
                raise sheet.error(index, name, "is a spreadsheet's error, not a value; correct the cell")
