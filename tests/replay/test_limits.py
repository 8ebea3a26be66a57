"""A small file cannot make a replay large: each limit refuses, and what people really save passes."""

import io
import random
import re
import zipfile

import pytest

from refundnet.files.documents import FileError
from refundnet.replay import limits
from refundnet.replay.history import ReadOptions, read_history
from tests.replay.test_files import HEADER, ROW, TITLES, json_lines, workbook

BOOK = workbook(A=[HEADER, ROW])


def packed(old, new, method=zipfile.ZIP_DEFLATED, ballast=0):
    """`ballast`: bytes that do not compress, so that the workbook may unpack to more."""
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(BOOK)) as source, zipfile.ZipFile(saved, "w", method) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
        target.writestr("xl/media/image1.png", random.Random(1).randbytes(ballast))
    return saved.getvalue()


def with_rows(xml, **options):
    return packed(b"</sheetData>", xml + b"</sheetData>", **options)


def rows_in(tmp_path, content):
    (tmp_path / "history").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_history(tmp_path / "history", ReadOptions()).rows


COPIED = b'<row><c><f t="shared" si="0">' + b"A1+" * 2000 + b"1</f></c></row>"
PAST_A_LIMIT = {
    "1,048,576 rows": lambda: with_rows(b'<row r="2e9"><c s="0"/></row>'),
    "1,048,576 bytes, unpacked": lambda: with_rows(b"<row/>" * 200_000),
    "100,000 elements in one row": lambda: with_rows(b"<row>" + b"<c/>" * 100_001 + b"</row>"),
    "500,000 elements of styles": lambda: packed(
        b"</cellXfs>", b"<xf/>" * 500_000 + b"</cellXfs>", ballast=30_000
    ),
    "64 levels": lambda: with_rows(b"<a>" * 9999),
    "131,072 characters in a cell": lambda: with_rows(b"<row><c><v>" + b"1" * 140_000 + b"</v></c></row>"),
    "256 worksheets": lambda: packed(b"</sheets>", b"<sheet/>" * 256 + b"</sheets>"),
    "copied formulas": lambda: with_rows(COPIED + b'<row><c><f t="shared" si="0"/></c></row>' * 400),
    "XML entity": lambda: packed(b"<worksheet ", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet '),
    "packed by a method": lambda: with_rows(b"", method=zipfile.ZIP_BZIP2),
    "2,000 columns; remove": lambda: workbook(A=[[*HEADER, *(f"c{n}" for n in range(2000))], ROW]),
    "2,000 columns": lambda: TITLES + ",x" * 2000,
    "line 2 is longer than the limit of 1,000,000": lambda: f"{TITLES}\n" + "," * 1_000_001,
    "20,000,000 lines": lambda: TITLES + "\n" * 20_000_001,
    "field limit (131072)": lambda: f"{TITLES},note\n1,t,a,b,1," + "x" * 140_000,
    "amount has 9,002 characters, and the limit is 200": lambda: f"{TITLES}\n1,t,a,b,1{' ' * 9000}x",
    "sender_id has 1,001 characters": lambda: json_lines([[1, "t", "a" * 1001, "b", 1, 1]]),
    "row 2 (line 2) is nested too deeply": lambda: json_lines([ROW]) + '{"a":' + "[" * 9999,
}
WITHIN_LIMITS = {
    "formatted to the last column": lambda: with_rows(
        b"".join(b'<row r="%d"><c r="XFD%d" s="0"/></row>' % (row, row) for row in range(3, 3000))
    ),
    "formatted in the last row": lambda: with_rows(b'<row r="1048576"><c r="A1048576" s="0"/></row>'),
    "separators to the last column": lambda: f"{TITLES}{',' * 16_379}\n1,t,a,b,1{',' * 16_379}\n",
    "a long note": lambda: f"{TITLES},note\n1,t,a,b,1," + "x" * 100_000,
    "brackets in text": lambda: json_lines([[1, '"[{' * 99, "a", "b", 1, 1]]),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_and_the_limit_is_named(tmp_path, limit):
    with pytest.raises(FileError, match=re.escape(limit)):
        rows_in(tmp_path, PAST_A_LIMIT[limit]())


@pytest.mark.parametrize("name", WITHIN_LIMITS)
def test_what_spreadsheets_leave_behind_is_within_the_limits(tmp_path, name):
    assert len(rows_in(tmp_path, WITHIN_LIMITS[name]())) == 1


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(FileError, match="larger than the limit"):
        read_history(tmp_path / "sparse", ReadOptions())
