"""Stories of ledger money, escrow and claims."""

from collections.abc import Sequence
from random import Random

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit, NameWinner
from refundnet_protocol.ledger.money import Give, Issue
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, TradeKind
from refundnet_protocol.policy import Policy
from refundnet_testnet.workload.stage import ASSET, ISSUER, USUAL_BOUND, Stage, Steps, Stories, Story

PRICE = USUAL_BOUND // 12


def adjust_policy(random: Random, policy: Policy) -> Policy:
    return policy


def fund(stage: Stage, agents: Sequence[SigningKey], amount: int) -> Story:
    yield from stage.send(stage.sign(ISSUER, *(Issue(ASSET, agent.public, amount) for agent in agents)))


def open_escrow(
    stage: Stage,
    payer: SigningKey | None,
    payee: SigningKey,
    amount: int,
    mode: EscrowMode = EscrowMode.SINGLE,
) -> Steps[bytes | None]:
    draw = stage.random
    on_timeout, *slashes = (draw.choice((0, WHOLE_PPM // 3, WHOLE_PPM)) for _ in range(3))
    time_lock_ms, bond = draw.choice((1500, 4000, 9000)), draw.choice((0, 100))
    terms = EscrowTerms(time_lock_ms, mode, bond, on_timeout if payer else 0, *slashes)
    options = {"kind": TradeKind.ESCROW, "escrow": terms, "max_refunds": draw.randint(1, 3)}
    yield from fund(stage, [payee, payer] if payer else [payee], amount + bond)
    return (yield from stage.record(payer, payee, amount, **options))


def claim_twice(stage: Stage, trade: bytes, agents: Sequence[SigningKey]) -> Story:
    """Each agent's two claims race through different nodes."""
    yield from stage.send(*(stage.sign(agent, Claim(trade)) for agent in agents for _ in range(2)))


def double_spend(stage: Stage) -> Story:
    giver, *receivers = stage.newcomers(3)
    yield from fund(stage, [giver], PRICE)
    gifts = [stage.sign(giver, Give(ASSET, receiver.public, PRICE * 2 // 3)) for receiver in receivers]
    yield from stage.send(*gifts, stage.sign(giver, Issue(ASSET, giver.public, PRICE)))


def purchase(stage: Stage) -> Story:
    """A confirmation, a refund and a withdrawal race each other and the time lock."""
    payer, payee = stage.agents(2)
    if trade := (yield from open_escrow(stage, payer, payee, PRICE)):
        rivals = ((payer, Confirm(trade)), (payee, Refund(trade, PRICE // 3)), (payee, Cancel(trade)))
        chosen = stage.random.sample(rivals, stage.random.randint(0, 3))
        yield from stage.send(*(stage.sign(*each) for each in (*chosen, (payee, Claim(trade)))))
        yield from _claim_around_a_late_refund(stage, trade, payee, [payer])


def many_depositors(stage: Stage) -> Story:
    """A group purchase or an auction, with deposits that share no pot evenly."""
    draw = stage.random
    payee, *depositors = stage.agents(4)
    mode = draw.choice((EscrowMode.GROUP, EscrowMode.AUCTION))
    payer = depositors[0] if mode is EscrowMode.GROUP else None
    yield from fund(stage, depositors, PRICE)
    if trade := (yield from open_escrow(stage, payer, payee, PRICE, mode)):
        deposits = [(each, Deposit(trade, draw.randint(1, PRICE // 2))) for each in depositors * 2]
        yield from stage.send(*(stage.sign(*each) for each in deposits))
        winner = NameWinner(trade, draw.choice(depositors).public, draw.randint(1, PRICE // 3))
        rivals = [(payer, Confirm(trade)) if payer else (payee, winner), (payee, Cancel(trade))]
        chosen = [*rivals[: draw.choice((0, 1, 1, 2))], (depositors[-1], Deposit(trade, 7))]
        yield from stage.send(*(stage.sign(*each) for each in chosen))
        yield from _claim_around_a_late_refund(stage, trade, payee, depositors)


def _claim_around_a_late_refund(
    stage: Stage, trade: bytes, payee: SigningKey, depositors: Sequence[SigningKey]
) -> Story:
    yield from stage.notice(trade, "escrow_ended", 10_000)
    yield from claim_twice(stage, trade, [payee, *depositors])
    yield from stage.do(payee, Refund(trade, stage.random.randint(1, PRICE // 8)))
    yield from stage.send(*(stage.sign(each, Claim(trade)) for each in depositors))


STORIES: Stories = {double_spend: 1, purchase: 2, many_depositors: 1}
