"""Stories of refund requests: haggling, going round in circles, delegating, and pestering."""

from itertools import pairwise
from random import Random

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.actions import version_of
from refundnet_protocol.ledger.cases.actions import Vote
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.requests.opening import Delegate, RequestRefund
from refundnet_protocol.ledger.requests.records import Block, TurnKind
from refundnet_protocol.ledger.requests.turns import TakeTurn
from refundnet_protocol.policy import LoopPreventionConfig, Policy
from refundnet_testnet.workload.stage import Stage, Steps, Stories, Story

_PRICE = 200
_CHATTER = (TurnKind.ASK, TurnKind.CLARIFY, TurnKind.DECLINE)


def adjust_policy(random: Random, policy: Policy) -> Policy:
    """Thresholds that a story of a few seconds can reach."""
    config = LoopPreventionConfig(
        max_depth=random.choice((1, 2, 3)),
        duplicate_window_ms=random.choice((500, 5000)),
        rate_limit=random.choice((2, 4)),
        rate_window_ms=random.choice((1000, 5000)),
        max_bounces=random.choice((2, 3)),
        cooldown_ms=random.choice((1000, 6000)),
        fingerprint_length=random.choice((2, 3)),
        turn_budget=random.choice((4, 6)),
        evidence_per_party=random.choice((1, 16)),
        thread_timeout_ms=random.choice((4000, 15_000)),
        max_repeats=random.choice((1, 2, 3)),
    )
    return policy._replace(loop_prevention=config)


