"""Gates 1 to 6, and what a refund's receipt holds."""

from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.ledger.outcomes import REASONS
from tests.ledger.world import World, agent


def verdict(receipt):
    return receipt.verdict, receipt.retryable


def test_the_first_gate_that_fails_is_the_verdict():
    world = World(bound=100)
    spent, fresh = world.trade("B", "A", 10), world.trade("B", "A", 10)
    world.refund("A", spent, 10)
    back = world.trade("A", "B", 500)
    case = world.edge("A", "C", 200).detail.case
    assert verdict(world.refund("C", bytes(32), 500)) == ("UNKNOWN_TRANSACTION", True)
    assert verdict(world.refund("C", spent, 500)) == ("NOT_A_PARTY", False)
    assert verdict(world.refund("A", spent, 500)) == ("DUPLICATE_REFUND", False)
    assert verdict(world.refund("B", fresh, 500)) == ("WRONG_DIRECTION", False)
    assert verdict(world.refund("A", fresh, 500)) == ("AMOUNT_EXCEEDED", False)
    assert verdict(world.refund("B", back, 500)) == ("SUBGRAPH_HALTED", True)
    world.rule(case, "reject")
    assert verdict(world.refund("B", back, 500)) == ("CYCLE_DETECTED", True)


def test_a_partial_refund_uses_the_one_refund_that_a_trade_allows():
    world = World()
    trade = world.trade("B", "A", 100)
    first, second = world.refund("A", trade, 1), world.refund("A", trade, 1)
    assert (second.verdict, second.detail.caused_by) == ("DUPLICATE_REFUND", (first.sequence,))


def test_two_equal_refunds_with_different_keys_a_second_apart_are_both_approved():
    world = World()
    trade = world.trade("B", "A", 50, max_refunds=5)
    first = world.refund("A", trade, 10)
    world.wait("1s")
    second = world.refund("A", trade, 10)
    assert (first.verdict, second.verdict, second.detail.remaining) == (*["REFUND_APPROVED"] * 2, 30)


def test_refunds_never_add_up_to_more_than_the_trade():
    world = World()
    trade = world.trade("B", "A", MAX_UNITS, max_refunds=5)
    verdicts = [world.refund("A", trade, amount).verdict for amount in (MAX_UNITS - 40, 41, 40, 1)]
    assert verdicts == ["REFUND_APPROVED", "AMOUNT_EXCEEDED", "REFUND_APPROVED", "AMOUNT_EXCEEDED"]


def test_a_swap_refunds_either_way_but_only_one_way():
    world = World(cycle_window="0")
    for sender, receiver in ("AB", "BA"):
        trade = world.trade("B", "A", 10, kind="swap", max_refunds=3)
        assert world.refund(sender, trade, 1).verdict == "REFUND_APPROVED"
        back = world.refund(receiver, trade, 1)
        assert (back.verdict, back.cause, back.detail.flagged) == (
            "DUPLICATE_REFUND",
            "causal_inversion",
            True,
        )


def test_an_inversion_that_its_signer_could_not_have_known_is_not_flagged():
    world = World()
    trade = world.trade("B", "A", 10, kind="swap")
    seen = world.ledger.height
    world.refund("A", trade, 1)
    back = world.refund("B", trade, 1, seen=seen)
    assert (back.cause, back.detail.flagged) == ("causal_inversion", False)


def test_a_refusal_that_a_hold_caused_is_retryable():
    world = World(bound=50)
    once, often = world.trade("B", "A", 100), world.trade("D", "C", 100, max_refunds=2)
    cases = [world.refund(name, trade, 60).detail.case for name, trade in (("A", once), ("C", often))]
    assert verdict(world.refund("A", once, 10, key="a")) == ("DUPLICATE_REFUND", True)
    assert verdict(world.refund("C", often, 50, key="c")) == ("AMOUNT_EXCEEDED", True)
    assert verdict(world.refund("C", often, 101)) == ("AMOUNT_EXCEEDED", False)
    for case in cases:
        world.rule(case, "reject")
    assert world.refund("A", once, 10, key="a").verdict == "REFUND_APPROVED"
    assert world.refund("C", often, 50, key="c").verdict == "REFUND_APPROVED"


def test_a_receipt_holds_the_trade_the_epoch_and_the_bound_used():
    world = World(bound=100)
    world.edge("A", "B", 40)
    trade = world.trade("C", "B", 50)
    world.wait("25s")
    receipt = world.refund("B", trade, 30, epoch=1)
    detail = receipt.detail
    assert (detail.original_transaction_id, detail.sender, detail.receiver) == (trade, agent("B"), agent("C"))
    assert (detail.network_liquidity_bound, detail.bound_used, detail.remaining) == (100, 70, 20)
    assert (receipt.epoch, receipt.signed_epoch, receipt.vector) == (2, 1, (receipt.height,))


def test_the_dependency_hash_follows_the_edges_that_reached_the_sender_and_no_others():
    def last_hash(*edges):
        world = World()
        trade = world.trade("D", "C", 5, reference="r")
        for sender, receiver, amount in edges:
            world.refund(sender, world.trade(receiver, sender, 9, reference="r"), amount)
        return world.refund("C", trade, 5).detail.refund_dependency_graph_hash

    assert last_hash(("A", "B", 1), ("B", "C", 1)) != last_hash(("A", "B", 2), ("B", "C", 1))
    assert last_hash(("B", "C", 1), ("A", "B", 1)) == last_hash(("B", "C", 1), ("X", "Y", 2))


def test_every_directive_is_one_sentence():
    for reason in REASONS.values():
        assert reason.directive.endswith(".") and ". " not in reason.directive, reason.cause
