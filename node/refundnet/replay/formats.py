"""Tells a history's format from its bytes, never its name, and reads CSV and JSON Lines."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path

from refundnet.files.documents import decode_text, read_limited
from refundnet.files.shape import MAX_DEPTH
from refundnet.replay import limits
from refundnet.replay.header import COLUMNS, REQUIRED, Header, Layout, Selection
from refundnet.replay.sheet import Sheet, exact, read_table

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_JSON_MARK = re.compile(r'"(?:[^"\\]+|\\.)*"?|(?P<open>[\[{])|(?P<close>[\]}])')


def read_sheet(path: Path, selection: Selection, worksheet: str | None) -> Sheet:
    """The refunds in a file of any format. Raises `ValueError` or `OSError`."""
    data = read_limited(path, limits.MAX_FILE_BYTES)
    if data.startswith(b"PK\x03\x04"):
        from refundnet.replay.workbook import read_workbook

        return read_workbook(data, Header(selection), worksheet)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old or encrypted workbook; save it as .xlsx with no password, or as CSV")
    if worksheet is not None:
        raise ValueError("it is not a workbook; leave out --sheet")
    text = decode_text(data)
    if not re.search(r"\S", text):
        raise ValueError(f"it is empty; a history has the columns {', '.join(REQUIRED)}")
    if re.match(r"\s*\[\s*\{", text):
        raise ValueError("this is one JSON array; write one object on each line, as `jq -c '.[]'` does")
    if text.count("\n") > limits.MAX_LINES:
        raise ValueError(f"it has more than the limit of {limits.MAX_LINES:,} lines; split it")
    read = _read_json_lines if re.match(r"\s*\{", text) else _read_csv
    return read(text, Header(selection))


def _lines(text: str) -> Iterator[str]:
    # Unlike `splitlines`, this ends a line at nothing but a line feed, and copies one at a time.
    for line, match in enumerate(_LINE.finditer(text), 1):
        if match.end() - match.start() > limits.MAX_LINE_CHARACTERS:
            raise ValueError(
                f"line {line} is longer than the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
            )
        yield match[0]


def _read_csv(text: str, header: Header) -> Sheet:
    for separator in ",;\t|":
        # Under the wrong separator, good quotes look broken.
        top = islice(_csv_lines(text, separator, strict=False), limits.HEADER_LINES)
        if any(header.layout(cells) for _, cells in top):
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


def _read_json_lines(text: str, header: Header) -> Sheet:
    sheet = Sheet()
    # Most lines have the fields of the line before, in the same order.
    names: list[str] = []
    layout = None
    decoder = json.JSONDecoder(parse_float=exact, parse_int=exact, object_pairs_hook=tuple)
    for line, source in enumerate(_lines(text), 1):
        if not (source := source.strip().lstrip("\ufeff")):
            continue
        if source.count("[") + source.count("{") > MAX_DEPTH and _is_too_deep(source):
            raise ValueError(f"{sheet.where(line)} is nested too deeply; the limit is {MAX_DEPTH} levels")
        try:
            pairs = decoder.decode(source)
        except json.JSONDecodeError:
            pairs = None
        if not isinstance(pairs, tuple):
            raise ValueError(f"{sheet.where(line)}: not a JSON object; write one whole object on each line")
        if (fields := [name for name, _ in pairs]) != names or layout is None:
            names, layout = fields, _json_layout(fields, header, sheet.where(line))
            sheet.start(layout)
        for name in COLUMNS:
            for place in layout.places.get(name, ()):
                if not isinstance(pairs[place][1], str | None):
                    raise ValueError(f"{sheet.where(line)}: {name} must be text or a number")
        sheet.append(line, [_json_cell(value) for _, value in pairs], layout)
    return sheet


def _is_too_deep(source: str) -> bool:
    steps = ({"open": 1, "close": -1}.get(mark.lastgroup or "", 0) for mark in _JSON_MARK.finditer(source))
    return any(depth > MAX_DEPTH for depth in accumulate(steps))


def _json_cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else ""


def _json_layout(names: list[str], header: Header, where: str) -> Layout:
    try:
        if layout := header.layout(names):
            return layout
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
    raise ValueError(f"{where}: {header.missing()}")
