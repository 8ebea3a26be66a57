"""Settling and claiming cost the same, however many have deposited."""

from hashlib import sha256

from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd
from refundnet_protocol.ledger.envelope import Keyed, Operation
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.money import Issue
from refundnet_protocol.store import MemoryStore
from tests.escrow.stories import claimed, dispute, funded, open_escrow


class CountingStore(MemoryStore):
    def __init__(self, tables):
        super().__init__()
        self.tables.update(tables)
        self.reads = self.writes = 0

    def get(self, table, key):
        self.reads += 1
        return super().get(table, key)

    def scan(self, *arguments, **options):
        rows = super().scan(*arguments, **options)
        self.reads += len(rows)
        return rows

    def apply(self, writes):
        self.writes += len(writes)
        super().apply(writes)


ENDINGS = {
    "confirm": lambda world, trade: world.do("buyer", Confirm(trade)),
    "cancel": lambda world, trade: world.do("seller", Cancel(trade)),
    "time lock": lambda world, trade: world.wait("10d"),
    "ruling": lambda world, trade: world.rule(
        dispute(world, "a", trade), Decision.REJECT, slash=7, end_escrow=EscrowEnd.CANCEL
    ),
}


def unsigned(world, signer, actions):
    """The ledger takes operations that are verified already, so the crowd needs no real keys."""
    keyed = tuple(Keyed(str(number), action) for number, action in enumerate(actions))
    return Operation(sha256(signer).digest(), signer, world.ledger.epoch, 0, keyed, b"")


def records_touched(depositors):
    world = funded()
    trade = open_escrow(world, 10, mode="group", bond=10, slash_on_cancel_ppm=500_000, deposits={"a": 50})
    crowd = [number.to_bytes(32) for number in range(1, depositors)]
    issuer = world.state.policy.asset("credit").issuer
    world.commit(unsigned(world, issuer, [Issue("credit", each, 3) for each in crowd]))
    world.commit(*(unsigned(world, each, [Deposit(trade, 3)]) for each in crowd))
    assert world.state.need(ESCROWS, trade).depositors == depositors

    counts, deposited = {}, world.store
    for name, end in ENDINGS.items():
        store = world.store = CountingStore(deposited.copy().tables)
        world.restart()
        world.timestamp_ms = world.state.timestamp_ms
        for step in (end, lambda world, trade: claimed(world, "a", trade)):
            store.reads = store.writes = 0
            step(world, trade)
            counts.setdefault(name, []).append((store.reads, store.writes))
    return counts


def test_settling_and_claiming_touch_as_many_records_for_10_000_depositors_as_for_10():
    few = records_touched(10)
    assert all(reads and writes for steps in few.values() for reads, writes in steps)
    assert records_touched(10_000) == few
