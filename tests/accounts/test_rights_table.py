from refundnet_protocol.ledger.actions import RECEIPT_KINDS
from refundnet_protocol.ledger.rights import RIGHTS, worker_actions
from tests.manual import ROOT


def test_every_action_says_on_purpose_what_a_worker_may_do_with_it():
    assert sorted(RECEIPT_KINDS.keys() - RIGHTS.keys()) == [], "give each a row in ledger/rights.py"
    assert sorted(RIGHTS.keys() - RECEIPT_KINDS.keys()) == []


def test_the_manual_says_what_each_of_a_workers_actions_costs():
    page = (ROOT / "docs/accounts.md").read_text()
    assert [name for name in worker_actions() if f"`{name}`" not in page] == []
