"""`refundnet replay` as a user runs it, offline and through a node."""

import csv
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

SAMPLE = Path(__file__).parent / "samples" / "refunds.csv"
TITLES = ["time", "original_transaction_id", "sender_id", "receiver_id", "amount"]
VERDICTS = [
    "REFUND_APPROVED",
    "REFUND_APPROVED",
    "CYCLE_DETECTED",
    "DUPLICATE_REFUND",
    "DUPLICATE_REFUND",
    "AMOUNT_EXCEEDED",
    "REFUND_APPROVED",
    "REFUND_APPROVED",
    "REFUND_APPROVED",
]
HOSTILE = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    "x;=1+1",
    'x;"=1+1',
    "\uff1d1+1",
    "x\t=1+1",
    "x\n=1+1",
    "<script>alert(1)</script>",
    '"><img src=x>',
    "[bold]x[/]",
    "\x1b[2Jx\x07",
    "a\u202eb",
    "\ud800",
]


def lines(ran):
    assert ran.status == 0, ran.err
    return [json.loads(line) for line in ran.out.splitlines()]


def write(rows, *more_titles):
    text = "".join(json.dumps(dict(zip([*TITLES, *more_titles], row, strict=True))) + "\n" for row in rows)
    Path("history.jsonl").write_text(text)
    return "history.jsonl"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.rows = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, data):
        self.texts.append(data)
        if self.rows:
            self.rows[-1].append(data)


def test_json_is_one_line_for_each_row(cli):
    rows = lines(cli("replay", SAMPLE, "--json"))
    assert [(row["row"], row["verdict"]) for row in rows] == list(enumerate(VERDICTS, 1))
    assert rows[2]["path"] == ["Café Zoë", "bob", "carol"]
    assert [row["row"] for row in rows if row["flagged"]] == [3, 5]


def test_the_summary_counts_and_suggests_a_bound(cli):
    out = cli("replay", SAMPLE).out
    assert "9 refunds among 6 agents" in out
    assert "REFUND_APPROVED 5 55.6%" in " ".join(out.split())
    assert "Suggested bound: 3800, about 3 times the 1240.75 that touched the busiest agent, bob" in out


def test_a_halt_lasts_six_days_of_the_files_clock(cli):
    days = 24 * 3600
    rows = [(0, "1", "a", "b", 101), (6 * days - 1, "2", "a", "c", 1), (6 * days, "3", "a", "c", 1)]
    found = lines(cli("replay", write(rows), "--bound", "100", "--json"))
    assert [row["verdict"] for row in found] == ["HELD_FOR_ARBITRATION", "SUBGRAPH_HALTED", "REFUND_APPROVED"]
    assert found[0]["halted"] == ["a"]


def test_a_misspelt_optional_column_is_not_dropped_in_silence(cli):
    ran = cli("replay", write([(1, "t", "a", "b", 5, 4)], "trade_amt"), "--json")
    assert (lines(ran)[0]["verdict"], ran.err) == ("REFUND_APPROVED", "Columns not used: trade_amt.\n")
    mapped = cli("replay", "history.jsonl", "--json", "--column", "trade_amount=trade_amt")
    assert (lines(mapped)[0]["verdict"], mapped.err) == ("AMOUNT_EXCEEDED", "")


@pytest.mark.parametrize(
    ("one", "other", "told"), [("Acme Ltd", "ACME Ltd.", True), ("a1-23", "a12-3", False)]
)
def test_one_agent_spelt_two_ways_is_not_split_in_silence(cli, one, other, told):
    ran = cli("replay", write([(1, "t", one, "b", 5), (2, "u", "b", other, 5)]))
    assert (ran.status, f"{one!r} and {other!r} differ only" in ran.err) == (0, told)


def test_a_history_with_no_rows_is_no_fault(cli):
    Path("empty.csv").write_text(",".join(TITLES))
    assert cli("replay", "empty.csv", "--report", "r.html") == (0, "The history has no rows.\n", "")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--bound", "-5"], "--bound: '-5' is not an amount"),
        (["--cycle-window", "30"], "--cycle-window: '30' is not a duration"),
        (["--bound-window", "0"], "--bound-window: "),
        (["--column", "price=x"], "--column 'price=x'"),
        (["--node", "http://127.0.0.1:1", "--bound", "5"], "the network's own bound"),
        (["--csv", "./mine.csv"], "would be written over mine.csv"),
        (["--report", "nowhere/r.html"], "cannot be written"),
    ],
)
def test_bad_usage_is_one_line_and_harms_no_file(cli, words, message):
    shutil.copy(SAMPLE, "mine.csv")
    ran = cli("replay", "mine.csv", *words)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err
    assert Path("mine.csv").read_bytes() == SAMPLE.read_bytes()