def _ask(
    stage: Stage, payer: SigningKey, payee: SigningKey, parent: bytes | None = None
) -> Steps[Receipt | None]:
    """Record a trade, and open a thread on it."""
    signed = stage.trade(payer, payee, _PRICE, max_refunds=stage.random.choice((1, 3)))
    action = Delegate(parent, signed.trade.id) if parent else RequestRefund(signed.trade.id, _PRICE // 2)
    (receipts,) = yield from stage.send(stage.sign(payer, RecordTrade(signed), action))
    return receipts[1] if receipts else None


def _any_turn(stage: Stage, thread: bytes) -> TakeTurn:
    kind = stage.random.choice((*_CHATTER, TurnKind.OFFER, TurnKind.OFFER, TurnKind.EVIDENCE))
    amount = stage.random.randint(1, _PRICE // 2) if kind is TurnKind.OFFER else None
    file_hash = bytes([stage.random.randrange(4)]) * 32 if kind is TurnKind.EVIDENCE else None
    return TakeTurn(thread, kind, stage.unique("words"), amount, file_hash)


def _hear(stage: Stage, blocked: Receipt | None) -> Story:
    """The panel, if there is one by now, rules or stays silent."""
    block = blocked.detail if blocked else None
    if not isinstance(block, Block) or block.case is None or stage.random.random() < 0.2:
        return
    if opened := (yield from stage.notice(block.case, "case_opened")):
        assignee = stage.newcomers(1)[0].public
        rulings = (
            Ruling(Decision.ANSWER, answer="It is the blue one."),
            Ruling(Decision.REASSIGN, assignee=assignee, replaced=block.path[-2]),
            Ruling(Decision.END_THREAD),
        )
        vote = Vote(block.case, 1, stage.random.choice(rulings))
        yield from stage.send(*(stage.sign(stage.keys[each], vote) for each in opened.detail.panel))


def haggle(stage: Stage) -> Story:
    """Both sides speak at once, through different nodes; then a refund races a withdrawal."""
    payer, payee = stage.agents(2)
    asked = yield from _ask(stage, payer, payee)
    if not asked or not asked.reason.accepted:
        return
    thread, trade = asked.detail.thread, asked.detail.trade
    for _ in range(stage.random.randint(1, 4)):
        yield from stage.send(*(stage.sign(each, _any_turn(stage, thread)) for each in (payer, payee)))
    endings = [
        stage.sign(payee, Refund(trade, stage.random.choice((_PRICE // 10, _PRICE // 2)))),
        stage.sign(payer, TakeTurn(thread, TurnKind.WITHDRAW)),
    ]
    yield from stage.send(*stage.random.sample(endings, stage.random.randint(1, 2)))


def circles(stage: Stage) -> Story:
    """Talk without progress until it is stopped, and again after the panel has spoken."""
    payer, payee = stage.agents(2)
    asked = yield from _ask(stage, payer, payee)
    if not asked or not asked.reason.accepted:
        return
    thread, speaker = asked.detail.thread, payee
    kinds = _CHATTER[: stage.random.choice((1, 3))]
    for _ in range(2 * stage.policy.loop_prevention.turn_budget + 2):
        receipt = yield from stage.do(
            speaker, TakeTurn(thread, stage.random.choice(kinds), stage.unique("words"))
        )
        if receipt and receipt.reason.accepted:
            speaker = stage.keys[receipt.detail.waits_for]
        elif receipt and receipt.reason.detail is Block:
            yield from _hear(stage, receipt)
        else:
            return


def supply_chain(stage: Stage) -> Story:
    """A request is passed down a chain, which may be too long or lead back into itself."""
    chain = stage.random.choice((stage.agents, stage.newcomers))(stage.random.randint(3, 5))
    if stage.random.random() < 0.5:
        chain[-1] = stage.random.choice(chain[:-2])
    thread = None
    for payer, payee in pairwise(chain):
        receipt = yield from _ask(stage, payer, payee, thread)
        if not receipt or not receipt.reason.accepted:
            yield from _hear(stage, receipt)
            return
        thread, trade = receipt.detail.thread, receipt.detail.trade
    yield from stage.do(chain[-1], Refund(trade, _PRICE // 2))


def pester(stage: Stage) -> Story:
    """Bursts of requests, some alike, one way or both, as the windows run out."""
    one, other = stage.agents(2)
    directions = [(one, other), (other, one)][: stage.random.randint(1, 2)]
    trades = [(payer, stage.trade(payer, payee, _PRICE)) for payer, payee in directions]
    yield from stage.send(*(stage.sign(payer, RecordTrade(signed)) for payer, signed in trades))
    for pause_ms in (stage.random.choice((0, 1000)), 0):
        burst = stage.random.choices(trades, k=5)
        yield from stage.send(
            *(
                stage.sign(payer, RequestRefund(signed.trade.id, stage.random.randint(1, 6)))
                for payer, signed in burst
            )
        )
        yield from stage.pause(pause_ms)


def ask_again(stage: Stage) -> Story:
    """Ask, be declined, withdraw, and ask again in new words. Sometimes a refund comes in between."""
    payer, payee = stage.newcomers(2)
    if not (trade := (yield from stage.record(payer, payee, _PRICE, max_refunds=2))):
        return
    config = stage.policy.loop_prevention
    for _ in range(config.max_repeats + 3):
        asked = yield from stage.do(payer, RequestRefund(trade, _PRICE // 2, stage.unique("words")))
        if asked and asked.reason.accepted:
            yield from stage.do(payee, TakeTurn(asked.detail.thread, TurnKind.DECLINE))
            yield from stage.do(payer, TakeTurn(asked.detail.thread, TurnKind.WITHDRAW))
        elif asked and asked.retry_at_ms:
            yield from stage.pause(config.rate_window_ms)
        if stage.random.random() < 0.1:
            yield from stage.do(payee, Refund(trade, 1))


def answer_races_withdrawal(stage: Stage) -> Story:
    """Two refunds name one request, perhaps for too much, while its requester may be withdrawing it."""
    payer, payee = stage.newcomers(2)
    opened = yield from _ask(stage, payer, payee)
    if opened and opened.reason.accepted and opened.subject:
        amount = stage.random.choice((_PRICE // 4, _PRICE // 2, _PRICE))
        refund = Refund(opened.detail.trade, amount, thread=opened.subject)
        if version_of(refund) <= stage.rules.version:
            withdrawals = [stage.sign(payer, TakeTurn(opened.subject, TurnKind.WITHDRAW))]
            racing = withdrawals * stage.random.randrange(2)
            yield from stage.send(*racing, stage.sign(payee, refund), stage.sign(payee, refund))


STORIES: Stories = {
    answer_races_withdrawal: 1,
    ask_again: 1,
    haggle: 1,
    circles: 1,
    supply_chain: 1,
    pester: 1,
}
