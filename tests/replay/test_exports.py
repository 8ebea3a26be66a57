"""Files as processors and block explorers export them. The samples are made up, under real headers."""

import json
import re
from datetime import date, time
from pathlib import Path

import pytest

from refundnet.files.documents import FileError
from refundnet.replay.exports import EXPORTS
from refundnet.replay.history import ReadOptions, read_history
from refundnet.replay.numbers import show_amount
from refundnet.replay.times import show_time
from tests.replay.test_command import lines
from tests.replay.test_files import TITLES, table, workbook

SAMPLES = Path(__file__).parent / "samples"
IDS = "original_transaction_id,sender_id,receiver_id,amount"
# Each sample holds the same two refunds: here are their rows, transactions and receivers.
REFUNDS = {
    "stripe-itemized": [(3, "ch_A", "cus_ann"), (5, "ch_B", "cus_ben")],
    "stripe-balance": [(3, "ch_A", "buyer of ch_A"), (1, "py_B", "buyer of py_B")],
    "stripe-payments": [(4, "ch_A", "cus_ann"), (3, "ch_B", "ben@example.com")],
    "paypal": [(4, "1AA", "zoe@example.com"), (3, "2BB", "ben@example.com")],
    "shopify-payouts": [(3, "#1001", "buyer of #1001"), (1, "#1002", "buyer of #1002")],
    "shopify-transactions": [(2, "#1001", "buyer of #1001"), (4, "#1002", "buyer of #1002")],
    "shopify-orders": [(4, "#1001", "ann@example.com"), (2, "#1002", "ben@example.com")],
    "square": [(2, "payA", "C1"), (1, "payB", "buyer of payB")],
}


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        (tmp_path / "history").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_history(tmp_path / "history", ReadOptions(**options))

    return run


@pytest.fixture
def replay(cli):
    def run(content, *flags):
        Path("history.csv").write_text(content, encoding="utf-8")
        return cli("replay", "history.csv", "--json", *flags)

    return run


def verdicts(ran):
    return [(row["row"], row["verdict"]) for row in lines(ran)]


@pytest.mark.parametrize(("name", "export"), list(zip(REFUNDS, EXPORTS, strict=True)), ids=REFUNDS)
def test_a_processors_export_needs_no_flag_but_the_sender(cli, name, export):
    ran = cli("replay", SAMPLES / f"{name}.csv", "--sender", "shop", "--json")
    rows = lines(ran)
    assert [(r["row"], r["original_transaction_id"], r["receiver_id"]) for r in rows] == REFUNDS[name]
    assert [(r["time"], r["sender_id"], r["amount"], r["verdict"]) for r in rows] == [
        ("2025-03-04T17:00:00Z", "shop", "1200.5", "REFUND_APPROVED"),
        ("2025-03-10T16:00:00Z", "shop", "14", "REFUND_APPROVED"),
    ]
    assert f"Read as {export.name}." in ran.err
    assert "Left out as other than refunds" in ran.err
    alone = cli("replay", SAMPLES / f"{name}.csv")
    assert (alone.status, "pass --sender NAME" in alone.err) == (2, True)


def test_flags_adjust_an_export(replay):
    text = (SAMPLES / "paypal.csv").read_text(encoding="utf-8")
    flags = ("--sender", "shop", "--where", "status=cancelled", "--column", "receiver_id=Name")
    assert [(row["receiver_id"], row["amount"]) for row in lines(replay(text, *flags))] == [("Cai", "9")]


def test_an_export_allows_the_partial_refunds_that_its_processor_paid(replay):
    text = (SAMPLES / "shopify-payouts.csv").read_text().replace("#1002", "#1001")
    assert verdicts(replay(text, "--sender", "s")) == [(3, "REFUND_APPROVED"), (1, "REFUND_APPROVED")]
    assert verdicts(replay(text, "--sender", "s", "--max-refunds", "1"))[1] == (1, "DUPLICATE_REFUND")


def test_an_exports_dates_are_settled_by_its_other_rows_or_its_zone(read):
    text = (SAMPLES / "paypal.csv").read_text(encoding="utf-8")
    day_first = read(text.replace("02/27/", "27/02/"), sender="shop")
    assert show_time(day_first.rows[0].time_ms).startswith("2025-04-03")
    doubtful = text.replace("02/27/", "03/01/")
    assert "were read month first" in read(doubtful, sender="shop").notes[-1]
    with pytest.raises(FileError, match="pass --time-format day-first or month-first"):
        read(re.sub("P[SD]T", "GMT", doubtful), sender="shop")


@pytest.mark.parametrize(
    ("paid", "most", "second"),
    [
        ("100", "1", "DUPLICATE_REFUND"),
        ("100", "2", "REFUND_APPROVED"),
        ("99", "2", "AMOUNT_EXCEEDED"),
        ("", "2", "REFUND_APPROVED"),
    ],
)
def test_max_refunds_allows_several_within_the_trades_amount(replay, paid, most, second):
    text = f"{TITLES},trade_amount\n1,t,a,b,90,{paid}\n2,t,a,b,10,{paid}\n"
    assert verdicts(replay(text, "--max-refunds", most)) == [(1, "REFUND_APPROVED"), (2, second)]


@pytest.mark.parametrize("title", ["asset", "Currency", "currency_code", "ContractAddress", "Token Symbol"])
@pytest.mark.parametrize(("one", "same"), [("usd", "USD"), ("0x" + "Ab" * 20, "0x" + "ab" * 20)])
def test_each_currency_has_one_bound_in_whatever_case(replay, title, one, same):
    text = f"{TITLES},{title}\n1,t,a,b,60,{one}\n2,u,a,c,60,jpy\n3,v,a,d,60,{same}\n"
    rows = lines(replay(text, "--bound", "100"))
    assert [(row["asset"], row["verdict"]) for row in rows] == [
        (one, "REFUND_APPROVED"),
        ("jpy", "REFUND_APPROVED"),
        (one, "HELD_FOR_ARBITRATION"),
    ]


