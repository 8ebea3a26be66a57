"""A history gives the same rows however it was saved, or an error that says what to do."""

import csv
import io
import json
import re
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import pytest

from refundnet.files.documents import FileError
from refundnet.replay.history import ReadOptions, read_history
from refundnet.replay.numbers import DecimalMark, show_amount
from refundnet.replay.times import TimeFormat, show_time

SAMPLE = Path(__file__).parent / "samples" / "refunds.csv"
TEXT = SAMPLE.read_text(encoding="utf-8")
HEADER, *CELLS = csv.reader(io.StringIO(TEXT))
TITLES = "time,original_transaction_id,sender_id,receiver_id,amount"


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        path = tmp_path / "history"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_history(path, ReadOptions(**options)).rows

    return run


def table(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def respelt(time=None, amount=lambda number: number):
    return [
        [time(datetime.fromisoformat(when).replace(tzinfo=UTC)) if time else when, *ids, amount(a), amount(b)]
        for when, *ids, a, b in CELLS
    ]


def dated(spelling):
    return table([HEADER, *respelt(time=lambda when: when.strftime(spelling))])


def grouped(thousands, decimal):
    return respelt(amount=lambda text: f"{float(text):,.2f}".translate({44: thousands, 46: decimal}))


def workbook(**pages):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in pages.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(saved)
    return saved.getvalue()


def edited(book, old, new):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as source, zipfile.ZipFile(saved, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(old, new, source.read(name)))
    return saved.getvalue()


def json_lines(rows):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows)


def column(*cells, name="amount", separator=";"):
    rows = [{"time": "1", "amount": "1", name: cell} for cell in cells]
    lines = ([row["time"], f"t{number}", "a", "b", row["amount"]] for number, row in enumerate(rows))
    return table([TITLES.split(","), *lines], separator)


