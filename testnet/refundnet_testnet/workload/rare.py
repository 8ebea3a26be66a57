"""Stories that are too slow to draw, or that a node's API would turn away. A scenario begins at most one."""

from hashlib import sha512

from nacl import bindings

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger import rations
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.history import PAGE_ENTRIES
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.membership.admission import Admit
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import Keyed
from refundnet_testnet.workload.adversaries import cases_of, see_through
from refundnet_testnet.workload.membership import SPONSORS
from refundnet_testnet.workload.refunds import edge
from refundnet_testnet.workload.stage import ASSET, Stage, Story

# It starts the idempotency key of each action that only the cofactored equation lets in.
CRAFTED = "crafted"

_REJECT = Ruling(Decision.REJECT)
_POINT_OF_ORDER_8 = bytes.fromhex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")


def crowded_sponsor(stage: Stage) -> Story:
    """A sponsor's biggest sender is halted, and so is spared. Another then passes the bound again and again.

    Each try ranks all of the sponsor's senders and halts nobody. The last would halt its own sender.
    """
    while not stage.rules.group_work_is_rationed:
        yield from stage.pause(1000)
    sponsor = SPONSORS["sponsor-b"]
    (bounds,) = (each.bounds for each in stage.policy.named_subgraphs if each.sponsor == sponsor.public)
    bound = dict(bounds)[ASSET]
    biggest, pusher, *crowd = members = stage.newcomers(rations.FREE_VISITS + 3)
    yield from stage.send(stage.sign(sponsor, *(Admit(each.public) for each in members)))
    (buyer,) = stage.newcomers(1)
    amounts = ((biggest, bound * 2 // 3), *((each, 1) for each in crowd))
    yield from stage.send(*(edge(stage, each, stage.newcomers(1)[0], amount) for each, amount in amounts))
    (receipts,) = yield from stage.send(edge(stage, pusher, buyer, bound // 3))
    if receipts and receipts[-1].verdict is Verdict.HELD_FOR_ARBITRATION:
        yield from see_through(stage, [receipts[-1].detail.case], _REJECT)
    if trade := (yield from stage.record(buyer, pusher, bound)):
        turns = rations.BURST_MS // (len(crowd) // rations.VISITS_PER_MS) + 20
        yield from stage.send(stage.sign(pusher, *[Refund(trade, bound // 3)] * turns, Refund(trade, bound)))


def long_case(stage: Stage) -> Story:
    """The two sides make offers that never meet, until the case's history is over two pages long."""
    buyer, seller = stage.newcomers(2)
    if not (trade := (yield from stage.record(buyer, seller, 2))):
        return
    for case in (yield from cases_of(stage, buyer, Dispute(trade))):
        offers = ((buyer, 2), (seller, 1), (buyer, 2))
        count = PAGE_ENTRIES * 3 // 4
        yield from stage.send(*(stage.sign(side, *[Settle(case, amount)] * count) for side, amount in offers))
        yield from see_through(stage, [case], stage.random.choice((_REJECT, None)))


class MixedOrderKey(SigningKey):
    """The same key, with signatures that only the cofactored equation accepts."""

    def __init__(self, key: SigningKey) -> None:
        super().__init__(key.seed)

    def sign(self, message: bytes) -> bytes:
        secret = bindings.crypto_sign_ed25519_sk_to_curve25519(self.seed + self.public)
        nonce = _scalar_of(self.seed + message)
        point = bindings.crypto_scalarmult_ed25519_base_noclamp(nonce)
        r = bindings.crypto_core_ed25519_add(point, _POINT_OF_ORDER_8)
        product = bindings.crypto_core_ed25519_scalar_mul(_scalar_of(r + self.public + message), secret)
        return r + bindings.crypto_core_ed25519_scalar_add(nonce, product)


def _scalar_of(data: bytes) -> bytes:
    return bindings.crypto_core_ed25519_scalar_reduce(sha512(data).digest())


def crafted_signatures(stage: Stage) -> Story:
    """A buyer crafts its signature on a trade, or the seller on its operation, before a switch and after."""
    while True:
        buyer, seller = stage.newcomers(2)
        payer, sender = stage.random.choice(((MixedOrderKey(buyer), seller), (buyer, MixedOrderKey(seller))))
        record = Keyed(stage.unique(CRAFTED), RecordTrade(stage.trade(payer, seller, 1)))
        yield from stage.send(stage.sign(sender, record))
        yield from stage.pause(stage.random.randrange(5000))


RARE_STORIES = {story.__name__: story for story in (crowded_sponsor, long_case, crafted_signatures)}
