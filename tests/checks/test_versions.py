"""The checkers of versions, time and deadlines pass the real ledger, and catch a bug planted in each rule."""

from dataclasses import replace

import pytest

from refundnet_protocol.ledger import deadlines, overdue, unknown
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION
from refundnet_testnet.checks import check
from refundnet_testnet.checks.naive.book import Book
from refundnet_testnet.checks.table import CHECKERS
from refundnet_testnet.sim.paths import has_overdue_subject
from refundnet_testnet.workload import draw_policy, refunds, solo
from refundnet_testnet.workload.deadlines import deadline_pile
from refundnet_testnet.workload.solo import run_solo
from refundnet_testnet.workload.versions import NEWEST, Versions, draw_versions, unknown_actions

OLDEST = Versions(OLDEST_VERSION, OLDEST_VERSION)
SWITCH = Versions(OLDEST_VERSION, NEWEST_VERSION)


def breaches(invariant, history):
    return list(CHECKERS[invariant](history))


def only_once(story):
    """Stories from which that one is begun once."""
    begun = []

    def first_time(stage):
        if not begun:
            begun.append(story)
            yield from story(stage)

    return {first_time: 1}


def switching():
    return run_solo(1, 10_000, refunds.STORIES, SWITCH)


def piled(monkeypatch):
    """Each commit starts an epoch here, so the late actions come in the first commits of the pile."""
    policy = draw_policy(1)._replace(epoch_length_ms=200, operation_epochs=100)
    monkeypatch.setattr(solo, "draw_policy", lambda *_: policy)
    return run_solo(1, 9000, only_once(lambda stage: deadline_pile(stage, 1000)))


def test_seeds_draw_the_oldest_version_the_newest_and_a_switch():
    assert set(map(draw_versions, range(100))) >= {OLDEST, NEWEST, SWITCH}


@pytest.mark.parametrize("versions", [OLDEST, SWITCH], ids=str)
def test_all_stories_hold_every_invariant_on_a_network_of_the_oldest_version(versions):
    history = run_solo(2, 30_000, versions=versions)
    assert check(history) == []
    assert {rules.version for _, rules in history.entries_with_rules()} == set(versions)


def test_the_rules_of_an_entry_change_at_the_height_after_the_vote():
    history = switching()
    (passed,) = [each for each in history.receipts() if each.verdict is Verdict.CHANGE_ENACTED]
    book = Book(history)
    for entry, rules in history.entries_with_rules():
        assert rules.dated_entries == (entry.height > passed.height) == (entry.timestamp_ms is not None)
    assert [book.rules for _ in book.after_each_entry()] == [
        rules for _, rules in history.entries_with_rules()
    ]


@pytest.mark.parametrize(("heights_later", "version"), [(-1, NEWEST_VERSION), (1, OLDEST_VERSION)])
def test_a_node_that_switches_early_or_late_is_caught(heights_later, version):
    history = switching()
    (height,) = [each.height for each in history.receipts() if each.verdict is Verdict.CHANGE_ENACTED]
    history.reported_versions = {
        (0, height - 1, OLDEST_VERSION),
        (0, height, NEWEST_VERSION),
        (1, height, OLDEST_VERSION),
    }
    assert breaches("one_switch_height", history) == []
    history.reported_versions.add((1, height + heights_later, version))
    assert breaches("one_switch_height", history)


@pytest.mark.parametrize(
    "date_of", [lambda state: None, lambda state: state.timestamp_ms, lambda state: state.clock_ms]
)
def test_entries_with_no_date_an_early_date_or_a_false_date_are_caught(monkeypatch, date_of):
    monkeypatch.setattr(State, "entry_timestamp_ms", property(date_of))
    assert breaches("entries_are_dated", switching())


def test_an_unknown_action_is_refused_and_leaves_its_key_free():
    history = run_solo(0, 40_000, only_once(unknown_actions))
    assert check(history) == []
    assert history.verdicts()["NOT_IN_FORCE"] and not history.verdicts()["IDEMPOTENCY_CONFLICT"]
    history.genesis = replace(history.genesis, protocol_version=OLDEST_VERSION)
    assert "cannot carry" in breaches("only_actions_in_force", history)[0]


@pytest.mark.parametrize("change", [{"retryable": False}, {"verdict": Verdict.UNKNOWN_TRANSACTION}])
def test_an_unknown_action_that_gets_another_answer_is_caught(change):
    history = run_solo(0, 40_000, only_once(unknown_actions))
    receipt = next(each for each in history.receipts() if each.reason is unknown.NOT_IN_FORCE)
    if "verdict" in change:
        change = {**change, "cause": "nothing_to_refund"}
    history.by_height[receipt.height] = history.by_height[receipt.height]._replace(
        entries=(receipt._replace(**change),)
    )
    assert breaches("only_actions_in_force", history)


def test_a_pile_takes_several_commits_and_late_actions_find_their_escrows_ended(monkeypatch):
    history = piled(monkeypatch)
    assert check(history) == []
    ended = [entry for entry in history.entries() if entry.kind == "escrow_ended"]
    assert len(ended) == 1000 and len({entry.height for entry in ended}) > 2
    assert any(has_overdue_subject(commit.entries) for commit in history.commits)


def all_at_once(state, handlers, real=deadlines.fire_due):
    while real(state, handlers):
        pass
    return False


def every_other_commit(state, handlers, real=deadlines.fire_due):
    return real(state, handlers) if state.height % 2 else deadlines.any_due(state)


def last_first(state, table, *prefix, real=State.walk, **options):
    rows = real(state, table, *prefix, **options)
    return reversed(list(rows)) if table.name == "ledger_deadlines" else rows


@pytest.mark.parametrize(
    ("bug", "invariant", "words"),
    [
        ((deadlines, "fire_due", all_at_once), "deadlines_in_order", "more than"),
        ((deadlines, "fire_due", every_other_commit), "deadlines_in_order", "had room"),
        ((State, "walk", last_first), "deadlines_in_order", "ahead of an earlier one"),
        ((overdue, "fire_touched", lambda *_: None), "nobody_acts_past_a_deadline", "after its deadline"),
    ],
    ids=["unbounded", "idle", "out of order", "overdue ignored"],
)
def test_a_bug_in_carrying_deadlines_over_is_caught(monkeypatch, bug, invariant, words):
    monkeypatch.setattr(*bug)
    assert any(words in line for line in breaches(invariant, piled(monkeypatch)))
