import pytest
from hypothesis import given
from hypothesis import strategies as st

from refundnet_protocol.durations import DAY_MS, HOUR_MS
from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.ledger import rights
from refundnet_protocol.ledger.accounts import owning, spending
from refundnet_protocol.ledger.accounts.owning import AddKey, RemoveKey
from refundnet_protocol.ledger.accounts.records import Limit, key_record
from refundnet_protocol.ledger.actions import ACTIONS
from refundnet_protocol.ledger.cases.actions import Settle, Vote
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.envelope import Keyed
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit, NameWinner, Vouch
from refundnet_protocol.ledger.membership.admission import Admit
from refundnet_protocol.ledger.money import Give, Issue
from refundnet_protocol.ledger.payments.attempts import OpenAttempt
from refundnet_protocol.ledger.payments.authority import Authorize, DeclarePurchase
from refundnet_protocol.ledger.payments.creditor import Acknowledge
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms
from refundnet_protocol.operation import decode_operation, read_operation
from tests.accounts.keys import guard, hire, rotate, signed_by
from tests.formats.values import values_of
from tests.ledger.world import World, agent, key_of, names


def funded(**options):
    return World(balances={"A": 1000, "B": 1000, "C": 1000}, **options)


def give(world, amount, worker="till", account="A", **envelope):
    return world.do(worker, Give("credit", agent("X"), amount), account=account, **envelope)


def test_a_worker_acts_for_its_account_and_the_receipt_names_both():
    world = funded()
    added, trade = hire(world, "A", "till"), world.trade("B", "A", 100)
    receipt = world.refund("till", trade, 30, account="A")
    assert receipt.verdict == "REFUND_APPROVED"
    assert (receipt.signer, receipt.signing_key) == (agent("A"), agent("till"))
    assert (receipt.granted_by, receipt.detail.sender) == (added.sequence, agent("A"))


def test_a_refusal_says_what_is_left_and_when_there_is_more_and_leaves_its_key_free():
    world = funded()
    hire(world, "A", "till")
    first = give(world, 10)
    world.wait("5h")
    second = give(world, 30)
    refusal = give(world, 25, key="k")
    assert (refusal.verdict, refusal.cause) == ("LIMIT_REACHED", "key_limit")
    assert (refusal.detail.left, refusal.detail.needed, refusal.detail.limit) == (10, 25, 50)
    assert (refusal.detail.more_at_ms, refusal.retry_at_ms) == (
        first.clock_ms + DAY_MS,
        second.clock_ms + DAY_MS,
    )
    world.wait(DAY_MS - 1)
    assert give(world, 25, key="k").detail.left == 20
    world.wait(1)
    assert give(world, 25, key="k").verdict == "GIVEN"
    never = give(world, 51)
    assert (never.cause, never.retry_at_ms) == ("above_key_limit", None)


def test_racing_operations_and_batches_share_one_limit():
    world = funded()
    hire(world, "A", "till")
    gift = Give("credit", agent("X"), 20)
    world.commit(*(world.sign("till", gift, gift, account="A") for _ in range(3)))
    assert world.balance("X") == 40


@given(st.lists(st.tuples(st.integers(0, 9 * HOUR_MS), st.integers(1, 30)), max_size=30))
def test_no_window_holds_more_than_the_limit_and_room_is_at_most_an_hour_late(steps):
    world, spent = funded(), []
    hire(world, "A", "till")
    for wait_ms, amount in steps:
        world.wait(wait_ms)
        receipt = give(world, amount)
        span_ms = DAY_MS if receipt.reason.accepted else DAY_MS + HOUR_MS
        total = amount + sum(each for at_ms, each in spent if at_ms + span_ms > receipt.clock_ms)
        assert (total <= 50) == receipt.reason.accepted
        spent += [(receipt.clock_ms, amount)] * receipt.reason.accepted


def escrow(world, mode=EscrowMode.SINGLE, payer="B", payee="A", **terms):
    return world.trade(payer, payee, 100, escrow=EscrowTerms(DAY_MS, mode, **terms))


def disputed(world, payer, payee):
    return world.do(payer, Dispute(world.trade(payer, payee, 100))).detail.case


def auction(world):
    trade = escrow(world, EscrowMode.AUCTION, payer=None)
    world.do("B", Deposit(trade, 100))
    return NameWinner(trade, agent("B"), 1)


def group(world):
    trade = escrow(world, EscrowMode.GROUP, payer="A", payee="B")
    world.do("C", Deposit(trade, 100))
    return Vouch(trade)


def attempt(world):
    payment = world.do("A", DeclarePurchase("order", "credit", 100, (agent("A"),))).subject
    return OpenAttempt(payment, 70, bytes(16))


def acknowledgement(world):
    trade = world.trade("A", "B", 100)
    world.refund("B", trade, 60)
    return Acknowledge(world.claim("A", trade).detail.payout)


def signing(world, payer, payee, **terms):
    side = "payee" if payee == "A" else "payer"
    return RecordTrade(signed_by(world.signed_trade(payer, payee, 100, **terms), **{side: "till"}))


