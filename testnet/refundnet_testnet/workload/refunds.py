"""Stories of trades and refunds: honest ones, races, retries, loops and breaches."""

from collections.abc import Sequence
from random import Random
from typing import Any

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.refunds.metadata import Tag
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.operation import Keyed, Operation
from refundnet_protocol.policy import Asset, NamedBound, NamedSubgraph, Policy
from refundnet_protocol.versions import OLDEST_VERSION
from refundnet_testnet.workload.stage import (
    ARBITERS,
    ASSET,
    GUILD,
    ISSUER,
    USUAL_BOUND,
    Stage,
    Stories,
    Story,
)

# Its amounts pass 64 bits.
_TOKEN = "token"
_TOKEN_UNIT = 10**18


def adjust_policy(random: Random, policy: Policy) -> Policy:
    """Windows and time-outs short enough to run out within a minute."""
    guild = NamedSubgraph(
        "guild", tuple(sorted(key.public for key in GUILD)), (NamedBound(ASSET, USUAL_BOUND // 5),)
    )
    return policy._replace(
        assets=(
            Asset(ASSET, 2, USUAL_BOUND, ISSUER.public),
            Asset(_TOKEN, 18, random.choice((None, 100 * _TOKEN_UNIT)), ISSUER.public),
        ),
        epoch_length_ms=random.choice((500, 1000, 2000)),
        operation_epochs=random.choice((12, 20, 30)),
        max_clock_gap_ms=random.choice((2000, 5000, 60_000)),
        cycle_window_ms=random.choice((0, 4000, 15_000, 15_000, 40_000, FOREVER_MS)),
        bound_window_ms=random.choice((5000, 15_000, 40_000, FOREVER_MS)),
        link_share_ppm=random.choice((0, 100_000, 100_000, 300_000)),
        named_subgraphs=random.choice(((), (guild,), (guild,))),
        arbiters=tuple(sorted(key.public for key in ARBITERS)),
        panel_timeout_ms=random.choice((1500, 3000, 6000)),
    )


def edge(stage: Stage, sender: SigningKey, receiver: SigningKey, amount: int, **envelope: Any) -> Operation:
    """One operation that records a trade and refunds all of it."""
    signed = stage.trade(receiver, sender, amount)
    return stage.sign(sender, RecordTrade(signed), Refund(signed.trade.id, amount), **envelope)


def _small(stage: Stage) -> int:
    return stage.random.randint(2, USUAL_BOUND // 12)


def partial_refunds(stage: Stage) -> Story:
    payer, payee = stage.agents(2)
    asset, amount = stage.random.choice(((ASSET, _small(stage)), (_TOKEN, 60 * _TOKEN_UNIT)))
    if trade := (yield from stage.record(payer, payee, amount, asset=asset, max_refunds=2)):
        for part in range(3):
            refund = Refund(trade, stage.random.randint(1, amount * 2 // 3))
            if part == 1 and stage.rules.version > OLDEST_VERSION:
                refund = refund._replace(reason="damaged", metadata=(Tag("item", "2"), Tag("ticket", "7")))
            yield from stage.do(payee, refund)


def race(stage: Stage) -> Story:
    """Rival refunds of one trade, through different nodes. A swap's run both ways."""
    payer, payee = stage.agents(2)
    amount, kind = _small(stage), stage.random.choice((TradeKind.EXTERNAL, TradeKind.SWAP))
    places = stage.random.choice((1, 3))
    if trade := (yield from stage.record(payer, payee, amount, kind=kind, max_refunds=places)):
        signers = (payee, payee, payer if kind is TradeKind.SWAP else payee)
        part = max(1, amount * stage.random.choice((1, 3)) // 5)
        yield from stage.send(*(stage.sign(each, Refund(trade, part)) for each in signers))
        # Sent back, perhaps once the edge has aged out.
        yield from stage.pause(stage.random.choice((0, 5000)))
        yield from stage.do(payer, Refund(trade, 1))


def retries(stage: Stage) -> Story:
    """One key: in rival operations, in the same operation again, and for another amount."""
    payer, payee = stage.agents(2)
    amount = _small(stage)
    signed = stage.trade(payer, payee, 3 * amount, max_refunds=3)
    refund = Keyed(stage.unique(), Refund(signed.trade.id, amount))
    first = stage.sign(payee, refund)
    # A refund that overtakes its trade is refused, and leaves the key free.
    yield from stage.send(stage.sign(payer, RecordTrade(signed)), first, stage.sign(payee, refund))
    other = refund._replace(action=Refund(signed.trade.id, amount + 1))
    yield from stage.send(first, stage.sign(payee, refund, refund), stage.sign(payee, other))


def loop(stage: Stage) -> Story:
    """Refunds round a ring: all at once, or the last when its signer knows of the others."""
    ring = stage.random.choice((stage.agents, stage.newcomers))(stage.random.randint(2, 4))
    *path, last = zip(ring, [*ring[1:], ring[0]], strict=True)
    operations = [edge(stage, *pair, _small(stage)) for pair in path]
    if stage.random.random() < 0.5:
        yield from stage.send(*operations, edge(stage, *last, _small(stage)))
        return
    yield from stage.send(*operations)
    yield from stage.pause(stage.random.choice((0, 0, 5000)))
    yield from stage.send(edge(stage, *last, _small(stage)))


def breach(stage: Stage) -> Story:
    """A chain that passes the bound, and the same trade again during the halt and after it."""
    chain = [*stage.newcomers(3), *stage.random.choice((stage.agents, stage.newcomers))(1)]
    stage.random.shuffle(chain)
    amount = USUAL_BOUND * 2 // 5
    yield from stage.send(edge(stage, chain[0], chain[1], amount), edge(stage, chain[1], chain[2], amount))
    sender, receiver = stage.random.sample(chain[2:], 2)
    if trade := (
        yield from stage.record(receiver, sender, 2 * amount, max_refunds=stage.random.randint(1, 2))
    ):
        for pause_ms in (0, 2 * stage.policy.panel_timeout_ms + 1500, 0):
            yield from stage.do(sender, Refund(trade, stage.random.choice((amount, amount + 1))))
            yield from stage.pause(pause_ms)


def dust(stage: Stage) -> Story:
    """Refunds too small for a link, from the members of the named subgraph."""
    senders = stage.random.sample(GUILD, 4)
    pairs = zip(senders, stage.newcomers(len(senders)), strict=True)
    yield from stage.send(*(edge(stage, *pair, _small(stage)) for pair in pairs))


def ill_timed(stage: Stage) -> Story:
    """Operations on their last epoch or past it, and some that claim to come from the future."""
    oldest = stage.epoch - stage.policy.operation_epochs
    envelopes: Sequence[dict[str, int]] = (
        {"epoch": max(0, oldest + stage.random.randint(-1, 2))},
        {"epoch": stage.epoch + stage.random.randint(1, 2)},
        {"seen": stage.height + stage.random.randint(1, 12)},
    )
    operations = []
    for envelope in envelopes:
        sender, receiver = stage.agents(2)
        operations.append(edge(stage, sender, receiver, _small(stage), **envelope))
    yield from stage.send(*operations)


def batch(stage: Stage) -> Story:
    """A shop refunds many buyers under one signature."""
    shop, *buyers = stage.agents(stage.random.randint(4, 7))
    trades = [stage.trade(buyer, shop, _small(stage)) for buyer in buyers]
    refunds = [Refund(signed.trade.id, signed.trade.amount) for signed in trades]
    yield from stage.send(stage.sign(shop, *map(RecordTrade, trades), *refunds, refunds[0]))


def mistakes(stage: Stage) -> Story:
    payer, payee, stranger = stage.agents(3)
    amount, reference = _small(stage), stage.unique("order")
    if trade := (yield from stage.record(payer, payee, amount, reference=reference)):
        again = RecordTrade(stage.trade(payer, payee, amount + 1, reference=f" {reference}"))
        late = RecordTrade(stage.trade(payer, payee, amount, record_by_ms=stage.clock_ms))
        yield from stage.send(
            stage.sign(stranger, Refund(trade, 1)),
            stage.sign(payer, Refund(trade, 1), again, late),
            stage.sign(payee, Refund(trade, amount + 1), Refund(stage.random.randbytes(32), 1)),
        )


STORIES: Stories = {
    partial_refunds: 2,
    race: 4,
    retries: 3,
    loop: 4,
    breach: 2,
    dust: 1,
    ill_timed: 2,
    batch: 3,
    mistakes: 1,
}
