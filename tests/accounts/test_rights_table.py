from refundnet_protocol.ledger.actions import RECEIPT_KINDS
from refundnet_protocol.ledger.rights import RIGHTS


def test_every_action_says_on_purpose_what_a_worker_may_do_with_it():
    assert sorted(RECEIPT_KINDS.keys() - RIGHTS.keys()) == [], "give each a row in ledger/rights.py"
    assert sorted(RIGHTS.keys() - RECEIPT_KINDS.keys()) == []
