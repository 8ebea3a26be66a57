"""The table in a history file: the cells of its refunds, as text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice

from refundnet.replay.exports import Export, Sign
from refundnet.replay.header import COLUMNS, TIME_PART, TIME_ZONE, Header, Layout
from refundnet.replay.limits import HEADER_LINES, MAX_NAME_CHARACTERS, MAX_NUMBER_CHARACTERS

_MAX_UNUSED = 50
_MAX_OTHER_DATES = 1000
_NUMBERS = ("time", TIME_PART, "amount", "trade_amount")
_MINUS = "[-\u2212\u2013]"
# Such as -5, -$5, $-5, 5- and the accountant's (5).
_NEGATIVE = re.compile(rf"(\D??\s?){_MINUS}\s?(.+)|(.+){_MINUS}|(\D??\s?)\((.+)\)")
_NOTHING = re.compile(r"[-$€£¥₹₿0.,\s]*")
_POSITIVE = re.compile(r"[+$€£¥₹₿\s]*[0-9.,][0-9.,'\u2019\s$€£¥₹₿]*")

Lines = Iterable[tuple[int, Sequence[str]]]


class Exact(str):
    """A number that the file stored as a number, so that its decimal mark is not in doubt."""

    __slots__ = ()


def exact(number: str) -> Exact:
    """A number from JSON or a workbook, written out with no exponent."""
    # An exponent of three digits or more is left as it is, and its cell is refused later.
    return Exact(f"{Decimal(number):f}" if re.search(r"[eE][-+]?[0-9]{1,2}$", number) else number)


def without_minus(cell: str) -> str | None:
    """A negative amount's size, spelt as in the cell. None if the cell is not negative."""
    match = _NEGATIVE.fullmatch(cell)
    return type(cell)("".join(filter(None, match.groups()))) if match else None


@dataclass
class Sheet:
    """The refunds, a column at a time. A column that the file lacks is empty in every row."""

    # Whether the file's own syntax says that a point is the decimal mark.
    point_is_usual: bool = True
    # For each refund: its place among the file's data rows, from 1, and its line.
    numbers: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    columns: dict[str, list[str]] = field(
        default_factory=lambda: {name: [] for name in (*COLUMNS, TIME_PART, TIME_ZONE)}
    )
    # The data rows so far, with those that were left out.
    row_count: int = 0
    # Some dates of the rows that were left out. They may show whether the day or the month comes first.
    other_dates: set[str] = field(default_factory=set)
    # The file's other columns. One of them may be an optional column, misspelt.
    unused: list[str] = field(default_factory=list)
    export: Export | None = None
    asset_is_inferred: bool = False
    # What the user should know of how the file was read.
    notes: list[str] = field(default_factory=list)

    def where(self, line: int) -> str:
        """The place of the row that comes next."""
        return f"row {self.row_count + 1} (line {line})"

    def error(self, index: int, column: str, problem: str) -> ValueError:
        """An error that names a refund's row and line, and quotes its cell."""
        value = self.columns[column][index]
        cell = f"{column} {value[:60]!r}" if value else column
        return ValueError(f"row {self.numbers[index]} (line {self.lines[index]}): {cell} {problem}")

    def start(self, layout: Layout) -> None:
        """Take note of a header. JSON Lines may have a new one on each line."""
        self.unused = list(dict.fromkeys((*self.unused, *layout.unused)))[:_MAX_UNUSED]
        self.export, self.asset_is_inferred = layout.export, layout.asset_is_inferred

    def append(self, line: int, cells: Sequence[str], layout: Layout) -> None:
        """Add a data row, unless the layout leaves it out. Raises `ValueError` for too long a cell."""
        row = {name: _first_filled(cells, places) for name, places in layout.places.items()}
        is_kept = all(
            _first_filled(cells, (place,)).casefold() in values for place, values in layout.filters.items()
        )
        if is_kept and max(map(len, row.values())) > MAX_NUMBER_CHARACTERS:
            self._check_lengths(line, row)
        if is_kept and layout.sign is not Sign.POSITIVE:
            size = without_minus(row["amount"])
            # What is no number at all is kept, to be refused with its row.
            is_charge = layout.sign is Sign.NEGATIVE and _POSITIVE.fullmatch(row["amount"])
            row["amount"] = size or row["amount"]
            # So is a row that is marked as a refund, and has no amount.
            is_marked = bool(layout.filters) and not row["amount"]
            is_kept = is_marked or not (is_charge or _NOTHING.fullmatch(row["amount"]))
        self.row_count += 1
        if is_kept:
            self.numbers.append(self.row_count)
            self.lines.append(line)
            for name, column in self.columns.items():
                column.append(row.get(name, ""))
        elif len(self.other_dates) < _MAX_OTHER_DATES:
            dates = (row["time"], row.get(TIME_PART, ""))
            self.other_dates.update(
                date[:MAX_NUMBER_CHARACTERS].partition(" ")[0] for date in dates if "/" in date
            )

    def _check_lengths(self, line: int, row: dict[str, str]) -> None:
        for name, cell in row.items():
            limit = MAX_NUMBER_CHARACTERS if name in _NUMBERS else MAX_NAME_CHARACTERS
            if len(cell) > limit:
                raise ValueError(
                    f"{self.where(line)}: {name} has {len(cell):,} characters, and the limit is {limit:,}"
                )


def _first_filled(cells: Sequence[str], places: Iterable[int]) -> str:
    for place in places:
        if place < len(cells):
            cell = cells[place]
            if cell := cell if type(cell) is Exact else cell.strip().strip("\u200b\ufeff"):
                return cell
    return ""


def read_table(lines: Lines, header: Header, sheet: Sheet, *, can_shift: bool) -> Sheet | None:
    """None if there is no header. `can_shift`: whether a stray separator would move cells along."""
    rows = iter(lines)
    for _, titles in islice(rows, HEADER_LINES):
        if layout := header.layout(titles):
            break
    else:
        return None
    sheet.start(layout)
    width = None
    for line, cells in rows:
        if cells == titles or not any(cell.strip(" \t\u00a0\x1a\ufeff") for cell in filter(None, cells)):
            continue
        width = width or len(cells)
        if can_shift and len(cells) > len(titles) and not _only_trails(cells, len(titles), width, layout):
            raise ValueError(
                f"{sheet.where(line)} has {len(cells)} cells and the header has {len(titles)}; "
                "put quotes round a value that holds the separator"
            )
        sheet.append(line, cells, layout)
    return sheet


def _only_trails(cells: Sequence[str], titles: int, width: int, layout: Layout) -> bool:
    """Whether a row is too long only by a separator that ends every row, and not by a split number."""
    amounts = (*layout.places["amount"], *layout.places.get("trade_amount", ()))
    is_split = any(cells[place + 1][:1].isdigit() for place in amounts)
    return len(cells) == width and not is_split and not "".join(cells[titles:]).strip()
