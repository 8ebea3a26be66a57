"""The simulator's stories reach every guard, and its checkers notice a guard that is broken."""

import pytest

from refundnet_protocol.ledger import deadlines
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.log import decode_entry
from refundnet_protocol.ledger.requests import escalation, lifecycle
from refundnet_protocol.ledger.requests.guards import (
    ancestry,
    breaker,
    budget,
    depth,
    duplicates,
    fingerprint,
    rate,
    repeats,
)
from refundnet_protocol.ledger.requests.records import Block, Guard
from refundnet_testnet.checks import check
from refundnet_testnet.checks.history import Committed, History
from refundnet_testnet.checks.threads import CHECKERS
from refundnet_testnet.workload.solo import run_solo
from refundnet_testnet.workload.threads import STORIES
from tests.ledger.world import agent
from tests.requests.talk import Talk

SEEDS = range(6)


def test_stories_trip_every_guard_and_break_no_invariant():
    guards = set()
    for seed in SEEDS:
        history = run_solo(seed, 25_000, STORIES)
        assert check(history) == []
        guards |= {each.detail.guard for each in history.receipts() if each.reason.detail is Block}
        if guards == set(Guard):
            break
    assert guards == set(Guard)


def history_of(world):
    commits = {
        height: Committed(
            height, 1, (), (), (), tuple(map(decode_entry, world.ledger.encoded_entries_at(height)))
        )
        for height in range(1, world.ledger.height + 1)
    }
    return History(world.genesis, by_height=commits)


@pytest.mark.parametrize(
    ("replaced", "sender", "target", "verdict"),
    [
        ("a", "b", "human", "ANCESTOR_LOOP"),
        ("a", "b", "a", "ANCESTOR_LOOP"),
        ("a", "b", "c", "REQUEST_ACCEPTED"),
        ("b", "human", "b", "ANCESTOR_LOOP"),
        ("b", "human", "c", "REQUEST_ACCEPTED"),
    ],
)
def test_checker_counts_an_assignee_among_the_ancestors(replaced, sender, target, verdict):
    world = Talk()
    thread = world.open("a", "b")
    case = world.loop(thread).detail.case
    world.rule(case, Decision.REASSIGN, replaced=agent(replaced), assignee=agent("human"))
    assert world.pass_on(sender, thread, target).verdict == verdict
    assert list(CHECKERS["requests_are_guarded"](history_of(world))) == []


def count_any_request(state, request):
    breaker.COOLDOWNS.add(state, breaker._pair(request), request.call.sequence)


def trip_without_case(state, request, real=breaker.check):
    trip = real(state, request)
    return trip and trip._replace(escalates=None)


def nothing(*arguments):
    return None


def skip_thread_timeouts(state, at_ms, name, subject, real=deadlines.schedule):
    if name != lifecycle.TIMEOUT:
        real(state, at_ms, name, subject)


@pytest.mark.parametrize(
    ("invariant", "faults"),
    [
        *[
            ("requests_are_guarded", [(each, "check", nothing)])
            for each in (ancestry, depth, duplicates, rate)
        ],
        *[("stalled_threads_stop", [(each, "check", nothing)]) for each in (fingerprint, budget)],
        (
            "breaker_needs_bounces",
            [(breaker, "count", count_any_request), (breaker, "check", trip_without_case)],
        ),
        ("repeats_are_seen", [(repeats, "count_failure", nothing)]),
        ("repeats_are_seen", [(repeats, "check", nothing)]),
        ("one_case_per_thread", [(escalation, "escalate", lambda state, call, thread, block: block)]),
        ("every_thread_ends", [(deadlines, "schedule", skip_thread_timeouts)]),
    ],
)
def test_checker_notices_a_broken_rule(monkeypatch, invariant, faults):
    for fault in faults:
        monkeypatch.setattr(*fault)
    assert any(list(CHECKERS[invariant](run_solo(seed, 25_000, STORIES))) for seed in SEEDS)
