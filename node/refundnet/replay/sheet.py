"""The table in a history file: its header, wherever it stands, and its cells as text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice

IDS = ("original_transaction_id", "sender_id", "receiver_id")
REQUIRED = ("time", *IDS, "amount")
COLUMNS = (*REQUIRED, "trade_amount", "asset")
# How far down a title may push the header.
HEADER_LINES = 50
_MAX_UNUSED = 50
_NOT_LETTERS = re.compile(r"[\W_]+")

Lines = Iterable[tuple[int, Sequence[str]]]


class Exact(str):
    """A number that the file stored as a number, so that its decimal mark is not in doubt."""

    __slots__ = ()


def exact(number: str) -> Exact:
    # An absurd exponent stays as it is, to be refused as a cell rather than spelt out.
    return Exact(f"{Decimal(number):f}" if re.search(r"[eE][-+]?[0-9]{1,2}$", number) else number)


@dataclass
class Sheet:
    """The data rows, a column at a time. A column that the file lacks is empty in every row."""

    # Whether the file's own syntax says that a point is the decimal mark.
    point_is_usual: bool = True
    lines: list[int] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=lambda: {name: [] for name in COLUMNS})
    # The file's other columns. One of them may be an optional column, misspelt.
    unused: list[str] = field(default_factory=list)

    def where(self, line: int) -> str:
        """The place of the row that comes next."""
        return f"row {len(self.lines) + 1} (line {line})"

    def error(self, index: int, column: str, problem: str) -> ValueError:
        value = self.columns[column][index]
        cell = f"{column} {value[:60]!r}" if value else column
        return ValueError(f"row {index + 1} (line {self.lines[index]}): {cell} {problem}")

    def append(self, line: int, cells: Sequence[str], places: Mapping[str, int]) -> None:
        self.lines.append(line)
        width = len(cells)
        for name, column in self.columns.items():
            place = places.get(name, width)
            cell = cells[place] if place < width else ""
            column.append(cell if type(cell) is Exact else cell.strip().strip("\u200b\ufeff"))

    def note_unused(self, titles: Sequence[str], places: Mapping[str, int]) -> None:
        others = (title.strip() for place, title in enumerate(titles) if place not in places.values())
        self.unused = list(dict.fromkeys((*self.unused, *filter(None, others))))[:_MAX_UNUSED]


class Header:
    """Knows the header's row, in any case, spacing or order."""

    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._ours = {folded(name): name for name in COLUMNS if name not in renamed}
        self._ours |= {folded(theirs): ours for ours, theirs in renamed.items()}
        self._renamed = renamed
        self._needed = tuple(dict.fromkeys((*REQUIRED, *renamed)))
        self._nearest: Mapping[str, int] = {}

    def places(self, cells: Sequence[str]) -> dict[str, int] | None:
        """Where each of our columns is, if these cells are the header."""
        names = [self._ours.get(folded(cell)) for cell in cells]
        found = {name: place for place, name in enumerate(names) if name}
        if any(name not in found for name in self._needed):
            self._nearest = max(self._nearest, found, key=len)
            return None
        for name in found:
            if names.count(name) > 1:
                raise ValueError(f"two columns are both {name}; rename or remove one")
        return found

    def missing(self) -> str:
        """What the nearest thing to a header lacked."""
        absent = [name for name in self._needed if name not in self._nearest]
        spelt = ", ".join(repr(self._renamed[name]) if name in self._renamed else name for name in absent)
        return (
            f'no column {spelt}; if the file has another name for it, pass --column {absent[0]}="THAT NAME"'
        )


def read_table(lines: Lines, header: Header, sheet: Sheet, *, can_shift: bool) -> Sheet | None:
    """None if there is no header. `can_shift`: whether a stray separator would move cells along."""
    rows = iter(lines)
    for _, titles in islice(rows, HEADER_LINES):
        if places := header.places(titles):
            break
    else:
        return None
    sheet.note_unused(titles, places)
    width = None
    for line, cells in rows:
        if cells == titles or not "".join(cells).strip(" \t\u00a0\x1a\ufeff"):
            continue
        width = width or len(cells)
        if can_shift and len(cells) > len(titles) and not _only_trails(cells, len(titles), width, places):
            raise ValueError(
                f"{sheet.where(line)} has {len(cells)} cells and the header has {len(titles)}; "
                "put quotes round a value that holds the separator"
            )
        sheet.append(line, cells, places)
    return sheet


def _only_trails(cells: Sequence[str], titles: int, width: int, places: Mapping[str, int]) -> bool:
    """Whether a row is too long only by a separator that ends every row, and not by a split number."""
    after_amounts = (cells[places[name] + 1] for name in ("amount", "trade_amount") if name in places)
    is_split = any(cell[:1].isdigit() for cell in after_amounts)
    return len(cells) == width and not is_split and not "".join(cells[titles:]).strip()


def folded(name: str) -> str:
    """Without case, spacing or punctuation."""
    return _NOT_LETTERS.sub("", name).casefold() or name
