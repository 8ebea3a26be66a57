"""Each story that only a scenario begins reaches its rule, and its checker fails once that rule is broken."""

from dataclasses import replace

import pytest

from refundnet_protocol.ledger import rations
from refundnet_protocol.ledger.cases import history as histories
from refundnet_protocol.ledger.refunds import gates
from refundnet_testnet.checks import check
from refundnet_testnet.sim.scenario import draw_scenario
from refundnet_testnet.workload import rare, solo
from refundnet_testnet.workload.versions import NEWEST
from tests.checks.test_loopholes import POLICY, plant
from tests.checks.test_versions import OLDEST, breaches, only_once


@pytest.fixture
def run(monkeypatch):
    def run(story, versions=NEWEST):
        if versions == NEWEST:
            monkeypatch.setattr(solo, "draw_policy", lambda *_: POLICY)
        return solo.run_solo(0, 14_000, only_once(story), versions)

    return run


def test_seeds_draw_each_rare_story():
    assert {draw_scenario(seed).rare_story for seed in range(200)} == {None, *rare.RARE_STORIES}


def test_a_crowded_sponsor_uses_up_its_ration_and_a_refund_that_would_be_held_must_wait(run):
    history = run(rare.crowded_sponsor)
    assert check(history) == []
    *tries, last = (each for each in history.receipts() if each.verdict == "BOUND_EXCEEDED")
    assert {each.cause for each in tries} == {"nobody_to_halt", "work_rationed"}
    assert last.cause == "work_rationed" and last.detail.amount > tries[0].detail.amount


@pytest.mark.parametrize(
    ("function", "old", "new"),
    [
        (gates._cannot_hold, "len(named.sent)", "0"),
        (gates._cannot_hold, "len(named.sent)", "2 * len(named.sent)"),
        (rations.draw, "return refilled_at_ms - BURST_MS", "return refilled_at_ms"),
    ],
    ids=["free", "dear", "late"],
)
def test_a_bug_in_the_ration_on_ranking_is_caught(run, monkeypatch, function, old, new):
    plant(monkeypatch, function, old, new)
    assert breaches("rankings_are_rationed", run(rare.crowded_sponsor))


@pytest.mark.parametrize(("versions", "page_count"), [(OLDEST, 0), (NEWEST, 2)], ids=str)
def test_a_long_case_is_hashed_as_its_version_says(run, versions, page_count):
    history = run(rare.long_case, versions)
    assert check(history) == []
    (ended,) = (each for each in history.entries() if each.kind == "case_ended")
    assert ended.detail.history_page_count == page_count


@pytest.mark.parametrize(
    ("function", "old", "new", "words"),
    [
        (histories.add_step, "state.rules.case_histories_are_paged", "False", "0 pages"),
        (histories.add_step, "page[-1]", "page[-2]", "another hash"),
        (histories.close, "chain.head, rest", "b'', rest", "another hash"),
    ],
    ids=["unpaged", "pages overlap", "pages left out"],
)
def test_a_bug_in_hashing_a_history_is_caught(run, monkeypatch, function, old, new, words):
    plant(monkeypatch, function, old, new)
    assert words in breaches("histories_are_hashed_whole", run(rare.long_case))[0]


def test_crafted_signatures_pass_under_the_newest_version_and_are_caught_under_the_oldest(run):
    history = run(rare.crafted_signatures)
    assert check(history) == []
    history.genesis = replace(history.genesis, protocol_version=OLDEST.first)
    lines = breaches("signatures_fit_the_version", history)
    assert any("its payer" in line for line in lines) and any("its signer's" in line for line in lines)
