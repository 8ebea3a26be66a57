"""Reads the history in an .xlsx workbook."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import repeat
from typing import Any

import openpyxl

from refundnet.replay.archive import Survey, TooLarge
from refundnet.replay.header import IDS, Header
from refundnet.replay.limits import HEADER_LINES, MAX_COLUMNS
from refundnet.replay.sheet import Exact, Sheet, exact, read_table

# A spreadsheet keeps this many digits of a number.
_DIGITS = 15


class _Uncalculated(str):
    """A formula that was saved with no result."""

    __slots__ = ()

    def strip(self, _: str | None = None, /) -> "_Uncalculated":
        return self


def read_workbook(data: bytes, header: Header, chosen: str | None) -> Sheet:
    """The history in the worksheet `chosen`, or in the only one that has a header. Raises `ValueError`."""
    with warnings.catch_warnings(action="ignore"):
        with _reading():
            survey = Survey(data)
            pages = _worksheets(data, results=True)
            # openpyxl gives either formulas or their results, and an absent result looks like an empty cell.
            formulas = _worksheets(data, results=False) if survey.has_formula_without_result else {}
        if chosen is not None and chosen not in pages:
            raise ValueError(f"it has no worksheet {chosen!r}; it has {', '.join(pages)}")
        widths = {
            title: width
            for title in (pages if chosen is None else [chosen])
            if (width := _header_width(pages[title], header))
        }
        if len(widths) > 1:
            raise ValueError(
                f"the worksheets {', '.join(widths)} each hold a history; choose one with --sheet"
            )
        if not widths:
            raise ValueError(header.missing())
        ((title, width),) = widths.items()
        lines = _lines(pages[title], formulas.get(title), width)
        sheet = read_table(lines, header, Sheet(point_is_usual=False), can_shift=False)
    if sheet is None:
        raise ValueError(header.missing())
    _check_cells(sheet)
    return sheet


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except TooLarge:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file.
        raise ValueError(f"it is not a readable .xlsx workbook ({error}); save it as .xlsx or CSV") from None


def _worksheets(data: bytes, *, results: bool) -> dict[str, Any]:
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
    pages: list[Any] = book.worksheets
    for page in pages:
        # Some programs store wrong dimensions, which would cut the table short.
        page.reset_dimensions()
    return {page.title: page for page in pages}


def _header_width(page: Any, header: Header) -> int | None:
    """The columns up to the header's last title, or None if the worksheet has no header."""
    for _, cells in _lines(page, None, MAX_COLUMNS + 1, HEADER_LINES):
        if header.layout(cells):
            return max(place for place, cell in enumerate(cells, 1) if cell)
    return None


def _lines(
    page: Any, formulas: Any, width: int, last: int | None = None
) -> Iterator[tuple[int, Sequence[str]]]:
    """The rows that hold anything, cut to `width`: a formatted cell may stand 16,000 columns further on."""
    with _reading():
        rows = page.iter_rows(max_row=last, max_col=width, values_only=formulas is None)
        written = repeat(None) if formulas is None else formulas.iter_rows(max_row=last, max_col=width)
        empty = None
        for line, (row, sources) in enumerate(zip(rows, written, strict=False), 1):
            # openpyxl gives the same tuple for every row that the file skips.
            if row is empty:
                continue
            if sources is None:
                texts = ["" if value is None else _text(value) for value in row]
            else:
                texts = list(map(_result, row, sources))
            if any(texts):
                yield line, texts
            else:
                empty = row


def _result(cell: Any, source: Any) -> str:
    if cell.value is not None:
        return _text(cell.value)
    # A formula whose result is the empty text has the type of text.
    return _Uncalculated(source.value) if source.data_type == "f" and cell.data_type == "n" else ""


def _text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if type(value) in (int, float):
        return exact(f"{value:.{_DIGITS}g}" if isinstance(value, float) else str(value))
    return str(value)


def _check_cells(sheet: Sheet) -> None:
    for name, column in sheet.columns.items():
        for index, cell in enumerate(column):
            if type(cell) is _Uncalculated:
                raise sheet.error(index, name, "is a formula with no result; open the workbook and save it")
            if name in IDS and type(cell) is Exact and len(cell) > _DIGITS:
                raise sheet.error(index, name, f"is a number, rounded to {_DIGITS} digits; store ids as text")
