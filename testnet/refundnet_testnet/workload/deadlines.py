"""The story of more deadlines at one moment than a commit will handle. It is slow, so a driver begins it."""

from refundnet_protocol.ledger.escrow.actions import Cancel, Deposit
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, TradeKind
from refundnet_testnet.workload.escrow import fund
from refundnet_testnet.workload.stage import Stage, Story

# Enough for about six commits, so that an action which is sent as the first one runs meets the last.
PILE_SIZE = 2000
_AUCTIONS_PER_OPERATION = 250
_TIME_LOCK_MS = 5000
_LATE_ACTIONS = 8


def deadline_pile(stage: Stage, size: int = PILE_SIZE) -> Story:
    """One key with no money opens auctions that run out together. Agents then act on the last of them."""
    while stage.rules.deadline_rows_per_commit is None:
        yield from stage.pause(1000)
    seller, bidder = stage.newcomers(2)
    yield from fund(stage, [bidder], _LATE_ACTIONS)
    terms = EscrowTerms(_TIME_LOCK_MS, EscrowMode.AUCTION)
    auctions = [
        RecordTrade(stage.trade(None, seller, 1, kind=TradeKind.ESCROW, escrow=terms)) for _ in range(size)
    ]
    batches = [auctions[at : at + _AUCTIONS_PER_OPERATION] for at in range(0, size, _AUCTIONS_PER_OPERATION)]
    outcomes = yield from stage.send(*(stage.sign(seller, *batch) for batch in batches))
    recorded = [receipt for receipts in outcomes for receipt in receipts if receipt.reason.accepted]
    queue = sorted((receipt.clock_ms + _TIME_LOCK_MS, receipt.detail.trade) for receipt in recorded)
    late = []
    for number, (due_ms, trade) in enumerate(queue[-_LATE_ACTIONS:]):
        signer, action = stage.random.choice(((seller, Cancel(trade)), (bidder, Deposit(trade, 1))))
        # A node holds an operation back until its epoch, so these arrive close to the deadline.
        epoch = due_ms // stage.policy.epoch_length_ms + number % 2
        late.append(stage.sign(signer, action, epoch=epoch))
    yield from stage.send(*late)
