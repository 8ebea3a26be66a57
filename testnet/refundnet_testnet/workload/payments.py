"""Stories of payments and payouts: racing workers, lost replies, late news, meddlers and disputes."""

from collections.abc import Sequence
from random import Random

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.payments.attempts import (
    TOKEN_BYTES,
    Observe,
    OpenAttempt,
    RecordDecision,
    ReportFulfillment,
)
from refundnet_protocol.ledger.payments.authority import Authorize, DecideRetry, DeclarePurchase, Revoke
from refundnet_protocol.ledger.payments.creditor import Acknowledge, DisputePayout, SetPayoutAddress
from refundnet_protocol.ledger.payments.facts import Fulfillment, RailStatus
from refundnet_protocol.ledger.payments.records import payout_id
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Keyed
from refundnet_protocol.policy import Policy
from refundnet_testnet.workload.cases import hearing
from refundnet_testnet.workload.stage import ASSET, Stage, Stories, Story

_PRICE = 100
_WALLET_SAYS = (RailStatus.FAILED, RailStatus.FAILED, RailStatus.PAID, RailStatus.UNKNOWN, RailStatus.PENDING)
_MOST_ROUNDS = 3


def adjust_policy(random: Random, policy: Policy) -> Policy:
    return policy._replace(payout_dispute_window_ms=random.choice((1000, 4000, 60_000)))


def _pay(
    stage: Stage, payment: bytes, owner: SigningKey, workers: Sequence[SigningKey], rail: SigningKey
) -> Story:
    """Workers race to open an attempt. The grant of a retry then races the rail's news of the last one."""
    draw, meddler = stage.random, stage.newcomers(1)[0]
    for number in range(1, _MOST_ROUNDS + 1):
        shared = draw.choice((None, stage.unique("pay")))
        openings = (
            stage.sign(
                worker,
                Keyed(shared or stage.unique(), OpenAttempt(payment, _PRICE, draw.randbytes(TOKEN_BYTES))),
            )
            for worker in (*workers, workers[0], meddler)
        )
        answers = [receipt for receipts in (yield from stage.send(*openings)) for receipt in receipts]
        winner = next((each.signer for each in answers if each.verdict is Verdict.ATTEMPT_OPENED), None)
        if winner is None:
            return
        said = draw.choice(_WALLET_SAYS)
        yield from stage.do(stage.keys[winner], Observe(payment, number, said))
        news = Observe(
            payment, draw.randint(1, number), draw.choice((said, RailStatus.PAID, RailStatus.FAILED))
        )
        yield from stage.send(
            stage.sign(owner, DecideRetry(payment, number, draw.random() < 0.9)),
            stage.sign(rail, news._replace(correction=draw.random() < 0.3)),
            stage.sign(
                meddler, Observe(payment, number, RailStatus.FAILED), DecideRetry(payment, number, True)
            ),
        )


def purchase(stage: Stage) -> Story:
    owner, rail, *workers = stage.newcomers(4)
    draw, spenders = stage.random, tuple(worker.public for worker in workers)
    sources = draw.choice(((rail.public,), (*spenders, rail.public), ()))
    terms = DeclarePurchase(stage.unique(), ASSET, _PRICE, spenders, draw.choice((None, None, 2000)), sources)
    if stage.rules.failures_need_a_source and sources:
        role = draw.choice(("required_sources", "provisional_sources", None))
        terms = terms._replace(
            required_sources=(rail.public,) if role == "required_sources" else (),
            provisional_sources=(rail.public,) if role == "provisional_sources" else (),
        )
    declared = yield from stage.do(owner, terms)
    if not declared or not declared.subject:
        return
    payment = declared.subject
    yield from _pay(stage, payment, owner, workers, rail)
    made_good = ReportFulfillment(payment, Fulfillment.COMPENSATED)
    yield from stage.send(
        stage.sign(owner, ReportFulfillment(payment, draw.choice(list(Fulfillment)[:3])), made_good),
        stage.sign(workers[0], made_good, RecordDecision(payment)),
        stage.sign(owner, Revoke(payment)),
        stage.sign(workers[1], OpenAttempt(payment, _PRICE, draw.randbytes(TOKEN_BYTES))),
    )


def payout(stage: Stage) -> Story:
    """Some of the buyers have no key."""
    shop, buyer, wallet, rail = stage.newcomers(4)
    payer = stage.random.choice((buyer, buyer, None))
    gives_address = stage.rules.decisions_name_their_version and payer and stage.random.random() < 0.6
    agreed = "" if gives_address else "0xB0B"
    if not (trade := (yield from stage.record(payer, shop, _PRICE, paying_address=agreed))):
        return
    made = yield from stage.do(shop, Refund(trade, _PRICE))
    if payer:
        made = yield from stage.do(
            payer, Claim(trade, stage.random.choice(("", "0xB0B")) if gives_address else "")
        )
    if not made or not made.reason.accepted:
        return
    payment = payout_id(stage.genesis.network, made.sequence)
    yield from stage.do(shop, Authorize(payment, (shop.public, wallet.public), sources=(rail.public,)))
    if gives_address:
        yield from stage.send(
            *(stage.sign(each, SetPayoutAddress(payment, "0xA1")) for each in (buyer, shop))
        )
    yield from _pay(stage, payment, shop, (shop, wallet), rail)
    if gives_address:
        yield from stage.do(buyer, SetPayoutAddress(payment, "0xA2"))
    answer = yield from stage.do(
        buyer, stage.random.choice((Acknowledge, DisputePayout, DisputePayout))(payment)
    )
    if answer and answer.verdict is Verdict.CASE_OPENED:
        rival = stage.random.choice(
            (stage.sign(buyer, Acknowledge(payment)), stage.sign(shop, Acknowledge(payment)))
        )
        yield from hearing(
            stage, answer.detail.case, (Ruling(Decision.UPHOLD), Ruling(Decision.REJECT)), rival
        )


def unsure_source(stage: Stage) -> Story:
    """The best source does not know, the next says paid and the last failed. Then the owner revokes."""
    owner, *sources = stage.newcomers(4)
    ranked = tuple(each.public for each in sources)
    declared = yield from stage.do(
        owner, DeclarePurchase(stage.unique(), ASSET, _PRICE, (owner.public,), None, ranked)
    )
    if declared and (payment := declared.subject):
        yield from stage.do(owner, OpenAttempt(payment, _PRICE, stage.random.randbytes(TOKEN_BYTES)))
        words = zip(sources, (RailStatus.UNKNOWN, RailStatus.PAID, RailStatus.FAILED), strict=True)
        yield from stage.send(*(stage.sign(source, Observe(payment, 1, word)) for source, word in words))
        yield from stage.do(owner, Revoke(payment))


STORIES: Stories = {purchase: 2, payout: 2, unsure_source: 1}
