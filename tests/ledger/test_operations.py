"""Once, definite and causal."""

import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import recent
from refundnet_protocol.ledger.envelope import Carrier, Keyed
from refundnet_protocol.ledger.machine import Standing
from refundnet_protocol.ledger.payments.attempts import RecordDecision
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.limits import MAX_SEEN_AHEAD
from tests.ledger.world import World, agent


@pytest.fixture
def world():
    return World(bound=1000)


@pytest.fixture
def trade(world):
    return world.trade("B", "A", 100, max_refunds=10)


def test_an_operation_carried_twice_is_judged_once(world, trade):
    operation = world.sign("A", Refund(trade, 10))
    assert world.commit(operation, operation).judged == (operation.id,)
    assert world.commit(operation).entries == ()
    assert world.record(trade).remaining == 90


@pytest.mark.parametrize("remembered", [1, 2, 3])
def test_an_operation_is_judged_once_whatever_the_ledger_has_forgotten(world, monkeypatch, remembered):
    monkeypatch.setattr(recent, "GENERATION", remembered)
    old = []
    for number in range(20):
        if number == 10:
            world.restart()
        new = world.sign("A", Refund(bytes(32), 1))
        assert world.commit(*old, new, new).judged == (new.id,)
        old.append(new)


def test_a_refund_sent_again_after_a_restart_gets_its_first_receipt_and_another_amount_conflicts(
    world, trade
):
    first = world.refund("A", trade, 40, key="k")
    world.wait("400d")
    world.restart()
    assert world.refund("A", trade, 40, key="k") == first
    assert world.refund("A", trade, 50, key="k").verdict == "IDEMPOTENCY_CONFLICT"
    assert world.refund("A", trade, 40, key="k") == first
    assert world.record(trade).remaining == 60


def test_fifty_replays_use_none_of_the_bound(world, trade):
    assert len({world.refund("A", trade, 40, key="k") for _ in range(50)}) == 1
    assert world.state.graph.volumes["credit"].subgraph(agent("A")).volume == 40


def test_a_key_belongs_to_its_signer(world, trade):
    world.refund("A", trade, 1, key="k")
    assert world.do("C", Refund(world.trade("D", "C", 5), 5), key="k").verdict == "REFUND_APPROVED"


def test_only_a_retryable_refusal_leaves_its_key_free(world, trade):
    assert world.refund("A", bytes(32), 1, key="free").retryable
    assert world.refund("A", trade, 1, key="free").verdict == "REFUND_APPROVED"
    assert not world.refund("A", trade, 500, key="used").retryable
    assert world.refund("A", trade, 1, key="used").verdict == "IDEMPOTENCY_CONFLICT"


def test_each_action_of_a_batch_has_its_own_receipt(world, trade):
    operation = world.sign("A", Refund(trade, 60), Refund(trade, 60), Refund(trade, 40))
    world.commit(operation)
    receipts = world.ledger.receipts(operation.id)
    assert [each.verdict for each in receipts] == ["REFUND_APPROVED", "AMOUNT_EXCEEDED", "REFUND_APPROVED"]
    assert [each.id for each in receipts] == [f"{operation.id.hex()}-{at}" for at in range(3)]


def test_one_key_twice_in_a_batch_refunds_once(world, trade):
    world.commit(world.sign("A", Refund(trade, 10), Refund(trade, 10), key="k"))
    assert world.record(trade).remaining == 90


def test_an_operation_is_valid_for_thirty_epochs_and_then_never(world, trade):
    in_time, late = world.sign("A", Refund(trade, 1)), world.sign("A", Refund(trade, 2))
    world.wait(299_999)
    assert world.commit(in_time).judged == (in_time.id,)
    assert (world.receipt(in_time).epoch, world.receipt(in_time).signed_epoch) == (29, 0)
    world.wait(1)
    assert world.ledger.standing(late) is Standing.EXPIRED
    assert world.ledger.standing(in_time) is Standing.JUDGED
    execution = world.commit(late)
    assert execution.judged == execution.passed_over == execution.entries == ()


def test_an_operation_ordered_before_the_height_it_saw_is_passed_over_and_not_used_up(world, trade):
    operation = world.sign("A", Refund(trade, 1), seen=world.ledger.height + 1)
    assert world.commit(operation).passed_over == (operation.id,)
    assert world.commit(operation).judged == (operation.id,)


def test_an_operation_waits_for_its_epoch(world, trade):
    operation = world.sign("A", Refund(trade, 1), epoch=1)
    assert world.commit(operation).passed_over == (operation.id,)
    world.wait("10s")
    assert world.commit(operation).judged == (operation.id,)


def test_an_operation_from_far_in_the_future_is_told_from_an_early_one(world, trade):
    def standing(**envelope):
        return world.ledger.standing(world.sign("A", Refund(trade, 1), **envelope))

    furthest = world.ledger.height + MAX_SEEN_AHEAD
    assert standing(epoch=30) is standing(seen=furthest) is Standing.EARLY
    assert standing(epoch=31) is standing(seen=furthest + 1) is Standing.TOO_FAR_AHEAD


def test_an_outage_moves_the_clock_a_minute_and_the_clock_never_goes_back():
    world = World(max_clock_gap="60s")
    world.wait("30d")
    assert world.ledger.clock_ms == 60_000
    world.wait(-5000)
    world.wait(5001)
    assert world.ledger.clock_ms == 60_001


def test_before_is_the_same_block_or_the_causal_past_and_all_else_is_concurrent(world, trade):
    operations = [world.sign("A", Refund(trade, 1)) for _ in range(4)]
    blocks = [
        Carrier(0, 5, (5, 4), operations[:2]),
        Carrier(1, 5, (4, 5), operations[2:3]),
        Carrier(1, 6, (5, 6), operations[3:]),
    ]
    world.commit(blocks=blocks)
    receipts = [world.receipt(operation) for operation in operations]
    before = {(a, b) for a in range(4) for b in range(4) if receipts[a].is_before(receipts[b])}
    assert before == {(0, 1), (0, 3), (1, 3), (2, 3)}


@pytest.mark.parametrize("amount", [50, 5000])
def test_a_dry_run_gives_the_verdict_and_leaves_no_trace(amount):
    asked, quiet = World(bound=1000), World(bound=1000)
    for world in (asked, quiet):
        trade = world.trade("B", "A", 5000)
    [preview] = asked.ledger.dry_run(agent("A"), [Keyed("k", Refund(trade, amount))])
    receipts = [world.refund("A", trade, amount, key="k") for world in (asked, quiet)]
    assert (preview.verdict, preview.detail) == (receipts[0].verdict, receipts[0].detail)
    assert receipts[0] == receipts[1]
    assert asked.commit() == quiet.commit()


def test_actions_on_payments_are_weighed_since_each_receipt_holds_all_the_facts(world):
    decision, refund = RecordDecision(bytes(32)), Refund(bytes(32), 1)
    assert len(world.sign("A", *[decision] * 16).actions) == 16
    assert len(world.sign("A", decision, *[refund] * 240).actions) == 241
    for actions in [decision] * 17, [decision, *[refund] * 241]:
        with pytest.raises(Malformed, match="the limit is 256; one on a payment weighs 16"):
            world.sign("A", *actions)
