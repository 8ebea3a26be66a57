"""Reads the amounts in a history. One decimal mark has to fit them all; a doubt is an error."""

import re
from enum import StrEnum
from functools import lru_cache

from refundnet.replay.sheet import Exact, Sheet, exact, without_minus
from refundnet_protocol.amounts import format_amount, parse_amount
from refundnet_protocol.encoding import Malformed

DECIMALS = 18

_CURRENCY_SIGNS = "$€£¥₹₿"
_EXPONENT = r"(?:(?<=[0-9])(?P<exponent>[eE][-+]?[0-9]{1,2}))?"
_PLAIN = re.compile(r"[0-9]+(\.[0-9]+)?")


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    # Groups of three, or of two and then three as in India, with one mark throughout.
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?P<mark>[{grouping}'\u2019 \u00a0\u202f])(?:[0-9]{{2,3}}(?P=mark))*[0-9]{{3}}"
    )
    return re.compile(rf"(?P<whole>{grouped}|[0-9]*)(?:{decimal}(?P<fraction>[0-9]+))?{_EXPONENT}")


_SPELLINGS = {DecimalMark.POINT: _spelling(r"\.", ","), DecimalMark.COMMA: _spelling(",", ".")}


def plain_number(cell: str, mark: DecimalMark) -> str | None:
    """`"1.234,5"` with a decimal comma is `"1234.5"`. None if the cell does not fit that mark."""
    if (mark is DecimalMark.POINT or isinstance(cell, Exact)) and _PLAIN.fullmatch(cell):
        return cell
    match = _SPELLINGS[mark].fullmatch(cell)
    if not match or not cell:
        return None
    whole = match["whole"].replace(match["mark"], "") if match["mark"] else match["whole"] or "0"
    plain = f"{whole}.{match['fraction']}" if match["fraction"] else whole
    return exact(plain + match["exponent"]) if match["exponent"] else plain


def show_amount(units: int, asset: str = "") -> str:
    """Such as "4.02 usd", from units of 10^-18."""
    return f"{format_amount(units, DECIMALS)} {asset}".rstrip()


def read_amounts(sheet: Sheet, mark: DecimalMark | None) -> tuple[list[int], list[int]]:
    """The columns `amount` and `trade_amount`, in units of 10^-18. An empty cell is 0."""
    cells = {name: _without_currency(sheet, name) for name in ("amount", "trade_amount")}
    mark = mark or _infer_mark(sheet, cells)

    amounts, trade_amounts = (_read_column(sheet, name, column, mark) for name, column in cells.items())
    return amounts, trade_amounts


def _read_column(sheet: Sheet, name: str, cells: list[str], mark: DecimalMark) -> list[int]:
    # Amounts repeat, and equal ones then share their memory too.
    @lru_cache(maxsize=2**17, typed=True)
    def read(cell: str) -> int:
        plain = plain_number(cell, mark)
        if plain is None and without_minus(cell):
            raise ValueError("is negative; if the file writes its refunds so, pass --negative-amounts")
        if plain is None:
            raise ValueError(f"is not a number above zero, in digits with a decimal {mark}")
        try:
            return parse_amount(plain, DECIMALS)
        except Malformed:
            raise ValueError(f"must be above zero, with up to {DECIMALS} decimals") from None

    amounts: list[int] = []
    try:
        for cell in cells:
            amounts.append(read(cell) if cell else 0)
    except ValueError as error:
        raise sheet.error(len(amounts), name, str(error)) from None
    return amounts


def _without_currency(sheet: Sheet, name: str) -> list[str]:
    signs: dict[str, str] = {}
    bare = list(sheet.columns[name])
    for index, cell in enumerate(bare):
        if cell and (cell[0] in _CURRENCY_SIGNS or cell[-1] in _CURRENCY_SIGNS):
            sign, rest = (cell[0], cell[1:]) if cell[0] in _CURRENCY_SIGNS else (cell[-1], cell[:-1])
            if signs.setdefault(sheet.columns["asset"][index], sign) != sign:
                raise sheet.error(
                    index, name, "is in another currency than earlier rows; add an asset column"
                )
            bare[index] = rest.strip() or cell
    return bare


def _infer_mark(sheet: Sheet, cells: dict[str, list[str]]) -> DecimalMark:
    """The first cell that only one mark fits decides."""
    doubtful = None
    for name, column in cells.items():
        for index, cell in enumerate(column):
            if not cell or cell.isdigit():
                continue
            with_point, with_comma = (plain_number(cell, mark) for mark in DecimalMark)
            if with_point == with_comma:
                continue
            if with_point is None or with_comma is None:
                return DecimalMark.COMMA if with_comma else DecimalMark.POINT
            # A processor that writes a decimal comma never puts three digits after it.
            if not (sheet.point_is_usual and ("," not in cell or sheet.export)):
                doubtful = doubtful or (index, name, f"could be {with_point} or {with_comma}")
    if doubtful:
        index, name, doubt = doubtful
        raise sheet.error(index, name, f"{doubt}; pass --decimal-mark point or --decimal-mark comma")
    return DecimalMark.POINT