def test_a_file_in_one_currency_still_goes_to_a_network_with_one_asset(replay, solo):
    text = f"{TITLES},Currency\n1,t,a,b,9,usd\n2,t,a,b,1,usd\n"
    ran = replay(text, "--node", solo.url, "--max-refunds", "2")
    assert verdicts(ran) == [(1, "REFUND_APPROVED"), (2, "REFUND_APPROVED")]


@pytest.mark.parametrize(
    ("titles", "flags"),
    [
        ("Date,Time", ()),
        ("Date,Time", ("--column", "time=Date")),
        ("Refund date,Refund time", ("--column", "time=Refund time")),
    ],
)
def test_a_date_and_a_time_apart_order_the_rows_of_one_day(replay, titles, flags):
    text = f"{titles},{IDS}\n2025-03-14,4:00 PM,u,ben,ann,5\n2025-03-14,09:00:00,t,ann,ben,5\n"
    assert verdicts(replay(text, *flags)) == [(2, "REFUND_APPROVED"), (1, "CYCLE_DETECTED")]


@pytest.mark.parametrize("day", [date(2025, 3, 14), 45730])
def test_a_workbooks_date_and_time_are_joined(read, day):
    book = workbook(A=[["Date", "Time", *IDS.split(",")], [day, time(16, 5), "t", "a", "b", 1]])
    assert show_time(read(book).rows[0].time_ms) == "2025-03-14T16:05:00Z"


@pytest.mark.parametrize(
    ("when", "zone", "utc"),
    [
        ("12:00", "Europe/Berlin", "10:00"),
        ("12:00", "London", "11:00"),
        ("12:00", "aest", "02:00"),
        ("12:00", "GMT+5:30", "06:30"),
        ("12:00", "-0400", "16:00"),
        ("12:00Z", "PDT", "12:00"),
        ("12:00", "IST", "12:00"),
        ("12:00", "../../x", "12:00"),
    ],
)
def test_a_column_of_zones_is_used_or_a_note_says_why_not(read, when, zone, utc):
    history = read(f"Date,Time,Time Zone,{IDS}\n2025-07-14,{when},{zone},t,a,b,1\n")
    assert show_time(history.rows[0].time_ms) == f"2025-07-14T{utc}:00Z"
    assert bool(history.notes) == (zone in ("IST", "../../x"))


def test_ties_in_a_file_that_is_newest_first_are_pointed_out(read):
    assert "newest first" in read(f"{TITLES}\n2,t,a,b,1\n2,u,b,a,1\n1,v,a,c,1\n").notes[0]


@pytest.mark.parametrize(
    "cell", ["-1234.5", "\u22121,234.50", "-$1234.5", "$-1234.5", "($1,234.50)", "1234,5-"]
)
def test_negative_amounts_are_the_refunds_with_the_flag_and_an_error_without(read, cell):
    text = table(
        [TITLES.split(","), [1, "t", "a", "b", cell], [2, "t", "a", "b", "$9"], [3, "", "", "", "0"]]
    )
    history = read(text, negative_amounts=True)
    assert [show_amount(row.amount) for row in history.rows] == ["1234.5"]
    assert history.notes == ("Left out as other than refunds: 2 of 3 rows.",)
    with pytest.raises(FileError, match="pass --negative-amounts"):
        read(text.rsplit("2,t", 1)[0])


@pytest.mark.parametrize("cell", ["#####", "=E2*-1", "n/a", "CA-5"])
def test_what_is_no_number_is_not_left_out_as_a_charge(read, cell):
    with pytest.raises(FileError, match=r"row 2 \(line 3\): amount"):
        read(f"{TITLES}\n1,t,a,b,5\n1,t,a,b,{cell}\n", negative_amounts=True)


def test_a_refund_with_no_amount_is_not_left_out(read):
    with pytest.raises(FileError, match="amount is empty"):
        read((SAMPLES / "shopify-payouts.csv").read_text().replace("-14.00", ""), sender="shop")


def test_where_takes_any_value_of_one_column_and_every_column(replay):
    kinds = ["refund,ok", "Return ,OK", "refund,failed", "charge,ok"]
    text = f"{TITLES},Type,Status\n" + "".join(f"1,t{n},a,b,1,{kind}\n" for n, kind in enumerate(kinds))
    ran = replay(text, "--where", "Type=refund", "--where", "status=ok", "--where", "TYPE=return")
    assert [row for row, _ in verdicts(ran)] == [1, 2]


def test_the_flags_work_on_json_lines(read):
    row = {"time": 1, "original_transaction_id": "t", "receiver_id": "b", "amount": -1.234}
    text = "\n".join(json.dumps({**row, "paid": paid}) for paid in (False, True))
    (found,) = read(text, where={"paid": ["true"]}, sender="a", negative_amounts=True).rows
    assert (found.number, found.sender, show_amount(found.amount)) == (2, "a", "1.234")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--where", "Type"), "write COLUMN=VALUE"),
        (("--where", "Type=refund"), "no columns 'Type'"),
        (("--sender", "shop"), "it has a column for the sender"),
        (("--sender", " "), "give a name"),
        (("--max-refunds", "0"), "from 1 to 256"),
    ],
)
def test_a_flag_that_does_not_fit_says_so(replay, flags, message):
    ran = replay(f"{TITLES}\n1,t,a,b,1\n", *flags)
    assert (ran.status, message in ran.err) == (2, True)
