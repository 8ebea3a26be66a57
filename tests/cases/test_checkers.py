"""The stories reach what they are meant to, and each checker sees the fault that it is for."""

from collections import Counter

import pytest

from refundnet_protocol.ledger import agents, claims, money
from refundnet_protocol.ledger.cases import lifecycle, rulings
from refundnet_protocol.ledger.cases.records import Case
from refundnet_protocol.ledger.escrow.records import depositor_share
from refundnet_testnet.checks import check
from refundnet_testnet.workload import cases, escrow
from refundnet_testnet.workload.solo import run_solo

STORIES = {**escrow.STORIES, **cases.STORIES}


def test_stories_break_no_invariant_and_reach_the_races():
    verdicts = Counter()
    for seed in range(2):
        history = run_solo(seed, stories=STORIES)
        assert check(history) == []
        verdicts += history.verdicts()
    assert set(verdicts) >= {
        "GIVEN",
        "DEPOSITED",
        "ESCROW_FINALIZED",
        "CLAIMED",
        "ALREADY_CLAIMED",
        "NOT_CLAIMABLE",
        "CASE_DECIDED",
        "SETTLEMENT_OFFERED",
        "CASE_CLOSED",
        "PANEL_REPLACED",
        "NOT_ON_PANEL",
    }


def share_again(escrow, depositor, deposits):
    return depositor_share(escrow, depositor, deposits._replace(claimed=False))


FAULTS = {
    "money_conserved": (money, "debit", lambda *_: None),
    "balances_follow_the_log": (money, "debit", lambda *_: None),
    "claimed_once": (claims, "depositor_share", share_again),
    "one_ruling": (Case, "majority", 1),
    "panels_are_impartial": (lifecycle, "_draw_panel", lambda state, case: case.parties),
    "halts_end": (agents, "lift_halt", lambda *_: False),
    "halts_end, by the clock": (rulings, "_void", lambda *_: None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_checker_sees_its_fault(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    violations = check(run_solo(0, duration_ms=25_000, stories=STORIES))
    assert fault.split(",")[0] in {violation.invariant for violation in violations}