TYPED = respelt(time=lambda when: when.replace(tzinfo=None), amount=float)
SAME = {
    "mark": TEXT.encode("utf-8-sig"),
    "utf-16 with tabs": table([HEADER, *CELLS], "\t").encode("utf-16"),
    "utf-16 with no mark": TEXT.encode("utf-16-le"),
    "cp1252": TEXT.encode("cp1252"),
    "carriage returns": TEXT.replace("\n", "\r"),
    "all quoted": table([HEADER, *CELLS], ";", quoting=csv.QUOTE_ALL),
    "padded": TEXT.replace(",", " , "),
    "german": "sep=;\n" + table([HEADER, *grouped(".", ",")], ";"),
    "french": table([HEADER, *grouped("\u202f", ",")], ";"),
    "swiss": table([HEADER, *grouped("'", ".")], ";"),
    "quoted thousands": table([HEADER, *grouped(",", ".")]),
    "exponents": table([HEADER, *respelt(amount=lambda text: f"{float(text):.5E}")]),
    "accent typed apart, and a hard space": "Cafe\u0301\u00a0Zoe\u0308".join(TEXT.rsplit("Café Zoë", 2)),
    "currency": table([HEADER, *respelt(amount="${}".format)]),
    "title and empty rows": "Refunds, March\n\n" + TEXT.replace("\n", "\n,,,,,\n\n"),
    "header repeated": table([HEADER, *CELLS[:3], HEADER, *CELLS[3:]]),
    "header respelt": table([[title.replace("_", " ").title() for title in HEADER], *CELLS]),
    "columns reversed, and one more": table([["a,\nb", *row[::-1]] for row in (HEADER, *CELLS)]),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "points": dated("%d.%m.%Y %H:%M:%S"),
    "month's name": dated("%b %d, %Y %H:%M"),
    "mail": dated("%a, %d %b %Y %H:%M:%S +0000"),
    "unix": table([HEADER, *respelt(time=lambda when: int(when.timestamp()))]),
    "unix in ms": table([HEADER, *respelt(time=lambda when: int(when.timestamp()) * 1000)]),
    "json text": json_lines(CELLS),
    "json numbers": json_lines(respelt(time=datetime.timestamp, amount=float)).encode("utf-16"),
    "workbook": workbook(Notes=[["about"]], Refunds=[["March"], [], HEADER, *TYPED]),
    "workbook of text": workbook(Refunds=[HEADER, *CELLS]),
    "workbook with wrong dimensions": edited(workbook(R=[HEADER, *TYPED]), rb"A1:F10", b"A1:A1"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_saved_another_way_gives_the_same_rows(read, name):
    assert read(SAME[name]) == read(TEXT)


def test_the_sample_is_read_exactly(read):
    row = read(TEXT)[1]
    assert (row.number, row.time_ms, row.sender, row.receiver) == (2, 1_740_925_800_000, "bob", "carol")
    assert (row.amount, row.trade.amount) == (120_025 * 10**16, 1500 * 10**18)


def test_rows_run_in_time_order_and_ties_in_file_order(read):
    times = ("2025-01-01T01:00+02:00", "2024-12-31T23:00:00.0002Z", "2024-12-31T23:00:00.0001", "1735686000")
    assert [row.number for row in read(column(*times, name="time"))] == [1, 4, 3, 2]


def test_a_json_number_keeps_all_18_decimals(read):
    (row,) = read(json_lines([["1", "t", "a", "b", "@", None]]).replace('"@"', "9.000000000000000001"))
    assert row.amount == 9 * 10**18 + 1


def test_an_evm_address_or_hash_is_the_same_in_any_case(read):
    first, second = read(f"{TITLES}\n1,0xAB,0xCD,Bob,1\n2,0xab,0xcd,bob,1\n")
    assert (second.trade, second.sender, second.receiver) == (first.trade, "0xCD", "bob")


@pytest.mark.parametrize(
    ("cells", "mark", "values"),
    [
        (("1,234", "0,5"), None, ["1.234", "0.5"]),
        (("1,234", "0.5"), None, ["1234", "0.5"]),
        (("1.234", "1.234,5"), None, ["1234", "1234.5"]),
        (("1.234",), DecimalMark.COMMA, ["1234"]),
        (("1.234",), DecimalMark.POINT, ["1.234"]),
        (("1e-07",), None, ["0.0000001"]),
        (("12,34,567.8",), None, ["1234567.8"]),
    ],
)
def test_one_clear_amount_or_the_flag_settles_the_decimal_mark(read, cells, mark, values):
    assert [show_amount(row.amount) for row in read(column(*cells), decimal_mark=mark)] == values


@pytest.mark.parametrize(
    ("cell", "given", "day"),
    [
        ("01/02/2025", TimeFormat.DAY_FIRST, "2025-02-01"),
        ("01/02/2025", TimeFormat.MONTH_FIRST, "2025-01-02"),
        ("01.02.2025", None, "2025-02-01"),
        ("01.02.2025", TimeFormat.MONTH_FIRST, "2025-01-02"),
        ("25-02-01", TimeFormat.YEAR_FIRST, "2025-02-01"),
        ("20250201", TimeFormat.YEAR_FIRST, "2025-02-01"),
        ("45689", TimeFormat.SPREADSHEET, "2025-02-01"),
        ("1-Feb-25", None, "2025-02-01"),
    ],
)
def test_the_flag_settles_a_date(read, cell, given, day):
    (row,) = read(column(cell, name="time"), time_format=given)
    assert show_time(row.time_ms) == f"{day}T00:00:00Z"


ROW = ["2025-01-01", "t", "a", "b", 1, 1]
REFUSED = [
    (column("5", "1,234"), "row 2 (line 3): amount '1,234' could be 1234 or 1.234; pass --decimal-mark"),
    (column("1.234"), "could be 1.234 or 1234"),
    (column("1,5", "1.5"), "row 2 (line 3): amount '1.5' is not a number"),
    *(
        (column(cell), f"row 1 (line 2): amount {cell!r}")
        for cell in ("-5", "(5)", "0", "NaN", "5%", "\u0665")
    ),
    (column("0." + "0" * 18 + "1"), "up to 18 decimals"),
    (column("1.23457E+17"), "was rounded by a spreadsheet"),
    (column("$1", "€1"), "row 2 (line 3): amount '€1' is in another currency"),
    (column("01/02/2025", name="time"), "pass --time-format day-first or month-first"),
    (column("25-02-01", name="time"), "pass --time-format day-first or year-first"),
    (column("13/02/2025", "02/13/2025", name="time"), "row 2 (line 3): time '02/13/2025' cannot be read"),
    (column("20250201", name="time"), "pass --time-format year-first or unix"),
    (column("45689.5", name="time"), "pass --time-format spreadsheet or unix"),
    (column("2025-01-01", "45689", name="time"), "row 2 (line 3): time '45689' is a number among dates"),
    (column("1735686000", "1735686000000", name="time"), "row 2"),
    *(
        (column(cell, name="time"), "cannot be read")
        for cell in ("2025-02-30", "2025-01-01 09:00 EST", "9" * 99)
    ),
    (column("0001-01-01T00:00+14:00", name="time"), "cannot be read"),
    (f"{TITLES}\n1,t,a,b,36,87\n", "row 1 (line 2) has 6 cells and the header has 5"),
    (f"{TITLES},note\n1,t,a,b,36,87,\n", "row 1 (line 2) has 7 cells"),
    (f'{TITLES}\n1,t,a,b,1\n1,"u,a,b,1\n1,v,a,b,1\n', "line 3: unexpected end of data"),
    (f"{TITLES}\n1,t,a,b,1\nTotal,,,,1\n", "row 2 (line 3): original_transaction_id is empty"),
    (f"{TITLES}\n1,1.23457E+17,a,b,1\n", "was rounded by a spreadsheet"),
    (f"{TITLES}\n1,t,#N/A,b,1\n", "is a spreadsheet's error"),
    (f"{TITLES}\n1,t,a,a,1\n", "is the sender too"),
    (f"{TITLES},asset\n1,t,a,b,1,usd\n2,t,a,b,1,eur\n", "differs from that of row 1"),
    (f"{TITLES},asset\n1,t,a,b,1,usd\n2,u,a,b,1,\n", "row 2 (line 3): asset is empty"),
    (f"{TITLES},Amount\n", "two columns are both amount"),
    (
        TEXT.replace("sender_id", "from"),
        "no column sender_id; if the file has another name for it, pass --column",
    ),
    ("", "it is empty"),
    (json_lines([ROW]) + '{"time": 1', "row 2 (line 2): not a JSON object"),
    (json_lines([ROW]) + '{"time": 1}', "row 2 (line 2): no column original_transaction_id"),
    (json_lines([[*ROW[:4], True, 1]]), "amount must be text or a number"),
    (json_lines([ROW]).replace("trade_amount", "amount"), "row 1 (line 1): two columns are both amount"),
    (f"[{json_lines([ROW])}]", "one JSON array"),
    (workbook(A=[HEADER, ROW], B=[HEADER, ROW]), "choose one with --sheet"),
    (workbook(A=[HEADER, [*ROW[:5], "=E2*2"]]), "trade_amount '=E2*2' is a formula with no result"),
    (workbook(A=[HEADER, [ROW[0], 1.2345678901234567e17, *ROW[2:]]]), "store ids as text"),
    (workbook(A=[HEADER, ROW])[:900], "not a readable .xlsx workbook"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_doubt_or_a_fault_is_an_error_that_names_it(read, content, message):
    with pytest.raises(FileError, match=re.escape(message)):
        read(content)


def test_a_formula_gives_its_saved_result(read):
    book = edited(workbook(A=[HEADER, [*ROW[:5], "=E2*2"]]), rb"<v ?/>|<v></v>", b"<v>2</v>")
    assert read(book)[0].trade.amount == 2 * 10**18


def test_flags_name_other_columns_and_the_worksheet(read):
    titles = ["Datum", *HEADER[1:4], "Betrag (€)", "trade_amount", "amount"]
    book = workbook(Old=[titles, ROW], New=[titles, *([*row, 1] for row in CELLS)])
    assert read(book, renamed={"time": "datum", "amount": "Betrag (€)"}, worksheet="New") == read(TEXT)
