"""Each checker of loops, own bounds and sponsors catches a bug that is planted in the real ledger."""

import pytest

from refundnet_protocol.ledger.graph import flows, index
from refundnet_protocol.ledger.membership import admission, grants
from refundnet_protocol.ledger.refunds import allowance, bounds, gates, halting, loops, same_payment, warnings
from refundnet_testnet.checks import check
from refundnet_testnet.workload import bounds as stories
from refundnet_testnet.workload import draw_policy, solo
from refundnet_testnet.workload.solo import run_solo
from refundnet_testnet.workload.versions import Versions

DRAWN = draw_policy(0)
POLICY = DRAWN._replace(
    assets=tuple(each._replace(loop_allowance=300) for each in DRAWN.assets),
    cycle_window_ms=40_000,
    bound_window_ms=40_000,
    link_share_ppm=100_000,
    panel_timeout_ms=1500,
)
LINK, EXPLAIN = index.Graph.link, gates._explain


def never(*arguments):
    return None


def link_only_the_unmarked(graph, edge):
    if edge.loop_charge is None:
        LINK(graph, edge)


def explain_and_forget(state, call, refusal, detail):
    state.delete(gates._FLAGGED, call.signer + detail.original_transaction_id)
    return EXPLAIN(state, call, refusal, detail)


BUGS = {
    "allowances are endless": (
        stories.laps,
        allowance,
        "allowance_of",
        lambda *_: 10**9,
        "rings_are_bounded",
    ),
    "marked edges are left out": (
        stories.laps,
        index.Graph,
        "link",
        link_only_the_unmarked,
        "rings_are_bounded",
    ),
    "nothing is ever charged": (
        stories.laps,
        flows.Flows,
        "of",
        lambda *_: flows.Flow(),
        "rings_are_bounded",
    ),
    "each retry is flagged": (stories.laps, gates, "_explain", explain_and_forget, "one_flag_per_trade"),
    "a retry is due at once": (stories.laps, loops, "broken_at_ms", lambda *_: 0, "retry_times"),
    "nobody is spared": (stories.freezing, halting, "_is_spared", never, "bystanders_are_spared"),
    "anybody is drafted": (stories.way_up, admission, "_must_consent", never, "sponsors_keep_their_place"),
    "any bound is granted": (stories.way_up, grants, "why_not_grantable", never, "sponsors_keep_their_place"),
    "sponsors keep no volume": (stories.way_up, bounds, "answering_sponsors", never, "within_bounds"),
    "records stand alone": (stories.recorded_twice, same_payment, "other_record", never, "one_payment_once"),
    "nobody is warned": (stories.ruled_bound, warnings, "warn", never, "full_bounds_are_announced"),
}


def broken(monkeypatch, drawn):
    monkeypatch.setattr(solo, "draw_policy", lambda *_: POLICY)
    return {violation.invariant for violation in check(run_solo(0, 8000, drawn))}


def test_the_ledger_as_it_is_breaks_nothing(monkeypatch):
    assert broken(monkeypatch, stories.STORIES) == set()


@pytest.mark.parametrize("seed", range(3))
def test_the_stories_break_nothing_across_the_switch(seed):
    assert check(run_solo(seed, 16_000, stories.STORIES, Versions(1, 2))) == []


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    story, *planted, invariant = BUGS[bug]
    monkeypatch.setattr(*planted)
    assert invariant in broken(monkeypatch, {story: 1})
