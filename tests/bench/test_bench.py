"""The benchmark, very briefly, to see that it works. Nothing here asserts a time."""

import json
import sys
from concurrent.futures import Future
from xml.etree import ElementTree

import pytest

from refundnet_testnet.bench import etcd, graphs, history, load, report, sustained
from refundnet_testnet.errors import NetworkError

PARTS = ["latency", "single", "batched", "overload", "dead", "idle", "messages", "etcd"]


def test_a_brief_run_gives_its_figures_and_they_fill_a_page_and_a_plot(cli, tmp_path):
    ran = cli("testnet", "bench", *PARTS, "--quick", "--scale", "0.02", "--json")
    assert ran.status == 0, ran.err
    figures = json.loads(ran.out)
    for name in "ceiling_per_s", "single_per_s", "batched_per_s", "p50_ms", "p99_ms", "idle_mb":
        assert figures[name] > 0, name
    assert ("etcd_per_s" in figures) == etcd.is_installed()
    [batched] = figures["batched_curve"]
    assert batched["final"] % 100 == 0 and batched["approved"] > 0.8 * batched["final"]
    # Each validator sends each other one block for each commit, and little else.
    for row in figures["messages"]:
        assert 0.8 <= row["messages"] / (row["validators"] * (row["validators"] - 1)) <= 2

    saved, page, plot = tmp_path / "saved.json", tmp_path / "page.md", tmp_path / "plot.svg"
    saved.write_text(ran.out)
    page.write_text(f"Above\n{report.BEGIN}\nstale\n{report.END}\nBelow\n")
    shown = cli("testnet", "bench", "--saved", str(saved), "--page", str(page), "--plot", str(plot))
    text = page.read_text()
    assert text.startswith("Above\n") and text.endswith("\nBelow\n") and "stale" not in text
    for words in f"{figures['single_per_s']:,} a second", "One validator dead", "Three times too much":
        assert words in text and words in shown.out
    assert len(ElementTree.parse(plot).findall("{*}polyline")) == 4


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        (["fast"], "", "no part 'fast'"),
        (["--against", "FILE"], "", "not a virtual environment"),
        (["idle", "--against", "FILE"], "", "idle is not compared"),
        (["--scale", "nan"], "", "--scale"),
        (["--page", "FILE"], "no marks", "no place for the tables"),
        (["--saved", "FILE"], "[1]", "is not what"),
        (["--saved", "FILE"], '{"format": 1, "single_curve": [{}]}', "is not what"),
        (["--saved", "FILE"], '{"format": 2}', "format 2"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(cli, tmp_path, arguments, content, cause):
    (file := tmp_path / "file").write_text(content)
    ran = cli("testnet", "bench", *(str(file) if each == "FILE" else each for each in arguments))
    assert ran.status == 2 and cause in ran.err and len(ran.err.splitlines()) == 1


def answered(*results):
    request = load._Request("", b"", [0.5] * len(results), 1)
    return load._tally([request], [load._Answer(2.0, 200, json.dumps({"results": results}).encode())], 9)


def test_only_final_receipts_count_and_latency_runs_from_when_a_refund_was_due():
    final = {"status": "final", "verdicts": ["REFUND_APPROVED"]}
    tally = answered(final, final, {"status": "unknown", "problem": {"status": 429}})
    assert (tally.final_per_s, tally.p50_ms, tally.refused) == (1, 1500, 1)
    with pytest.raises(NetworkError, match="no receipt"):
        answered(final, {"status": "pending", "problem": None})
    with pytest.raises(NetworkError, match="DUPLICATE_REFUND"):
        answered(final, {"status": "final", "verdicts": ["DUPLICATE_REFUND"]})


@pytest.mark.parametrize(("most", "found"), [(2000, 1050), (830, 800), (460, 450), (100, 88), (10, 0)])
def test_the_search_reports_only_a_rate_that_was_held(most, found):
    search = sustained.Search(1000)
    while rate := search.next_rate():
        search.note(
            rate, 9, {"offered_per_s": round(rate), "final": 9, "p99_ms": 999 if rate <= most else 1000}
        )
    assert search.best_per_s == found and len(search.trials) <= (4 if most > 350 else 7)


def test_a_trial_that_was_cut_short_or_had_a_refusal_is_not_held():
    search = sustained.Search(1000)
    search.note(700, 9, {"offered_per_s": 700, "final": 8, "p99_ms": 5})
    assert (search.best_per_s, search.next_rate()) == (0, 500)


def test_a_refund_is_late_once_its_limit_has_passed_even_if_it_has_no_answer_yet():
    lateness, answer = load._Lateness(1), Future()
    answer.set_result(load._Answer(1.15, 200, b""))
    lateness.watch(load._Request("", b"", [0.1, 0.2], 1), answer)
    lateness.watch(load._Request("", b"", [0.5, 0.6], 1), Future())
    assert [lateness.count(now_s) for now_s in (1.0, 1.3, 1.7)] == [0, 1, 3]


@pytest.mark.long
def test_another_release_is_run_in_turn_and_gives_the_ratios(cli):
    ran = cli("testnet", "bench", "--against", sys.prefix, "--scale", "0.02", "--json")
    assert ran.status == 0, ran.err
    figures = json.loads(ran.out)
    assert all(each["sustained_per_s"] > 0 for each in (figures, figures["other"]))
    [ratios] = [table for table in report.tables(figures) if table.title == "Beside another release"]
    assert len(ratios.rows) == 5 and 0.8 < float(ratios.rows[-1][-1]) < 1.2


def test_the_worst_graphs_reach_the_gates_that_they_are_meant_for():
    verdicts = [row["verdicts"] for row in graphs.measure(30)["graphs"]]
    assert verdicts == 4 * [{"CYCLE_DETECTED": 1}, {"CYCLE_DETECTED": 256}, {"HELD_FOR_ARBITRATION": 1}]


@pytest.mark.long
def test_a_light_clients_cost_is_measured(cli):
    ran = cli("testnet", "bench", "proofs", "--scale", "0.03")
    assert (ran.status, "A light client's refund" in ran.out) == (0, True), ran.err


@pytest.mark.long
def test_a_real_node_starts_on_a_written_history_before_and_after_it_has_aged():
    figures = history.measure(200)
    assert figures["refunds"] >= 200 and figures["disk_bytes"] > 500
    assert min(figures["live"]["node_mb"], figures["aged"]["node_mb"], figures["cost_checks"]) > 1
    assert figures["indexed_mb"] >= figures["live"]["node_mb"]
