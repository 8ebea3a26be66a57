"""Openings that the tests of escrow and cases share."""

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.cases.actions import Vote
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Ruling
from refundnet_protocol.ledger.escrow.actions import Deposit
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.log import entry_at
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms
from tests.ledger.world import World

AGENTS = ("buyer", "seller", "a", "b", "c", "d")
# Tables that any judged action writes to, even one that is refused.
_BOOKKEEPING = {f"ledger_{name}" for name in ("head", "log", "keys", "operations", "spans")}


def funded(**options):
    return World(balances=dict.fromkeys(AGENTS, 1000), **options)


def open_escrow(world, amount=100, *, mode="single", days=10, max_refunds=1, deposits=None, **terms):
    """From `buyer` to `seller`."""
    terms = EscrowTerms(days * DAY_MS, EscrowMode(mode), **terms)
    payer = None if mode == "auction" else "buyer"
    trade = world.trade(payer, "seller", amount, escrow=terms, max_refunds=max_refunds)
    for name, deposit in (deposits or {}).items():
        assert world.do(name, Deposit(trade, deposit)).verdict == "DEPOSITED"
    return trade


def state_of(world, trade):
    return world.state.need(ESCROWS, trade).state


def claimed(world, name, trade):
    receipt = world.claim(name, trade)
    assert receipt.verdict == "CLAIMED", receipt.cause
    return receipt.detail.amount


def dispute(world, name, trade):
    receipt = world.do(name, Dispute(trade))
    assert receipt.verdict == "CASE_OPENED", receipt.cause
    return receipt.detail.case


def halt(world, name, amount=1001):
    """Halt an agent by a refund above the bound, on a trade of its own. Returns the case."""
    receipt = world.edge(name, f"customer of {name}", amount)
    assert receipt.verdict == "HELD_FOR_ARBITRATION", receipt.cause
    return receipt.detail.case


def halt_for_another(world, name):
    """Halt an agent by the refund of a partner that a refund of 200 links to it. Returns the case."""
    partner = f"partner {world.ledger.height}"
    assert world.edge(partner, name, 200).verdict == "REFUND_APPROVED"
    case = halt(world, partner)
    assert world.halted([name]) == [name]
    return case


def vote(world, case, decision, **fields):
    return Vote(case, world.case(case).panel_number, Ruling(decision, **fields))


def ending(world, case):
    return entry_at(world.state, world.case(case).ended_by_notice).detail


def refusal(world, name, action):
    """The verdict and the cause, once it is shown that nothing moved."""
    # What the last commit set off comes first.
    world.commit()
    before = _records(world)
    receipt = world.do(name, action)
    assert not receipt.reason.accepted
    assert _records(world) == before
    return f"{receipt.verdict} {receipt.cause}"


def _records(world):
    tables = world.store.tables.items()
    return {name: dict(rows) for name, rows in tables if rows and name not in _BOOKKEEPING}
