"""Stories of accounts: workers that race for one limit, keys that are revoked or rotated, and recoveries."""

from typing import Any

from refundnet_protocol.amounts import format_amount
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.accounts.owning import AddKey, RemoveKey, RotateKey, succession_bytes
from refundnet_protocol.ledger.accounts.records import Limit
from refundnet_protocol.ledger.accounts.recovery import CancelRecovery, Freeze, Recover, SetRecovery, Unfreeze
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowTerms, SignedTrade, TradeKind
from refundnet_protocol.operation import Keyed
from refundnet_testnet.workload.adversaries import cases_of
from refundnet_testnet.workload.escrow import fund
from refundnet_testnet.workload.stage import ASSET, USUAL_BOUND, Stage, Steps, Stories, Story

LIMIT = USUAL_BOUND // 50
_ACTIONS = ("give", "record_trade", "refund", "settle")


def racing_workers(stage: Stage) -> Story:
    """Each worker sends more than its limit at once, through different nodes, and again as room returns."""
    owner, buyer, *workers = stage.newcomers(4)
    if not (yield from _hire(stage, owner, workers)):
        return
    for _ in range(2):
        trade = yield from stage.record(buyer, owner, 4 * LIMIT, max_refunds=8)
        operations = []
        for worker in workers * 3:
            amount = stage.random.randint(LIMIT // 3, LIMIT * 2 // 3)
            sale = _signed_by(stage.trade(buyer, owner, amount), worker)
            ways = [Give(ASSET, buyer.public, amount), Refund(trade or bytes(32), amount), RecordTrade(sale)]
            operations.append(stage.sign(worker, stage.random.choice(ways), account=owner))
        yield from stage.send(*operations)
        yield from stage.pause(stage.random.choice((0, 1500, 3000)))


def revocation(stage: Stage) -> Story:
    """A worker's last gifts race its removal. Then it tries again, and a trade that it signed turns up."""
    owner, buyer, worker = stage.newcomers(3)
    if not (yield from _hire(stage, owner, [worker])):
        return
    gift, sale = Give(ASSET, buyer.public, 1), _signed_by(stage.trade(buyer, owner, 1), worker)
    widening = AddKey(worker.public, _ACTIONS, (_limit(stage, 9 * LIMIT),), 1)
    racing = [stage.sign(worker, action, account=owner) for action in (gift, widening, gift)]
    yield from stage.send(*racing, stage.sign(owner, RemoveKey(worker.public)))
    yield from stage.send(stage.sign(worker, gift, account=owner), stage.sign(buyer, RecordTrade(sale)))


def rotation(stage: Stage) -> Story:
    """One refund is retried across a rotation, and trades that the old key signed turn up afterwards."""
    owner, buyer, new = stage.newcomers(3)
    if not stage.rules.accounts_have_keys:
        return
    yield from fund(stage, [owner, buyer], LIMIT)
    if not (trade := (yield from stage.record(buyer, owner, LIMIT, max_refunds=3))):
        return
    refund = Keyed(stage.unique(), Refund(trade, LIMIT // 4))
    rotated, _ = yield from stage.send(
        stage.sign(owner, _rotation(stage, owner, new), Give(ASSET, buyer.public, 1)),
        stage.sign(owner, refund),
    )
    if not (rotated and rotated[0].reason.accepted):
        return
    sale = stage.trade(buyer, owner, LIMIT)
    escrow = stage.trade(owner, buyer, LIMIT // 2, kind=TradeKind.ESCROW, escrow=EscrowTerms(1500))
    yield from stage.send(
        stage.sign(new, refund, account=owner),
        stage.sign(owner, Refund(trade, 1)),
        stage.sign(buyer, RecordTrade(escrow)),
        stage.sign(buyer, RecordTrade(sale), Dispute(sale.trade.id)),
    )


def theft(stage: Stage) -> Story:
    """A thief with the account's key races the recovery keys, and tries to shake them off."""
    owner, thief, new, *guardians = stage.newcomers(6)
    delay_ms = stage.random.choice((1500, 3000))
    if not stage.rules.accounts_have_keys:
        return
    yield from fund(stage, [owner], LIMIT)
    named = yield from stage.do(owner, SetRecovery(tuple(each.public for each in guardians), 2, delay_ms))
    if not (named and named.reason.accepted):
        return
    gift = Give(ASSET, thief.public, 1)
    tricks: list[Any] = [gift, SetRecovery((thief.public,), 1, 1000), AddKey(new.public, _ACTIONS, (), 1)]
    for vote in (Freeze(), Recover(new.public))[stage.random.randrange(2) :]:
        votes = [
            stage.sign(each, vote, account=owner) for each in guardians[: stage.random.choice((1, 2, 2, 3))]
        ]
        yield from stage.send(*votes, stage.sign(owner, stage.random.choice(tricks)))
        yield from stage.do(owner, gift)
    if (yield from stage.notice(owner.public, "key_recovered", 2 * delay_ms)):
        yield from stage.send(stage.sign(owner, gift), stage.sign(new, gift, account=owner))


def false_alarm(stage: Stage) -> Story:
    """The recovery keys freeze an account and start to recover it, and then call both off."""
    owner, new, *guardians = stage.newcomers(4)
    if not stage.rules.accounts_have_keys:
        return
    named = yield from stage.do(owner, SetRecovery(tuple(each.public for each in guardians), 2, 3000))
    if named and named.reason.accepted:
        for vote in (Freeze(), Recover(new.public), CancelRecovery(), Unfreeze()):
            voters = guardians[: stage.random.choice((1, 2, 2, 2))]
            yield from stage.send(*(stage.sign(each, vote, account=owner) for each in voters))
        yield from stage.do(owner, Give(ASSET, new.public, 1))


def standing_offer(stage: Stage) -> Story:
    """A buyer's worker offers to give up a dispute, bond and all. The seller accepts once it is removed."""
    buyer, seller, worker = stage.newcomers(3)
    if not (yield from _hire(stage, buyer, [worker])):
        return
    yield from fund(stage, [seller], 2 * LIMIT)
    terms = EscrowTerms(3000, bond=stage.random.choice((0, 2 * LIMIT)))
    trade = yield from stage.record(buyer, seller, LIMIT // 2, kind=TradeKind.ESCROW, escrow=terms)
    for case in (yield from cases_of(stage, buyer, Dispute(trade))) if trade else ():
        yield from stage.send(stage.sign(worker, Settle(case, 1), account=buyer))
        yield from stage.do(buyer, RemoveKey(worker.public))
        yield from stage.do(seller, Settle(case, 1))


def old_keys_sales(stage: Stage) -> Story:
    """A replaced key invents sales: one with its own address, and one under a real sale's reference."""
    owner, accomplice, worker, new = stage.newcomers(4)
    if not (yield from _hire(stage, owner, [worker])):
        return
    yield from stage.do(owner, _rotation(stage, owner, new))
    real, false = (stage.trade(None, owner, 1, paying_address=each) for each in ("0xB0B", "0xBAD"))
    squatter = stage.trade(accomplice, owner, 2, reference=real.trade.reference)
    yield from stage.send(
        stage.sign(worker, RecordTrade(false), account=owner), stage.sign(accomplice, RecordTrade(squatter))
    )
    yield from stage.send(stage.sign(worker, RecordTrade(_signed_by(real, worker)), account=owner))


def _hire(stage: Stage, owner: SigningKey, workers: list[SigningKey]) -> Steps[bool]:
    if not stage.rules.accounts_have_keys:
        return False
    yield from fund(stage, [owner], 8 * LIMIT)
    per_ms, valid_for_ms = stage.random.choice((2000, 60_000)), stage.random.choice((None, 1200))
    grants = [
        AddKey(each.public, _ACTIONS, (_limit(stage, LIMIT),), per_ms, valid_for_ms) for each in workers
    ]
    (receipts,) = yield from stage.send(stage.sign(owner, *grants))
    return bool(receipts) and all(receipt.reason.accepted for receipt in receipts)


def _limit(stage: Stage, units: int) -> Limit:
    asset = stage.policy.asset(ASSET)
    return Limit(ASSET, format_amount(units, asset.decimals if asset else 0))


def _signed_by(signed: SignedTrade, worker: SigningKey) -> SignedTrade:
    """The trade with a worker's signature in place of its payee's."""
    signature = worker.sign(signed.trade.bytes_to_sign(signed.trade.payee, worker.public))
    return signed._replace(payee_signature=signature, payee_key=worker.public)


def _rotation(stage: Stage, owner: SigningKey, new: SigningKey) -> RotateKey:
    network = stage.genesis.network
    return RotateKey(
        network, owner.public, new.public, new.sign(succession_bytes(network, owner.public, new.public))
    )


STORIES: Stories = dict.fromkeys(
    (racing_workers, revocation, rotation, theft, false_alarm, standing_offer, old_keys_sales), 1
)
