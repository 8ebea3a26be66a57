"""Reads the history in an .xlsx workbook."""

import io
import warnings
import zipfile
from datetime import date
from typing import Any

import openpyxl

from refundnet.replay.sheet import IDS, Exact, Header, Sheet, exact, read_table

# A spreadsheet keeps this many digits of a number.
_DIGITS = 15


class _Uncalculated(str):
    """A formula that was saved with no result."""

    __slots__ = ()

    def strip(self, _: str | None = None, /) -> "_Uncalculated":
        return self


def read_workbook(data: bytes, header: Header, chosen: str | None, max_bytes: int) -> Sheet:
    try:
        with warnings.catch_warnings(action="ignore"):
            pages = _read_pages(data, max_bytes)
    except Exception as error:  # openpyxl has no exception of its own for a damaged file.
        raise ValueError(f"it is not a readable .xlsx workbook ({error}); save it as .xlsx or CSV") from None
    if chosen is not None and chosen not in pages:
        raise ValueError(f"it has no worksheet {chosen!r}; it has {', '.join(pages)}")
    tables = {}
    for title in pages if chosen is None else [chosen]:
        lines = enumerate(pages[title], 1)
        if sheet := read_table(lines, header, Sheet(point_is_usual=False), can_shift=False):
            tables[title] = sheet
    if len(tables) > 1:
        raise ValueError(f"the worksheets {', '.join(tables)} each hold a history; choose one with --sheet")
    if not tables:
        raise ValueError(header.missing())
    (sheet,) = tables.values()
    _check_cells(sheet)
    return sheet


def _read_pages(data: bytes, max_bytes: int) -> dict[str, list[list[str]]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > max_bytes:
            raise ValueError(f"it unpacks to more than the limit of {max_bytes} bytes")
    pages: dict[str, list[list[str]]] = {}
    formulas = set()
    for page in _worksheets(data, results=False):
        pages[page.title] = [[_cell_text(cell) for cell in row] for row in page.rows]
        if any(type(cell) is _Uncalculated for row in pages[page.title] for cell in row):
            formulas.add(page.title)
    # openpyxl gives either formulas or their results, and an absent result looks like an empty cell.
    for page in _worksheets(data, results=True) if formulas else ():
        for texts, row in zip(pages[page.title], page.rows, strict=True) if page.title in formulas else ():
            for place, cell in enumerate(row):
                if cell.value is not None or cell.data_type != "n":
                    texts[place] = _cell_text(cell)
    return pages


def _worksheets(data: bytes, *, results: bool) -> list[Any]:
    pages: list[Any] = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results).worksheets
    for page in pages:
        # Some programs store wrong dimensions, which would cut the table short.
        page.reset_dimensions()
    return pages


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "f":
        return _Uncalculated(value)
    if isinstance(value, date):
        return value.isoformat()
    if type(value) in (int, float):
        return exact(f"{value:.{_DIGITS}g}" if isinstance(value, float) else str(value))
    return "" if value is None else str(value)


def _check_cells(sheet: Sheet) -> None:
    for name, column in sheet.columns.items():
        for index, cell in enumerate(column):
            if type(cell) is _Uncalculated:
                raise sheet.error(index, name, "is a formula with no result; open the workbook and save it")
            if name in IDS and type(cell) is Exact and len(cell) > _DIGITS:
                raise sheet.error(index, name, f"is a number, rounded to {_DIGITS} digits; store ids as text")