COSTS = {
    "a refund": (lambda world: Refund(world.trade("B", "A", 100), 60), 60),
    "a held refund": (lambda world: Refund(world.trade("B", "A", 900), 600), 600),
    "a gift": (lambda world: Give("credit", agent("B"), 7), 7),
    "a deposit": (lambda world: Deposit(escrow(world, EscrowMode.GROUP, payee="C"), 30), 30),
    "a confirmation": (lambda world: Confirm(escrow(world, payer="A", payee="B")), 100),
    "vouching": (group, 100),
    "cancelling, with the slash": (
        lambda world: Cancel(escrow(world, bond=40, slash_on_cancel_ppm=500_000)),
        120,
    ),
    "the last refund of an escrow": (
        lambda w: Refund(escrow(w, bond=40, slash_on_cancel_ppm=500_000), 100),
        120,
    ),
    "naming a winner cheaply": (auction, 99),
    "offering to pay": (lambda world: Settle(disputed(world, "B", "A"), 30), 30),
    "offering to take less": (lambda world: Settle(disputed(world, "A", "B"), 30), 70),
    "an attempt": (attempt, 70),
    "acknowledging": (acknowledgement, 60),
    "signing as payee": (lambda world: signing(world, "B", "A"), 100),
    "signing a swap": (lambda world: signing(world, "A", "B", kind="swap"), 100),
    "a bond": (lambda world: signing(world, "B", "A", escrow=EscrowTerms(DAY_MS, bond=5)), 105),
    "paying into escrow": (lambda world: signing(world, "A", "B", escrow=EscrowTerms(DAY_MS)), 100),
}


@pytest.mark.parametrize("name", COSTS)
def test_what_gives_value_away_counts_in_full(name):
    world, (prepare, cost) = funded(bound=500), COSTS[name]
    action = prepare(world)
    hire(world, "A", "till", None)
    assert world.do("till", action, account="A").cause == "asset_not_granted"
    hire(world, "A", "till", cost - 1)
    assert world.do("till", action, account="A").detail.needed == cost
    hire(world, "A", "till", cost + 3)
    receipt = world.do("till", action, account="A")
    assert receipt.reason.accepted or receipt.verdict == "HELD_FOR_ARBITRATION"
    record = key_record(world.state, agent("A"), agent("till"))
    assert spending.room(world.state, agent("A"), agent("till"), record, "credit").left == 3


def test_an_issuers_and_an_arbiters_workers_are_limited_too():
    world = funded()
    hire(world, "issuer", "mint")
    issues = [world.do("mint", Issue("credit", agent("X"), 30), account="issuer").verdict for _ in range(2)]
    assert issues == ["ISSUED", "LIMIT_REACHED"]
    case = world.case(disputed(world, "B", "A"))
    arbiter = names(case.panel)[0]
    hire(world, arbiter, "clerk", 100)
    bound = Vote(case.id, 1, Ruling(Decision.RELEASE, bound=5))
    assert world.do("clerk", bound, account=arbiter).cause == "owner_only"
    assert world.do("clerk", Vote(case.id, 1, Ruling(Decision.REJECT)), account=arbiter).reason.accepted
    assert give(world, 1, "clerk", arbiter).detail.left == 0


def test_a_refusal_by_a_rule_and_a_retry_cost_nothing():
    world = funded()
    hire(world, "A", "till"), hire(world, "A", "other")
    trade = world.trade("B", "A", 30)
    assert world.refund("till", trade, 40, account="A").verdict == "AMOUNT_EXCEEDED"
    first = world.refund("till", trade, 30, account="A", key="k")
    for name in ("till", "other", "A"):
        assert world.refund(name, trade, 30, account="A", key="k") == first
    assert give(world, 20).reason.accepted and give(world, 50, "other").reason.accepted


def test_a_key_without_the_right_uses_up_no_idempotency_key():
    world = funded()
    (
        hire(world, "A", "removed"),
        hire(world, "A", "brief", valid_for="1h"),
        hire(world, "A", "narrow", actions=["claim"]),
    )
    world.do("A", RemoveKey(agent("removed")))
    world.wait("1h")
    causes = [give(world, 1, name, key="k").cause for name in ("removed", "brief", "narrow", "B")]
    assert causes == ["key_removed", "key_expired", "action_not_granted", "unknown_key"]
    assert give(world, 1, "A", key="k").verdict == "GIVEN"


OWNERS = [kind for kind in ACTIONS if kind.name not in rights.worker_actions()]


@given(st.one_of(values_of(kind.action) for kind in OWNERS))
def test_an_owners_action_stays_closed_to_a_worker_that_was_given_its_name(action):
    world = funded()
    hire(world, "A", "till", actions=[kind.name for kind in OWNERS])
    (receipt,) = world.ledger.dry_run(agent("A"), [Keyed("k", action)], agent("till"))
    assert receipt.cause in ("owner_only", "not_a_recovery_key")


