"""The checkers of accounts pass the real ledger, and catch each bug that is planted in it."""

import pytest

from refundnet_protocol.ledger import rights
from refundnet_protocol.ledger.accounts import access, consent, owning, records, recovery, spending
from refundnet_protocol.policy import AdmissionMode
from refundnet_testnet.checks import check
from refundnet_testnet.workload import accounts, draw_policy, solo

POLICY = draw_policy(0)._replace(admission=AdmissionMode.OPEN)
# `tests/checks/test_loopholes.py` has the other stories.
STORIES = dict.fromkeys((accounts.racing_workers, accounts.revocation, accounts.rotation, accounts.theft), 1)


def never(*arguments):
    return None


def at_once(state, agent, account, waiting=recovery._waiting):
    hasty = account._replace(recovery=account.recovery._replace(delay_ms=1))
    return waiting(state, agent, hasty)._replace(recovery=account.recovery)


BUGS = {
    "removing a worker does nothing": (owning, "retire", never, "only_present_keys_act"),
    "keys never expire": (records.KeyRecord, "has_expired", never, "only_present_keys_act"),
    "a freeze stops nobody": (records.Account, "is_frozen", never, "only_present_keys_act"),
    "a worker may do anything": (access, "_why_not", never, "only_present_keys_act"),
    "a trade's keys are not checked": (consent, "consents", lambda *_: [], "only_present_keys_act"),
    "spending is not counted": (spending, "charge", never, "within_key_limits"),
    "trades are not counted": (consent, "charge", never, "within_key_limits"),
    "refunds are free": (rights, "_sent_back", never, "within_key_limits"),
    "one vote is enough": (recovery, "_support", lambda _: 9, "recovered_by_threshold"),
    "there is no delay": (recovery, "_waiting", at_once, "recovered_by_threshold"),
}


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(solo, "draw_policy", lambda *_: POLICY)
    return lambda: solo.run_solo(0, 25_000, STORIES)


def test_the_stories_reach_each_refusal_and_break_nothing(run):
    history = run()
    assert check(history) == []
    causes = {receipt.cause for receipt in history.receipts()}
    assert causes >= {"key_limit", "key_removed", "key_expired", "owner_only", "frozen", "recovery_started"}
    assert any(entry.kind == "key_recovered" for entry in history.entries())


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, run, monkeypatch):
    *planted, invariant = BUGS[bug]
    monkeypatch.setattr(*planted)
    assert invariant in {violation.invariant for violation in check(run())}
