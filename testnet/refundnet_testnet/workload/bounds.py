"""Stories of loops within an allowance, of own bounds, and of halts and sponsors tried as weapons."""

from random import Random

from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss, Join, Leave
from refundnet_protocol.ledger.membership.grants import AskForBound, DeclineBound, SetBound
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import AgentBounds, NamedBound, Policy
from refundnet_testnet.workload.cases import hearing
from refundnet_testnet.workload.membership import SPONSORS
from refundnet_testnet.workload.refunds import edge
from refundnet_testnet.workload.stage import ARBITERS, ASSET, GUILD, USUAL_BOUND, Stage, Stories, Story

_PENNY = USUAL_BOUND // 100


def adjust_policy(random: Random, policy: Policy) -> Policy:
    allowance = random.choice((0, 3 * _PENNY, 3 * _PENNY, 10 * _PENNY))
    own = AgentBounds(GUILD[0].public, (NamedBound(ASSET, random.choice((10, 300)) * _PENNY),))
    return policy._replace(
        assets=tuple(
            each._replace(loop_allowance=allowance) if each.name == ASSET else each for each in policy.assets
        ),
        agent_bounds=random.choice(((), (own,))),
    )


def laps(stage: Stage) -> Story:
    """A ring that keeps turning, after a lap of dust. What is refused is sent again."""
    ring = stage.newcomers(stage.random.randint(2, 3))
    hops = list(zip(ring, [*ring[1:], ring[0]], strict=True))
    for amount in (1, *(stage.random.choice((2, 3, 8)) * _PENNY for _ in range(3))):
        outcomes = yield from stage.send(*(edge(stage, *hop, amount) for hop in hops))
        for (sender, _), receipts in zip(hops, outcomes, strict=True):
            if receipts and receipts[-1].verdict is Verdict.CYCLE_DETECTED:
                again = Refund(receipts[-1].detail.original_transaction_id, amount)
                yield from stage.send(stage.sign(sender, again, again))
                return


def way_up(stage: Stage) -> Story:
    """A shop outgrows its bound, asks for more, and later changes its sponsor."""
    if not stage.rules.warns_of_bounds:
        return
    draw = stage.random
    first, second = draw.sample(list(SPONSORS.values()), 2)
    shop, buyer = stage.newcomers(2)
    yield from stage.do(first, Admit(shop.public, ASSET, 5 * _PENNY))
    if not (trade := (yield from stage.record(buyer, shop, 40 * _PENNY, max_refunds=4))):
        return
    refund = Refund(trade, 6 * _PENNY, hold=False)
    refused = yield from stage.do(shop, refund)
    wanted = (refused and refused.detail.own_bound_needed) or USUAL_BOUND
    yield from stage.do(shop, AskForBound(ASSET, wanted))
    grants = (SetBound(shop.public, ASSET, wanted), SetBound(shop.public, ASSET, USUAL_BOUND))
    answer = draw.choice((*grants, grants[0], DeclineBound(shop.public, ASSET)))
    yield from stage.send(stage.sign(first, answer), stage.sign(second, grants[0]))
    yield from stage.do(shop, refund._replace(hold=draw.random() < 0.3))
    yield from stage.do(*draw.choice(((shop, Leave()), (first, Dismiss(shop.public)))))
    yield from stage.send(stage.sign(second, Admit(shop.public), Admit(draw.choice(ARBITERS).public)))
    yield from stage.send(
        stage.sign(first, DeclineBound(shop.public, ASSET)), stage.sign(buyer, AskForBound(ASSET, _PENNY))
    )
    yield from stage.do(shop, Join(second.public))
    yield from stage.send(stage.sign(second, Admit(shop.public)), stage.sign(shop, refund))


def ruled_bound(stage: Stage) -> Story:
    """A panel releases a shop's refund and gives it a bound, which the shop then fills."""
    if not stage.rules.warns_of_bounds:
        return
    shop, *buyers = stage.newcomers(4)
    yield from stage.send(edge(stage, shop, buyers[0], 40 * _PENNY))
    (receipts,) = yield from stage.send(edge(stage, shop, buyers[1], 90 * _PENNY))
    if receipts and receipts[-1].verdict is Verdict.HELD_FOR_ARBITRATION:
        ruling = Ruling(Decision.RELEASE, bound=2 * USUAL_BOUND)
        yield from hearing(stage, receipts[-1].detail.case, (ruling,))
        for buyer in buyers:
            yield from stage.send(edge(stage, shop, buyer, 85 * _PENNY))


def freezing(stage: Stage) -> Story:
    """An agent links itself to a victim, and passes the bound again each time that its case has ended."""
    victim, attacker, accomplice = stage.newcomers(3)
    yield from stage.send(edge(stage, attacker, victim, 35 * _PENNY))
    for payer in (accomplice, stage.random.choice((None, accomplice))):
        signed = stage.trade(payer, attacker, 2 * USUAL_BOUND, paying_address="0x1")
        yield from stage.send(stage.sign(attacker, RecordTrade(signed), Refund(signed.trade.id, USUAL_BOUND)))
        yield from stage.pause(2 * stage.policy.panel_timeout_ms + 500)


def recorded_twice(stage: Stage) -> Story:
    """One payment is recorded one-sided, and then by buyers who have keys. All are refunded at once."""
    shop, *buyers = stage.newcomers(3)
    amount, reference = 4 * _PENNY, stage.unique("payment")
    first = yield from stage.record(None, shop, amount, reference=reference, paying_address="0xAB")
    trades = [first]
    for buyer in buyers:
        address = stage.random.choice(("", "", "0xab", "0xcd"))
        trades.append(
            (yield from stage.record(buyer, shop, amount, reference=reference, paying_address=address))
        )
    refunds = [Refund(trade, stage.random.choice((_PENNY, amount))) for trade in trades if trade]
    yield from stage.send(*(stage.sign(shop, refund) for refund in refunds))


STORIES: Stories = {laps: 2, way_up: 1, ruled_bound: 1, freezing: 1, recorded_twice: 1}