def test_each_alternative_in_the_report_is_what_its_flags_give(cli):
    assert cli("replay", SAMPLE, "--bound", "1000", "--report", "r.html").status == 0
    rows = [row[:5] for row in Page("r.html").rows]
    shown = ("REFUND_APPROVED", "CYCLE_DETECTED", "HELD_FOR_ARBITRATION", "SUBGRAPH_HALTED")
    for label, flags in {
        "none": [],
        "3800": ["--bound", "3800"],
        "forever": ["--bound", "1000", "--cycle-window", "forever"],
    }.items():
        verdicts = [row["verdict"] for row in lines(cli("replay", SAMPLE, "--json", *flags))]
        assert [label, *(str(verdicts.count(verdict)) for verdict in shown)] in rows


def test_markup_formulas_and_escapes_in_names_stay_text(cli):
    rows = []
    for number, name in enumerate(HOSTILE):
        other = f"{name}{number}"
        rows += [(1, other, name, other, 1, name, 0), (2, f"{other}!", other, name, 1, name, 0)]
    source = write(rows, "asset", "\x1b[31m<b>")
    ran = cli("replay", source, "--bound", "5", "--report", "r.html", "--csv", "v.csv")
    assert ran.status == 0, ran.err
    assert "[bold]x[/]" in ran.out
    assert (ran.out + ran.err).replace("\n", "").isprintable()

    page = Page("r.html")
    assert not page.tags & {"script", "img", "b"}
    assert {"<script>alert(1)</script>", "a\\u202eb"} <= set(page.texts)
    for separator in ",;\t":
        with Path("v.csv").open(encoding="utf-8-sig", newline="") as file:
            table = list(csv.reader(file, delimiter=separator))
        assert len(table) == len(rows) + 1
        assert not [
            cell for row in table for cell in row if cell.lstrip('" ').startswith(tuple("=+-@\uff1d"))
        ]


def test_a_network_gives_the_verdicts_of_an_offline_run_under_its_policy(cli, start_solo):
    solo = start_solo(bound="1240.75")
    live = lines(cli("replay", SAMPLE, "--node", solo.url, "--json", "--report", "r.html"))
    forever = ("--cycle-window", "forever", "--bound-window", "forever")
    offline = lines(
        cli("replay", SAMPLE, "--bound", "1240.75", *forever, "--protocol-version", "2", "--json")
    )
    assert [{**row, "receipt": None} for row in live] == offline
    assert solo.client().receipt(live[2]["receipt"]).verdict == "CYCLE_DETECTED"

    rows = [(1, "1", "a", "b", 700), (1, "2", "b", "c", 700), (1, "3", "b", "d", 1)]
    _, held, halted = lines(cli("replay", write(rows), "--node", solo.url, "--json"))
    assert (held["halted"], halted["verdict"]) == (["a", "b"], "SUBGRAPH_HALTED")


def test_rows_that_do_not_fit_the_network_stop_the_run_before_any_is_sent(cli, solo):
    ran = cli("replay", write([(1, "1", "a", "b", "1"), (2, "2", "a", "b", "0.005")]), "--node", solo.url)
    assert (ran.status, "row 2: 0.005 does not fit" in ran.err) == (2, True)
    ran = cli("replay", write([(1, "1", "a", "b", 1, "usd")], "asset"), "--node", solo.url)
    assert (ran.status, "pass --asset with one of credit" in ran.err) == (2, True)
    assert solo.client().status().entry_count == 0
    assert cli("replay", "history.jsonl", "--node", solo.url, "--asset", "credit").status == 0


def test_with_no_quorum_it_says_which_row_waits_and_exits_3(cli, start_solo):
    ran = cli("replay", SAMPLE, "--node", start_solo(absent=3).url, "--timeout", "0.2")
    assert (ran.status, ran.out) == (3, "")
    assert "row 1 has no verdict" in ran.err