def test_keys_bounds_and_spenders_are_the_owners():
    closed = {
        "add_key",
        "remove_key",
        "rotate_key",
        "set_recovery",
        "authorize",
        "set_bound",
        "admit",
        "join",
    }
    assert closed | {"set_payout_address", "vote_for_change"} <= {kind.name for kind in OWNERS}


def test_an_action_that_declares_nothing_is_closed(monkeypatch):
    world = funded()
    hire(world, "A", "till")
    monkeypatch.delitem(rights.RIGHTS, "give")
    assert (give(world, 1).cause, give(world, 1, "A").cause) == ("owner_only", "given")


def test_a_worker_never_says_where_money_is_paid_or_who_may_spend_it():
    world = funded()
    hire(world, "A", "till", 1000)
    plain = DeclarePurchase("order", "credit", 10, (agent("A"),))
    refused = [
        plain._replace(pay_to="0x1"),
        plain._replace(spenders=(agent("till"),)),
        plain._replace(sources=(agent("till"),)),
        Authorize(bytes(32), (agent("till"),)),
        signing(world, "A", "B", paying_address="0x1"),
    ]
    assert {world.do("till", action, account="A").cause for action in refused} == {"owner_only"}
    assert world.do("till", plain, account="A").reason.accepted


def test_adding_a_worker_again_does_not_refill_it():
    world = funded()
    hire(world, "A", "till"), give(world, 50)
    world.do("A", RemoveKey(agent("till")))
    hire(world, "A", "till", 60)
    assert give(world, 11).detail.left == 10


def test_a_keys_own_account_is_untouched_by_another_that_adds_it():
    world = funded()
    hire(world, "A", "B", 1)
    world.do("A", RemoveKey(agent("B")))
    guard(world, "C", ["B"], 1)
    receipt = world.do("B", Give("credit", agent("X"), 900))
    assert (receipt.verdict, receipt.signing_key, world.balance("A")) == ("GIVEN", None, 1000)


def test_a_workers_signature_for_its_account_is_not_its_own_consent():
    world = funded()
    signed = signed_by(world.signed_trade("B", "A", 10), payee="B")
    with pytest.raises(Malformed, match="not signed by its payer"):
        world.sign("A", RecordTrade(signed._replace(payer_signature=signed.payee_signature)))


def test_bad_grants_are_refused(monkeypatch):
    world = funded()
    assert hire(world, "A", "A").cause == "key_in_use"
    assert hire(world, "A", "till", "0.5").cause == "bad_limit"
    assert (
        world.do("A", AddKey(agent("till"), ("give",), (Limit("gold", "1"),), 1)).verdict == "UNKNOWN_ASSET"
    )
    assert world.do("A", RemoveKey(agent("A"))).cause == "not_a_worker"
    with pytest.raises(Malformed, match="not an amount"):
        hire(world, "A", "till", "-1")
    monkeypatch.setattr(owning, "MAX_WORKERS", 2)
    assert [hire(world, "A", name).cause for name in "pqrq"] == [
        "key_added",
        "key_added",
        "workers",
        "key_added",
    ]


def test_workers_and_rotated_keys_need_no_admission_of_their_own():
    subgraphs = {"club": {"sponsor": key_of("S").id, "bounds": {"credit": "100"}}}
    world = World(admission="sponsored", named_subgraphs=subgraphs)
    rotate(world, "S", "S2")
    for name in "AB":
        assert world.do("S2", Admit(agent(name)), account="S").verdict == "ADMITTED"
    trade = world.trade("B", "A", 10)
    rotate(world, "A", "A2"), hire(world, "A", "till", by="A2")
    assert world.refund("till", trade, 10, account="A").verdict == "REFUND_APPROVED"


def test_no_key_can_use_up_the_share_of_one_that_could_remove_it():
    world = funded()
    for name in ("w1", "w2", "gone"):
        hire(world, "A", name)
    world.do("A", RemoveKey(agent("gone")))
    guard(world, "A"), rotate(world, "A", "A2")

    def share(name):
        return world.ledger.share_of(world.sign(name, RemoveKey(agent("X")), account="A"))

    assert share("w1") == share("w2")
    assert len({share(name) for name in ("A", "A2", "w1", "gone", "g1", "g2")}) == 6


def test_version_1_has_no_other_keys_until_the_switch():
    world = funded(protocol_version=1)
    trade, operation = (
        world.trade("B", "A", 10),
        world.sign("till", Give("credit", agent("X"), 1), account="A"),
    )
    with pytest.raises(Malformed, match="needs protocol version 2"):
        read_operation(operation.raw, world.genesis.network, world.state.rules)
    world.upgrade()
    hire(world, "A", "till")
    assert world.refund("till", trade, 10, account="A").verdict == "REFUND_APPROVED"


@pytest.mark.parametrize("key", [agent("A"), None, b"short", 7])
def test_an_operation_spells_its_key_one_way(key):
    world = funded()
    fields = unpack(world.sign("A", RemoveKey(agent("X"))).raw[:-64])
    with pytest.raises(Malformed, match="signing key"):
        decode_operation(pack((*fields, key)) + bytes(64), world.genesis.network)
