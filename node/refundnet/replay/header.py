"""Finds a history's header, and works out from it which cells of which rows are refunds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from refundnet.replay.exports import EXPORTS, Export, Sign
from refundnet.replay.limits import MAX_COLUMNS, MAX_NAME_CHARACTERS

IDS = ("original_transaction_id", "sender_id", "receiver_id")
REQUIRED = ("time", *IDS, "amount")
COLUMNS = (*REQUIRED, "trade_amount", "asset")
# Where a file keeps the date and the time of day apart, whichever of them is not in the column `time`.
TIME_PART = "time's other part"
TIME_ZONE = "time zone"

# Where a column lacks our own title, the first of these that the file has stands for it.
_OTHER_TITLES = {
    "time": ("Date",),
    "asset": ("Currency", "Currency Code", "Contract Address", "Token Address", "Token Symbol"),
}
_NOT_LETTERS = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class Selection:
    """What the user says of the file's columns and rows."""

    # For any of our columns, the file's title for it.
    renamed: Mapping[str, str] = field(default_factory=dict)
    # For any of the file's titles, the values of the rows to keep.
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    negative_amounts: bool = False
    # Who sent every refund, in a file with no column for that.
    sender: str | None = None


class Layout(NamedTuple):
    """How to read the rows under one header."""

    # For each column that the file has, where to look for it. The first cell that is not empty counts.
    places: Mapping[str, tuple[int, ...]]
    # A row is kept if the cell at each of these places has one of the values, in lower case.
    filters: Mapping[int, frozenset[str]]
    sign: Sign
    export: Export | None
    # The titles of the columns that nothing reads.
    unused: tuple[str, ...]
    # Whether the asset's column was taken from one of its other titles.
    asset_is_inferred: bool


class Header:
    """Knows the header's row, in any case, spacing or order."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        given = {"sender_id"} if selection.sender is not None else set()
        self._needed = [
            name
            for name in dict.fromkeys((*REQUIRED, *selection.renamed))
            if name not in given or name in selection.renamed
        ]
        # What the nearest thing to a header has lacked so far.
        self._absent = self._needed

    def layout(self, cells: Sequence[str]) -> Layout | None:
        """None unless these cells are the header. Raises `ValueError` for a header that cannot be used."""
        titles: dict[str, list[int]] = {}
        for place, cell in enumerate(cells):
            if cell and len(cell) <= MAX_NAME_CHARACTERS and not cell.isspace():
                if place >= MAX_COLUMNS:
                    raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} columns; remove some")
                titles.setdefault(folded(cell), []).append(place)
        export = None
        found = self._find(titles, None)
        absent = [name for name in self._needed if name not in found]
        if absent:
            export = next((e for e in EXPORTS if all(folded(t) in titles for t in e.signature)), None)
        if export:
            found = self._find(titles, export)
            # A processor need not name the buyer.
            optional = {"receiver_id"} - self._selection.renamed.keys()
            absent = [name for name in self._needed if name not in found and name not in optional]
            if absent == ["sender_id"]:
                raise ValueError(f"this is {export.name}, which has no column for you; pass --sender NAME")
        if absent:
            self._absent = min(self._absent, absent, key=len)
            return None
        return self._layout(cells, titles, found, export)

    def missing(self) -> str:
        """What the nearest thing to a header lacked."""
        absent, renamed = self._absent, self._selection.renamed
        spelt = ", ".join(repr(renamed[name]) if name in renamed else name for name in absent)
        remedy = f'if the file has another name for it, pass --column {absent[0]}="THAT NAME"'
        if "sender_id" in absent:
            remedy += "; if one agent sent every refund, pass --sender NAME"
        return f"no column {spelt}; {remedy}"

    def _find(self, titles: Mapping[str, list[int]], export: Export | None) -> dict[str, list[str]]:
        """For each of our columns that the file has, the folded titles that hold it."""
        renamed = {name: folded(title) for name, title in self._selection.renamed.items()}
        found = {}
        for name in COLUMNS:
            if name in renamed:
                present = [renamed[name]] if renamed[name] in titles else []
            elif export and name in export.titles:
                present = [title for title in map(folded, export.titles[name]) if title in titles]
            else:
                usual = map(folded, (name, *_OTHER_TITLES.get(name, ())))
                present = [title for title in usual if title in titles and title not in renamed.values()][:1]
            if present:
                found[name] = present
        return found

    def _layout(
        self,
        cells: Sequence[str],
        titles: Mapping[str, list[int]],
        found: dict[str, list[str]],
        export: Export | None,
    ) -> Layout:
        selection = self._selection
        if selection.sender is not None and "sender_id" in found:
            raise ValueError("it has a column for the sender; leave out --sender, or pick rows with --where")
        for name, holders in found.items():
            if any(len(titles[title]) > 1 for title in holders):
                raise ValueError(f"two columns are both {name}; rename or remove one")
        time = found["time"][0]
        other_part = time.replace("date", "time") if "date" in time else time.replace("time", "date")
        for name, title in ((TIME_PART, other_part), (TIME_ZONE, folded(TIME_ZONE))):
            if title != time and title in titles:
                found[name] = [title]
        places = {name: tuple(titles[title][0] for title in holders) for name, holders in found.items()}

        # A user's choice of values takes the place of the export's, in the same column.
        filters = {}
        for title, values in chain(export.refunds.items() if export else [], selection.where.items()):
            if len(holding := titles.get(folded(title), [])) != 1:
                raise ValueError(f"it has {len(holding) or 'no'} columns {title!r} to pick rows by")
            filters[holding[0]] = frozenset(value.casefold() for value in values)

        used = {*filters, *(place for each in places.values() for place in each)}
        unused = (cells[place].strip() for each in titles.values() for place in each if place not in used)
        usual_sign = export.sign if export else Sign.POSITIVE
        return Layout(
            places=places,
            filters=filters,
            sign=Sign.NEGATIVE if selection.negative_amounts else usual_sign,
            export=export,
            unused=() if export else tuple(unused),
            asset_is_inferred="asset" not in selection.renamed and found.get("asset") != ["asset"],
        )


def folded(name: str) -> str:
    """Without case, spacing or punctuation."""
    return _NOT_LETTERS.sub("", name).casefold() or name
