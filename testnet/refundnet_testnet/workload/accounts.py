"""Stories of accounts: workers that race for one limit, keys that are revoked or rotated, and recoveries."""

from typing import Any

from refundnet_protocol.amounts import format_amount
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.accounts.owning import AddKey, RemoveKey, RotateKey, succession_bytes
from refundnet_protocol.ledger.accounts.records import Limit
from refundnet_protocol.ledger.accounts.recovery import Freeze, Recover, SetRecovery
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowTerms, SignedTrade, TradeKind
from refundnet_protocol.operation import Keyed
from refundnet_testnet.workload.escrow import fund
from refundnet_testnet.workload.stage import ASSET, USUAL_BOUND, Stage, Steps, Stories, Story

LIMIT = USUAL_BOUND // 50
_ACTIONS = ("give", "record_trade", "refund")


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


STORIES: Stories = {racing_workers: 1, revocation: 1, rotation: 1, theft: 1}
