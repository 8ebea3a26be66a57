"""The payments' stories pass every checker, and each of the payments' checkers catches a broken rule."""

import pytest

from refundnet_protocol.ledger.payments import attempts, creditor, findings, payouts, records
from refundnet_protocol.ledger.payments.actions import ACTIONS
from refundnet_protocol.ledger.payments.findings import EvidenceFinding, Finality
from refundnet_testnet.checks import check
from refundnet_testnet.checks.payments import CHECKERS
from refundnet_testnet.workload.payments import STORIES, purchase
from refundnet_testnet.workload.solo import run_solo


def run(duration_ms=12_000):
    return run_solo(1, duration_ms, STORIES)


def test_the_stories_carry_every_action_and_break_no_invariant():
    history = run(30_000)
    assert check(history) == []
    accepted = [receipt for receipt in history.receipts() if receipt.reason.accepted]
    assert {receipt.kind for receipt in accepted} >= {kind.name for kind in ACTIONS}
    assert any(receipt.kind == "open_attempt" and receipt.detail.attempt > 1 for receipt in accepted)


def read_anything_as_failed(facts, number, reports, rules):
    return EvidenceFinding.AGREED, Finality.FAILED


@pytest.mark.parametrize(
    ("checker", "where", "name", "broken"),
    [
        ("never_allowed_twice", findings, "_weigh", read_anything_as_failed),
        ("no_debt_is_lost", payouts, "Facts", lambda amount, *a, **k: records.Facts(amount + 1, *a, **k)),
        ("address_holds_while_money_may_move", creditor, "has_failed", lambda *_: True),
    ],
)
def test_a_checker_catches_a_broken_rule(monkeypatch, checker, where, name, broken):
    monkeypatch.setattr(where, name, broken)
    assert list(CHECKERS[checker](run(30_000)))


def test_a_checker_catches_a_spender_that_the_owner_never_named(monkeypatch):
    class Everybody(tuple):
        def __contains__(self, agent):
            return True

    monkeypatch.setattr(attempts.Payment, "spenders", Everybody())
    assert list(CHECKERS["facts_are_their_signers_to_state"](run()))


def test_a_checker_catches_a_retry_on_a_spenders_word_alone(monkeypatch):
    monkeypatch.setattr(attempts, "_is_not_believed", lambda *_: False)
    histories = (run_solo(seed, 30_000, {purchase: 1}) for seed in range(8))
    assert any(list(CHECKERS["retries_rest_on_a_source"](history)) for history in histories)
