"""Stories of cases and their rulings."""

from collections.abc import Sequence
from random import Random

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.cases.actions import AddEvidence, Settle, Vote
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Operation
from refundnet_protocol.policy import Policy
from refundnet_testnet.workload.escrow import PRICE, claim_twice, open_escrow
from refundnet_testnet.workload.refunds import edge
from refundnet_testnet.workload.stage import ARBITERS, USUAL_BOUND, Stage, Steps, Stories, Story

_REJECT = Ruling(Decision.REJECT)


def adjust_policy(random: Random, policy: Policy) -> Policy:
    return policy._replace(evidence_per_party=random.choice((1, 16)))


def hearing(stage: Stage, case: bytes, rulings: Sequence[Ruling], *rivals: Operation) -> Story:
    """Every arbiter votes at once, seated or not, and mostly alike. Some panels split, or are too late."""
    draw = stage.random
    for panel_number in (1, 2):
        yield from stage.pause(draw.choice((0, 0, 0, stage.policy.panel_timeout_ms)))
        favourite = draw.choice(rulings)
        votes = [
            stage.sign(arbiter, Vote(case, panel_number, draw.choice((favourite, draw.choice(rulings)))))
            for arbiter in (*ARBITERS, ARBITERS[0])
        ]
        yield from stage.send(*votes, *(rivals if panel_number == 1 else ()))
        if (yield from stage.notice(case, "case_ended", stage.policy.panel_timeout_ms)):
            return


def _open_trade(stage: Stage, payer: SigningKey, payee: SigningKey, amount: int) -> Steps[bytes | None]:
    opening = open_escrow if stage.random.random() < 0.6 else Stage.record
    return (yield from opening(stage, payer, payee, amount))


def halt_to_claim(stage: Stage) -> Story:
    payer, payee = stage.newcomers(2)
    amount = USUAL_BOUND + 1
    if not (trade := (yield from _open_trade(stage, payer, payee, 2 * amount))):
        return
    held = yield from stage.do(payee, Refund(trade, amount))
    if held and held.verdict is Verdict.HELD_FOR_ARBITRATION:
        case = held.detail.case
        evidence = stage.sign(payee, *(AddEvidence(case, stage.random.randbytes(32)) for _ in range(2)))
        rulings = (Ruling(Decision.RELEASE), Ruling(Decision.RELEASE), _REJECT, Ruling(Decision.AWARD, PRICE))
        yield from hearing(stage, case, rulings, evidence)
        yield from claim_twice(stage, trade, [payer, payee])


def disputed_trade(stage: Stage) -> Story:
    """The ruling races the payee's own refund, or a settlement."""
    draw = stage.random
    payer, payee = stage.agents(2)
    if not (trade := (yield from _open_trade(stage, payer, payee, PRICE))):
        return
    opened = yield from stage.do(draw.choice((payer, payee)), Dispute(trade))
    if opened and opened.verdict is Verdict.CASE_OPENED:
        case, agreed = opened.detail.case, draw.choice((0, PRICE // 2))
        settlement = [stage.sign(party, Settle(case, agreed)) for party in (payer, payee)]
        rivals = draw.choice(([], [stage.sign(payee, Refund(trade, PRICE))], settlement))
        rulings = (
            Ruling(Decision.AWARD, PRICE),
            Ruling(Decision.AWARD, PRICE // 3, end_escrow=EscrowEnd.FINALIZE),
            Ruling(Decision.REJECT, slash=33, end_escrow=EscrowEnd.CANCEL),
            _REJECT,
        )
        yield from hearing(stage, case, rulings, *rivals)
        yield from claim_twice(stage, trade, [payer, payee])


def appealed_cycle(stage: Stage) -> Story:
    first, second = stage.newcomers(2)
    yield from stage.send(edge(stage, first, second, PRICE))
    (receipts,) = yield from stage.send(edge(stage, second, first, PRICE))
    opened = receipts and (yield from stage.do(second, Appeal(receipts[-1].sequence)))
    if opened and opened.verdict is Verdict.CASE_OPENED:
        refused = receipts[-1].detail
        award = Ruling(Decision.AWARD, PRICE, clear_flag=refused.flagged)
        yield from hearing(stage, opened.detail.case, (award, award, _REJECT))
        yield from claim_twice(stage, refused.original_transaction_id, [first])


STORIES: Stories = {halt_to_claim: 2, disputed_trade: 2, appealed_cycle: 1}
