"""Stories of appeals against rulings, and of sealed evidence."""

from random import Random

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.cases import sealed
from refundnet_protocol.ledger.cases.actions import AddEvidence, Settle, Vote
from refundnet_protocol.ledger.cases.appeals import AppealRuling, WaiveAppeal
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import PIECE_BYTES, Decision, EscrowEnd, Ruling, SealedFile
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Operation
from refundnet_protocol.policy import Policy
from refundnet_testnet.workload.escrow import PRICE, claim_twice, open_escrow
from refundnet_testnet.workload.stage import ARBITERS, Stage, Steps, Stories, Story

_RULINGS = (
    Ruling(Decision.AWARD, PRICE),
    Ruling(Decision.AWARD, PRICE // 2),
    Ruling(Decision.REJECT),
    Ruling(Decision.REJECT, end_escrow=EscrowEnd.FINALIZE),
)


def adjust_policy(random: Random, policy: Policy) -> Policy:
    """Some networks have appeals. Their panels have one seat, so that five arbiters are enough."""
    if random.random() > 0.3:
        return policy
    return policy._replace(panel_size=1, appeal_window_ms=random.choice((1500, 3000)))


def appealed_ruling(stage: Stage) -> Story:
    """Appeals race waivers, a settlement, a refund and the window. Some appeals' panels are silent."""
    draw, (payer, payee) = stage.random, stage.newcomers(2)
    if not stage.policy.appeal_window_ms or not (opened := (yield from _dispute(stage, payer, payee))):
        return
    trade, case = opened
    yield from stage.send(*_votes(stage, case, 1))
    if not (yield from stage.notice(case, "ruling_given")):
        return
    yield from stage.pause(draw.choice((0, 0, 0, stage.policy.appeal_window_ms)))
    answers = (
        AppealRuling(case),
        AppealRuling(case),
        WaiveAppeal(case),
        Settle(case, 1),
        Refund(trade, PRICE),
    )
    yield from stage.send(*(stage.sign(party, draw.choice(answers)) for party in (payer, payee)))
    if appealed := (yield from stage.notice(case, "appeal_opened", 1000)):
        yield from stage.pause(draw.choice((0, stage.policy.panel_timeout_ms)))
        again = stage.sign(payer, AppealRuling(case))
        yield from stage.send(again, *_votes(stage, case, appealed.detail.panel_number))
    yield from stage.notice(case, "case_ended", stage.policy.appeal_window_ms)
    yield from stage.do(payer, Dispute(trade))
    yield from claim_twice(stage, trade, [payer, payee])


def sealed_files(stage: Stage) -> Story:
    """A party seals a file for its readers and for others, while keys are replaced and a panel may be."""
    draw, (payer, payee) = stage.random, stage.newcomers(2)
    # A release that lacks these actions could not even decode them.
    if not stage.rules.arbiters_have_records or not (opened := (yield from _dispute(stage, payer, payee))):
        return
    _, case = opened
    agents = (payer, payee, *ARBITERS)
    keys = {agent.public: draw.randbytes(32) for agent in agents}
    yield from stage.send(
        *(stage.sign(each, sealed.PublishEncryptionKey(keys[each.public])) for each in agents)
    )
    pieces = draw.choice((1, 32, 32))
    file = SealedFile(pieces * PIECE_BYTES, (draw.randbytes(32),) * pieces)
    adding = [AddEvidence(case, draw.randbytes(32), "", file) for _ in range(3)]
    (added,) = yield from stage.send(stage.sign(payer, *adding, sealed.NameReaders(case)))
    if not added:
        return
    yield from stage.pause(draw.choice((0, stage.policy.panel_timeout_ms)))
    shares = [
        sealed.ShareEvidence(case, added[0].sequence, sealed.SealedKey(agent, key, bytes(sealed.BOX_BYTES)))
        for agent, key in keys.items()
    ]
    replacing = stage.sign(payee, sealed.PublishEncryptionKey(draw.randbytes(32)))
    yield from stage.send(replacing, stage.sign(draw.choice((payer, ARBITERS[0])), *shares))


def _dispute(stage: Stage, payer: SigningKey, payee: SigningKey) -> Steps[tuple[bytes, bytes] | None]:
    """A new trade, and the case on it."""
    opening = open_escrow if stage.random.random() < 0.6 else Stage.record
    if not (trade := (yield from opening(stage, payer, payee, PRICE))):
        return None
    opened = yield from stage.do(stage.random.choice((payer, payee)), Dispute(trade))
    return (trade, opened.detail.case) if opened and opened.verdict is Verdict.CASE_OPENED else None


def _votes(stage: Stage, case: bytes, panel_number: int) -> list[Operation]:
    ruling = stage.random.choice(_RULINGS)
    return [stage.sign(each, Vote(case, panel_number, ruling, stage.unique("reason"))) for each in ARBITERS]


STORIES: Stories = {appealed_ruling: 2, sealed_files: 1}
