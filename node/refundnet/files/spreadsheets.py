"""Cells of a CSV file that a spreadsheet takes for text."""

import re
import unicodedata

from refundnet.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")
_MONTHS = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember|t)?"
_MONTHS += "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
# What a spreadsheet would turn into a number, a date or a truth value, such as 00123, 1E5 or MAR-1.
_CONVERTED = re.compile(rf"(?=.*\d)(?:[\d\W]|[etz]|[ap]m|{_MONTHS})++|true|false|#.*[!?]|#n/a", re.IGNORECASE)


def inert(text: str) -> str:
    """One line that cannot run as a formula."""
    # A spreadsheet set to semicolons starts a new cell after each one, whatever our quotes say.
    return ";".join(map(_not_a_formula, printable(text).split(";")))


def verbatim(text: str) -> str:
    """As `inert`, and also kept from being read as a number or a date, which would lose its spelling."""
    cell = inert(text)
    return (
        f"'{cell}"
        if text.startswith("'") or (cell[:1] != "'" and _CONVERTED.fullmatch(cell.strip()))
        else cell
    )


def _not_a_formula(text: str) -> str:
    start = unicodedata.normalize("NFKC", text).lstrip(' "')
    return f"'{text}" if start.startswith(_FORMULA_STARTS) else text
