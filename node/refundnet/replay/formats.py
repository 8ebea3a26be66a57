"""Tells a history's format from its bytes, never its name, and reads CSV and JSON Lines."""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from refundnet.files.documents import decode_text
from refundnet.replay.sheet import HEADER_LINES, REQUIRED, Header, Sheet, exact, read_table

MAX_FILE_BYTES = 1024**3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def read_sheet(path: Path, renamed: Mapping[str, str], worksheet: str | None) -> Sheet:
    """Raises `ValueError` or `OSError`."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES} bytes; split it")
    if data.startswith(b"PK\x03\x04"):
        from refundnet.replay.workbook import read_workbook

        return read_workbook(data, Header(renamed), worksheet, MAX_FILE_BYTES)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old or encrypted workbook; save it as .xlsx with no password, or as CSV")
    if worksheet is not None:
        raise ValueError("it is not a workbook; leave out --sheet")
    text = decode_text(data)
    if not re.search(r"\S", text):
        raise ValueError(f"it is empty; a history has the columns {', '.join(REQUIRED)}")
    if re.match(r"\s*\[\s*\{", text):
        raise ValueError("this is one JSON array; write one object on each line, as `jq -c '.[]'` does")
    return _read_json_lines(text, renamed) if re.match(r"\s*\{", text) else _read_csv(text, Header(renamed))


def _lines(text: str) -> Iterator[str]:
    # Unlike `splitlines`, this ends a line at nothing but a line feed, and copies one at a time.
    return (match[0] for match in _LINE.finditer(text))


def _read_csv(text: str, header: Header) -> Sheet:
    for separator in ",;\t|":
        # Under the wrong separator, good quotes look broken.
        top = islice(_csv_lines(text, separator, strict=False), HEADER_LINES)
        if any(header.places(cells) for _, cells in top):
            lines = _csv_lines(text, separator, strict=True)
            if sheet := read_table(lines, header, Sheet(point_is_usual=separator == ","), can_shift=True):
                return sheet
    raise ValueError(header.missing())


def _csv_lines(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line}: {error}; check its quotes") from None


def _read_json_lines(text: str, renamed: Mapping[str, str]) -> Sheet:
    sheet = Sheet()
    # Most lines have the fields of the line before, in the same order.
    names: list[str] | None = None
    places: dict[str, int] = {}
    decoder = json.JSONDecoder(parse_float=exact, parse_int=exact, object_pairs_hook=tuple)
    for line, source in enumerate(_lines(text), 1):
        if not (source := source.strip().lstrip("\ufeff")):
            continue
        try:
            pairs = decoder.decode(source)
        except (json.JSONDecodeError, RecursionError):
            pairs = None
        if not isinstance(pairs, tuple):
            raise ValueError(f"{sheet.where(line)}: not a JSON object; write one whole object on each line")
        if (fields := [name for name, _ in pairs]) != names:
            names, places = fields, _json_places(fields, Header(renamed), sheet.where(line))
            sheet.note_unused(names, places)
        for name, place in places.items():
            if not isinstance(pairs[place][1], str | None):
                raise ValueError(f"{sheet.where(line)}: {name} must be text or a number")
        sheet.append(line, [value or "" for _, value in pairs], places)
    return sheet


def _json_places(names: list[str], header: Header, where: str) -> dict[str, int]:
    try:
        if places := header.places(names):
            return places
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
    raise ValueError(f"{where}: {header.missing()}")
