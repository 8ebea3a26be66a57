"""Agents that play against the rules win under version 1, and lose under version 2."""

import pytest

from refundnet_protocol.ledger import agents
from refundnet_protocol.ledger.cases import eligibility, lifecycle, queue, standing
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow import timing
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.payments import payouts
from refundnet_protocol.ledger.trades import EscrowTerms, TradeKind
from refundnet_protocol.policy import policy_from_dict
from refundnet_testnet.checks import check, remedies
from refundnet_testnet.checks.table import CHECKERS
from refundnet_testnet.workload import adversaries
from refundnet_testnet.workload.escrow import fund
from refundnet_testnet.workload.solo import run_solo
from refundnet_testnet.workload.stage import key_of
from refundnet_testnet.workload.table import draw_policy
from refundnet_testnet.workload.versions import Versions

# The shortest panels and windows, so that a short run reaches every deadline.
SEEDS = [
    seed
    for seed in range(100)
    if (draw_policy(seed).panel_timeout_ms, draw_policy(seed).payout_dispute_window_ms) == (1500, 1000)
][:3]


def runs(story, version=2):
    return (run_solo(seed, 18_000, {story: 1}, Versions(version, version)) for seed in SEEDS)


@pytest.mark.parametrize(
    ("story", "promise"),
    [
        (adversaries.silent_buyer, remedies.heard_before_money_goes),
        (adversaries.puppets_dispute_first, remedies.heard_before_money_goes),
        (adversaries.self_halting_payee, remedies.escrows_end_in_time),
        (adversaries.puppet_fills_a_group, remedies.groups_pay_only_if_vouched),
        (adversaries.repeat_litigant, remedies.claims_stay_closed),
        (adversaries.lying_debtor, remedies.contested_payouts_stay_open),
        (adversaries.lying_debtor, remedies.pairs_cannot_flood_arbiters),
        (adversaries.seller_gives_in, remedies.moot_cases_end),
        (adversaries.packed_panel, remedies.no_shared_sponsors),
    ],
    ids=lambda each: each.__name__,
)
def test_promise_fails_under_version_1_and_holds_under_version_2(story, promise):
    assert any(list(promise(history)) for history in runs(story, 1))
    assert list(promise(next(runs(story, 2)))) == []


@pytest.mark.parametrize("span", [Versions(1, 1), Versions(1, 2), Versions(2, 2)], ids=str)
def test_all_adversaries_together_break_no_invariant(span):
    assert check(run_solo(SEEDS[0], 30_000, adversaries.STORIES, span)) == []


@pytest.mark.long
@pytest.mark.parametrize("seed", range(30))
def test_adversaries_break_no_invariant_under_any_policy(seed):
    span = Versions(1, 2) if seed % 3 == 0 else Versions(2, 2)
    assert check(run_solo(seed, 60_000, adversaries.STORIES, span)) == []


def test_checkers_allow_a_case_that_its_escrows_latest_end_cuts_short():
    def story(stage):
        payer, payee = stage.newcomers(2)
        yield from fund(stage, [payer], 1)
        trade = yield from stage.record(payer, payee, 1, kind=TradeKind.ESCROW, escrow=EscrowTerms(3000))
        longer = policy_from_dict({"panel_timeout": "1h"}, stage.policy)
        yield from stage.do(key_of("validator"), VoteForChange(Change(0, None, longer)))
        yield from stage.do(payer, Dispute(trade))
        yield from stage.notice(trade, "escrow_ended", 15_000)

    history = run_solo(SEEDS[0], 14_000, {story: 1})
    assert {entry.detail.state for entry in history.entries() if entry.kind == "case_ended"} == {"VOIDED"}
    assert check(history) == []


def give_up(state, case):
    lifecycle.close_without_ruling(state, case, lifecycle.CaseState.VOIDED)


def never_ending(state, escrow, left_ms, real=timing.with_latest_end):
    return real(state, escrow, left_ms + 10**9)


def every_halt_pauses(state, agent, case, is_own, real=agents.halt):
    real(state, agent, case)


def forget_vouching(state, record, *rest, real=escrows.take_deposit):
    real(state, record, *rest)
    escrow = state.need(escrows.ESCROWS, record.id)
    state.put(escrows.ESCROWS, record.id, escrow._replace(unvouched=False))


@pytest.mark.parametrize(
    ("invariant", "story", "fault"),
    [
        ("heard_before_money_goes", adversaries.silent_buyer, (queue, "seat_now", give_up)),
        ("heard_before_money_goes", adversaries.puppets_dispute_first, (queue, "seat_now", give_up)),
        ("escrows_end_in_time", adversaries.puppets_dispute_first, (timing, "with_latest_end", never_ending)),
        ("deadlines_in_order", adversaries.self_halting_payee, (agents, "halt", every_halt_pauses)),
        (
            "groups_pay_only_if_vouched",
            adversaries.puppet_fills_a_group,
            (escrows, "take_deposit", forget_vouching),
        ),
        ("claims_stay_closed", adversaries.repeat_litigant, (standing, "last_case", lambda *_: None)),
        (
            "contested_payouts_stay_open",
            adversaries.lying_debtor,
            (payouts, "is_contested", lambda *_: False),
        ),
        ("pairs_cannot_flood_arbiters", adversaries.lying_debtor, (queue, "must_wait", lambda *_: False)),
        ("moot_cases_end", adversaries.seller_gives_in, (lifecycle, "follow_up", lambda *_: None)),
        (
            "no_shared_sponsors",
            adversaries.packed_panel,
            (eligibility, "sponsors_since", lambda *_: frozenset()),
        ),
    ],
)
def test_checker_sees_its_fault(invariant, story, fault, monkeypatch):
    monkeypatch.setattr(*fault)
    assert any(list(CHECKERS[invariant](history)) for history in runs(story))
