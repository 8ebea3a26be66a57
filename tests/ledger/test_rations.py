"""Steps that visit a whole group, and that anyone in it can repeat for free, are rationed."""

from refundnet_protocol.ledger import rations
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.membership.admission import Admit
from refundnet_protocol.ledger.membership.grants import SetBound
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.ledger.markets import admit, sponsors
from tests.ledger.world import World, agent, key_of

CROWD = [f"agent {number}" for number in range(300)]
# The step that overdraws the ration still runs.
TURNS = rations.BURST_MS // (len(CROWD) // rations.VISITS_PER_MS) + 1


def refund_each(world, pairs):
    trades = [(sender, world.signed_trade(receiver, sender, 2)) for sender, receiver in pairs]
    world.commit(*(world.sign(name, RecordTrade(each), Refund(each.trade.id, 2)) for name, each in trades))


def test_refunds_that_find_nobody_to_halt_cannot_rank_a_subgraph_again_and_again():
    members = [key_of(name).id for name in (*CROWD, "m")]
    world = World(named_subgraphs={"club": {"members": members, "bounds": {"credit": "600"}}})
    refund_each(world, [(name, "ann") for name in CROWD])
    world.rule(world.edge("m", "ann", 1).detail.case, Decision.REJECT)
    world.wait("10s")
    trade = world.trade("ann", "m", 1)
    receipts = [world.refund("m", trade, 1) for _ in range(TURNS + 2)]
    assert [each.cause for each in receipts] == ["nobody_to_halt"] * TURNS + ["work_rationed"] * 2
    world.restart()
    world.wait(receipts[-1].retry_at_ms - world.state.clock_ms - 1)
    assert world.refund("m", trade, 1).cause == "work_rationed"
    world.wait(1)
    assert world.refund("m", trade, 1).cause == "nobody_to_halt"


def test_sponsor_that_toggles_a_hubs_bound_uses_up_only_its_own_ration():
    world = World(bound=10_000, named_subgraphs=sponsors(acme=10_000, other=10_000))
    admit(world, "acme", "hub", "small")
    admit(world, "other", "shop")
    refund_each(world, [(hub, name) for hub in ("hub", "shop") for name in CROWD])
    world.restart()
    for _ in range(TURNS):
        for amount in (5000, 6000, 0):
            assert world.do("acme", SetBound(agent("hub"), "credit", amount)).verdict == "BOUND_SET"
    for action in (SetBound(agent("hub"), "credit", 5000), Admit(agent("hub"), "credit", 5000)):
        refused = world.do("acme", action)
        assert (refused.cause, refused.retryable) == ("work_rationed", True)
    assert world.do("acme", SetBound(agent("small"), "credit", 5000)).verdict == "BOUND_SET"
    assert world.do("other", SetBound(agent("shop"), "credit", 5000)).verdict == "BOUND_SET"
    world.wait(refused.retry_at_ms - world.state.clock_ms)
    assert world.do("acme", SetBound(agent("hub"), "credit", 5000)).verdict == "BOUND_SET"
