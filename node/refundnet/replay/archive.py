"""Refuses a workbook that would take far more to read than its size suggests, before openpyxl opens it.

A workbook is a ZIP of XML parts, so a few kilobytes can unpack to millions of elements, or name a row
that is two billion rows down. One pass over the parts, which builds nothing, holds them to `limits`.
"""

import io
import zipfile
from contextlib import suppress
from xml.parsers import expat

from refundnet.replay import limits

# Elements that come once for each row, text, formula or pivot record, and that are never all held at once.
_RECORDS = frozenset(("row", "si", "c", "r"))
_CHUNK_BYTES = 1024**2


class TooLarge(ValueError):
    """A workbook that passes a limit, as opposed to one that is damaged."""

    def __init__(self, limit: int, what: str) -> None:
        super().__init__(f"it has more than the limit of {limit:,} {what}; save the history alone, as CSV")


class Survey:
    """Counts what a workbook holds. Raises `TooLarge`, or whatever `zipfile` raises for a damaged one."""

    def __init__(self, data: bytes) -> None:
        self.has_formula_without_result = False
        self._depth = self._worksheets = self._other_elements = self._characters = 0
        # The depth of the record that is open, or 0, and the elements in it so far.
        self._record_depth = self._record_elements = 0
        self._longest_formula = self._copied_formulas = 0
        self._awaits_result = False
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.infolist()
            if len(parts) > limits.MAX_WORKBOOK_PARTS:
                raise TooLarge(limits.MAX_WORKBOOK_PARTS, "parts")
            in_proportion = max(limits.SMALL_WORKBOOK_BYTES, limits.MAX_UNPACKING_RATIO * len(data))
            if sum(part.file_size for part in parts) > (most := min(in_proportion, limits.MAX_FILE_BYTES)):
                raise TooLarge(most, "bytes, unpacked, for a workbook of its size")
            for part in parts:
                self._survey(archive, part)
        copied = self._longest_formula * self._copied_formulas
        if self.has_formula_without_result and copied > limits.MAX_COPIED_FORMULA_CHARACTERS:
            raise TooLarge(limits.MAX_COPIED_FORMULA_CHARACTERS, "characters of copied formulas")

    def _survey(self, archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> None:
        # zipfile unpacks the other methods with no bound, whatever size the part claims.
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("a part is packed by a method that no spreadsheet uses")
        self._depth = self._record_depth = 0
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._text, _refuse_entity
        # Pictures are not XML. If a part that matters is damaged, openpyxl stops where this pass did.
        with archive.open(part) as file, suppress(expat.ExpatError):
            while chunk := file.read(_CHUNK_BYTES):
                parser.Parse(chunk)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        self._depth += 1
        self._characters = 0
        if self._depth > limits.MAX_XML_DEPTH:
            raise TooLarge(limits.MAX_XML_DEPTH, "levels of nesting")
        if self._record_depth:
            self._record_elements += 1
            if self._record_elements > limits.MAX_ROW_ELEMENTS:
                raise TooLarge(limits.MAX_ROW_ELEMENTS, "elements in one row or text")
        elif tag in _RECORDS:
            self._record_depth, self._record_elements = self._depth, 0
        else:
            self._other_elements += 1
            if self._other_elements > limits.MAX_OTHER_ELEMENTS:
                raise TooLarge(limits.MAX_OTHER_ELEMENTS, "elements of styles, links and the like")
        if tag == "row":
            if float(attributes.get("r", 0)) > limits.MAX_WORKSHEET_ROWS:
                raise TooLarge(limits.MAX_WORKSHEET_ROWS, "rows in a worksheet")
        elif tag == "f" and self._record_depth:
            self._awaits_result = True
            self._copied_formulas += attributes.get("t") == "shared"
        elif tag == "sheet":
            self._worksheets += 1
            if self._worksheets > limits.MAX_WORKSHEETS:
                raise TooLarge(limits.MAX_WORKSHEETS, "worksheets")

    def _text(self, text: str) -> None:
        self._characters += len(text)
        if self._record_depth and self._characters > limits.MAX_CELL_CHARACTERS:
            raise TooLarge(limits.MAX_CELL_CHARACTERS, "characters in a cell")

    def _end(self, name: str) -> None:
        if self._awaits_result:
            tag = name.rpartition(":")[2]
            if tag == "f":
                self._longest_formula = max(self._longest_formula, self._characters)
            elif tag == "c" or (tag == "v" and self._characters):
                self._awaits_result = False
                self.has_formula_without_result |= tag == "c"
        if self._depth == self._record_depth:
            self._record_depth = 0
        self._depth -= 1


def _refuse_entity(*_: object) -> None:
    raise ValueError("it declares an XML entity, which no spreadsheet does")
