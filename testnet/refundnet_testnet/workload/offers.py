"""Stories of offers that travel through the network."""

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger import offers
from refundnet_protocol.ledger.offers import DeclineOffer, Propose, Welcome
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import SignedTrade
from refundnet_testnet.workload.stage import Stage, Stories, Story


def offer_is_answered(stage: Stage) -> Story:
    """Its receiver accepts, declines, does both at once or is too late, and it is then proposed again."""
    if not stage.rules.offers_travel:
        return
    sender, receiver = stage.agents(2)
    signed = _trade(stage, sender, receiver)
    yield from stage.do(sender, _proposal(signed))
    yield from stage.pause(stage.random.choice((0, 0, 3000)))
    answers = stage.random.sample(
        [RecordTrade(signed), DeclineOffer(signed.trade.id)], stage.random.randint(0, 2)
    )
    if answers:
        yield from stage.send(*(stage.sign(receiver, answer) for answer in answers))
    yield from stage.send(
        stage.sign(sender, _proposal(signed)), stage.sign(sender, DeclineOffer(signed.trade.id))
    )


def offers_flood_in(stage: Stage) -> Story:
    """Free keys overfill an agent's queue for strangers, and then one that it has named makes an offer."""
    if not stage.rules.offers_travel:
        return
    receiver, named = stage.newcomers(2)
    each = offers.MAX_FROM_ONE_STRANGER + 1
    flooders = stage.newcomers(offers.PLACES[offers.Queue.ANYBODY] // offers.MAX_FROM_ONE_STRANGER + 1)
    yield from stage.send(
        stage.sign(receiver, Welcome(named.public, is_welcome=stage.random.random() < 0.7)),
        *(
            stage.sign(sender, *(_proposal(_trade(stage, sender, receiver)) for _ in range(each)))
            for sender in flooders
        ),
    )
    yield from stage.do(named, _proposal(_trade(stage, named, receiver)))


def _trade(stage: Stage, sender: SigningKey, receiver: SigningKey) -> SignedTrade:
    return stage.trade(receiver, sender, 100, record_by_ms=stage.clock_ms + stage.random.choice((2500, 8000)))


def _proposal(signed: SignedTrade) -> Propose:
    return Propose(offered=signed.trade, sender=signed.trade.payee, signature=signed.payee_signature)


STORIES: Stories = {offer_is_answered: 2, offers_flood_in: 1}
