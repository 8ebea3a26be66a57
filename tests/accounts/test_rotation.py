import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.accounts.owning import RemoveKey
from refundnet_protocol.ledger.accounts.recovery import Freeze
from refundnet_protocol.ledger.cases.actions import Vote
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.money import Give, Issue
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import EscrowTerms
from tests.accounts.keys import guard, hire, rotate, rotation, signed_by, vote
from tests.ledger.world import World, agent, names

GIFT = Give("credit", agent("X"), 1)


@pytest.fixture
def world():
    return World(bound=500, balances={"A": 1000, "B": 1000})


def test_all_stays_with_the_account_and_a_retry_across_a_rotation_is_one_refund(world):
    trade = world.trade("B", "A", 100, max_refunds=5)
    first = world.refund("A", trade, 60, key="k")
    rotated = rotate(world, "A", "A2")
    world.restart()
    assert world.refund("A2", trade, 60, key="k", account="A") == first
    assert world.refund("A", trade, 10).cause == "key_removed"
    second = world.refund("A2", trade, 10, account="A")
    assert (second.detail.bound_used, second.granted_by) == (70, rotated.sequence)
    assert world.do("A2", GIFT, account="A").reason.accepted and world.balance("A") == 999
    assert world.do("A2", GIFT).cause == "balance_too_low"


def test_the_old_key_is_gone_for_the_rest_of_its_own_operation(world):
    operation = world.sign("A", GIFT, rotation(world, "A", "A2"), GIFT)
    world.commit(operation)
    assert [each.cause for each in world.ledger.receipts(operation.id)] == [
        "given",
        "key_rotated",
        "key_removed",
    ]


def test_the_new_key_signs_for_this_account_and_network(world):
    with pytest.raises(Malformed, match="not signed by the new key"):
        world.sign("A", rotation(world, "A", "A2")._replace(new_key=agent("B")))
    with pytest.raises(Malformed, match="signed for network"):
        world.sign("A", rotation(World(), "A", "A2"))
    assert world.do("B", rotation(world, "A", "A2")).cause == "other_account"


def test_a_key_that_was_the_accounts_never_comes_back(world):
    rotate(world, "A", "A2"), rotate(world, "A", "A3", by="A2")
    for old in ("A", "A2"):
        refused = [
            rotate(world, "A", old, by="A3"),
            hire(world, "A", old, by="A3"),
            guard(world, "A", [old], 1, by="A3"),
        ]
        assert {receipt.cause for receipt in refused} == {"key_in_use"}


@pytest.mark.parametrize(("remove", "cause"), [(False, "given"), (True, "key_removed")])
def test_workers_stay_unless_the_rotation_removes_them(world, remove, cause):
    hire(world, "A", "till"), rotate(world, "A", "A2", remove_workers=remove)
    assert world.do("till", GIFT, account="A").cause == cause


def test_an_issuer_and_a_seated_arbiter_rotate(world):
    case = world.case(world.do("B", Dispute(world.trade("B", "A", 100))).detail.case)
    actions = {
        "issuer": Issue("credit", agent("X"), 1),
        names(case.panel)[0]: Vote(case.id, 1, Ruling(Decision.REJECT)),
    }
    for account, action in actions.items():
        rotate(world, account, "new")
        assert world.do(account, action).cause == "key_removed"
        assert world.do("new", action, account=account).reason.accepted


def test_a_seller_does_not_escape_an_off_ledger_trade_by_rotating(world):
    signed = world.signed_trade("B", "A", 100)
    rotate(world, "A", "A2")
    world.wait("300d")
    assert world.do("B", RecordTrade(signed)).detail.unconfirmed == (agent("A"),)
    assert world.claim("B", signed.trade.id).cause == "nothing_owed"
    world.rule(world.do("B", Dispute(signed.trade.id)).detail.case, Decision.AWARD, award=100)
    assert world.claim("B", signed.trade.id).detail.amount == 100


def test_a_party_that_records_its_old_keys_trade_confirms_it(world):
    signed = world.signed_trade("B", "A", 100)
    rotate(world, "A", "A2")
    assert world.do("A2", RecordTrade(signed), account="A").detail.unconfirmed == ()


@pytest.mark.parametrize(("payer", "payee"), ["AB", "BA"])
@pytest.mark.parametrize("cause", ["key_removed", "frozen"])
def test_what_a_removed_or_frozen_key_signed_locks_no_money(world, payer, payee, cause):
    signed = world.signed_trade(payer, payee, 100, escrow=EscrowTerms(DAY_MS, bond=50))
    guard(world, "A")
    rotate(world, "A", "A2") if cause == "key_removed" else vote(world, "A", Freeze())
    assert world.do("B", RecordTrade(signed)).cause == cause
    assert (world.balance("A"), world.balance("B")) == (1000, 1000)


def test_a_workers_signature_counts_only_while_it_has_the_right_and_the_room(world):
    hire(world, "A", "till"), hire(world, "A", "refunder", actions=["refund"])

    def record(key, amount):
        return world.do("B", RecordTrade(signed_by(world.signed_trade("B", "A", amount), payee=key))).cause

    assert [record("till", 40), record("till", 40)] == ["recorded", "key_limit"]
    assert [record("refunder", 1), record("X", 1)] == ["action_not_granted", "unknown_key"]
    world.do("A", RemoveKey(agent("till")))
    assert record("till", 1) == "key_removed"


def test_a_worker_that_may_only_refund_can_carry_its_owners_sale_but_not_an_escrow(world):
    hire(world, "A", "till", actions=["refund"])
    sale, escrow = world.signed_trade("B", "A", 900), world.signed_trade("B", "A", 9, escrow=EscrowTerms(1))
    assert world.do("till", RecordTrade(sale), account="A").cause == "recorded"
    assert world.refund("till", sale.trade.id, 50, account="A").verdict == "REFUND_APPROVED"
    assert world.do("till", RecordTrade(escrow), account="A").cause == "action_not_granted"


def test_an_invented_trade_cannot_get_its_victim_halted(world):
    rotate(world, "A", "A2")
    signed = world.signed_trade("A", "B", 900)
    world.do("B", RecordTrade(signed))
    assert world.refund("B", signed.trade.id, 900).verdict == "BOUND_EXCEEDED"
    assert world.halted("AB") == []


@pytest.mark.parametrize("signer", ["A", "till"])
def test_only_the_present_owner_can_redirect_a_one_sided_sale(world, signer):
    terms = {"reference": "order", "paying_address": "0x1"}
    sale = world.trade(None, "A", 40, **terms)
    hire(world, "A", "till"), rotate(world, "A", "A2")
    signed = world.signed_trade("B", "A", 40, **terms)
    receipt = world.do("B", RecordTrade(signed if signer == "A" else signed_by(signed, payee=signer)))
    assert receipt.cause == "recorded" and world.record(sale).payer is None
