"""What a statement says of each kind of business, and what it costs."""

import pytest

from refundnet.api.parameters import PageRequest
from refundnet.api.periods import entries_within
from refundnet.api.problems import Refusal
from refundnet.api.statements import draw_up
from refundnet.periods import Bounds
from refundnet_protocol.consensus import archive
from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.indexes.books import escrows
from refundnet_protocol.indexes.books.index import BOOKS
from refundnet_protocol.indexes.dates import DATES
from refundnet_protocol.indexes.table import INDEXES
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.escrow.actions import Confirm, Deposit
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.payments.attempts import Observe
from refundnet_protocol.ledger.payments.creditor import Acknowledge
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.refunds.metadata import Tag
from refundnet_protocol.operation import Keyed, sign_operation
from refundnet_protocol.store import MemoryStore
from tests.books.reading import assert_adds_up, figures, index, ledger_figures, statement
from tests.consensus.nets import OFTEN, Net
from tests.escrow.stories import dispute, funded, open_escrow
from tests.ledger.world import World, agent, key_of


def books(world, name, start_ms=None, end_ms=None):
    index(world.ledger)
    found = statement(world.ledger, agent(name), start_ms, end_ms)
    assert_adds_up(world.state, found)
    if end_ms is None:
        assert figures(world.state, found, "closing") == ledger_figures(world.state)[agent(name)]
    return found


def lines(found):
    return [(row.kind, row.amount, row.changes) for row in found.rows]


def test_a_refund_is_owed_from_its_approval_until_its_payout_is_acknowledged():
    world = World()
    trade = world.trade("buyer", "seller", 100, reference="order-7")
    refund = world.do("seller", Refund(trade, 30, reason="late", metadata=(Tag("ticket", "9"),)))
    world.wait("1d")
    payout = world.claim("buyer", trade).detail.payout
    world.do("buyer", Acknowledge(payout))
    assert lines(books(world, "seller")) == [
        ("sale", "100", {}),
        ("refund_sent", "30", {"owes_unclaimed": "30"}),
        ("claim_against", "30", {"owes_unclaimed": "-30", "owes_payable": "30"}),
        ("payout_sent", "30", {"owes_payable": "-30"}),
    ]
    first_day = books(world, "buyer", None, DAY_MS)
    assert (first_day.final, first_day.assets[0].closing.owed_unclaimed) == (True, "30")
    row = first_day.rows[-1]
    assert (row.receipt, row.reason, row.metadata) == (refund.id, "late", {"ticket": "9"})
    rows = books(world, "buyer").rows
    assert {(row.counterpart, row.reference, row.trade) for row in rows} == {
        (key_of("seller").id, "order-7", trade.hex())
    }
    assert [row.payout for row in rows] == [None, None, payout.hex(), payout.hex()]


def test_a_released_refund_counts_once_on_the_day_of_its_release():
    world = World(bound=50)
    held = world.edge("seller", "buyer", 80)
    world.wait("1d")
    world.rule(held.detail.case, Decision.RELEASE)
    assert lines(books(world, "seller", None, DAY_MS)) == [("sale", "80", {}), ("refund_held", "80", {})]
    (row,) = books(world, "seller", DAY_MS).rows
    assert (row.kind, row.amount, row.receipt, row.case) == (
        "refund_sent",
        "80",
        held.id,
        held.detail.case.hex(),
    )


def test_a_debt_comes_back_when_the_report_that_closed_it_is_withdrawn():
    world = World()
    trade = world.trade("buyer", "seller", 100)
    case = dispute(world, "buyer", trade)
    for name in ("buyer", "seller"):
        world.do(name, Settle(case, 40))
    payout = world.claim("buyer", trade).detail.payout
    world.do("seller", Observe(payout, 0, RailStatus.PAID))
    world.wait("90d")
    world.do("seller", Observe(payout, 0, RailStatus.FAILED, correction=True))
    kinds = [row.kind for row in books(world, "seller").rows]
    assert kinds == ["sale", "settlement_sent", "claim_against", "payout_sent", "payout_reopened"]


def test_an_award_takes_what_the_seller_has_not_claimed_and_then_its_balance():
    world = funded()
    trade = open_escrow(world, 100, bond=10)
    world.refund("seller", trade, 20)
    world.do("buyer", Confirm(trade))
    world.rule(dispute(world, "buyer", trade), Decision.AWARD, award=50)
    world.claim("seller", trade)
    assert lines(books(world, "seller")) == [
        ("bond", "10", {"balance": "-10", "locked": "10"}),
        ("sale", "100", {}),
        ("refund_sent", "20", {}),
        ("escrow_earned", "80", {"claimable": "80"}),
        ("bond_returned", "10", {"locked": "-10", "claimable": "10"}),
        ("award_sent", "50", {"claimable": "-50"}),
        ("claim", "40", {"claimable": "-40", "balance": "40"}),
    ]
    claimed_first = open_escrow(world, 100)
    world.do("buyer", Confirm(claimed_first))
    world.claim("seller", claimed_first)
    world.rule(dispute(world, "buyer", claimed_first), Decision.AWARD, award=7)
    assert lines(books(world, "seller"))[-1] == ("award_sent", "7", {"balance": "-7"})


def test_a_large_group_is_posted_in_bounded_steps_and_no_statement_shows_half_of_it(monkeypatch):
    monkeypatch.setattr(escrows, "_DEPOSITORS_PER_STEP", 4)
    members = [f"member{number}" for number in range(19)]
    world = World(balances=dict.fromkeys([*members, "seller"], 100))
    trade = open_escrow(world, 100, mode="group")
    for name in members:
        world.do(name, Deposit(trade, 7))
    index(world.ledger)
    world.do("buyer", Confirm(trade))
    world.refund("seller", trade, 50)
    with pytest.raises(Refusal, match="has indexed"):
        statement(world.ledger, agent("seller"))
    steps = index(world.ledger, indexes=[BOOKS])
    assert len(steps) == 10 and max(map(len, steps)) <= 2 * (4 + 1) + 3
    shares = [row for name in members for row in books(world, name).rows if row.kind == "refund_received"]
    assert sum(int(row.amount) for row in shares) == 50


def test_pages_of_an_open_period_cover_the_same_entries_while_the_log_grows():
    world = funded()
    for _ in range(3):
        world.do("a", Give("credit", agent("a"), 1))
    index(world.ledger)
    page = draw_up(world.state, world.genesis, agent("a"), Bounds(), PageRequest(None, 3))
    world.do("a", Give("credit", agent("b"), 5))
    index(world.ledger)
    rest = draw_up(world.state, world.genesis, agent("a"), Bounds(), PageRequest(page.next, 3))
    assert [row.kind for row in page.rows + rest.rows] == ["gift_sent", "gift_received"] * 3
    assert (rest.assets, rest.next, rest.final) == (page.assets, None, False)
    with pytest.raises(Malformed, match="as it came"):
        draw_up(world.state, world.genesis, agent("a"), Bounds(), PageRequest("7", 3))


def test_a_movement_stays_on_its_own_date_when_false_clocks_are_corrected():
    world, receipts = funded(), {}
    for day, amount in ((1, 1), (400, 2), (2, 4), (401, 8)):
        world.wait(day * DAY_MS - world.timestamp_ms)
        receipts[day] = world.do("a", Give("credit", agent("b"), amount)).sequence
    assert [row.amount for row in books(world, "a", DAY_MS, 3 * DAY_MS).rows] == ["1", "4"]
    late = books(world, "a", 400 * DAY_MS)
    assert (late.assets[0].opening.balance, [row.amount for row in late.rows]) == ("995", ["2", "8"])
    parts = entries_within(world.state, Bounds(400 * DAY_MS), None)
    assert [sequence for part in parts for sequence in part] == [receipts[400], receipts[401]]


def test_an_undated_movement_counts_at_the_last_known_time_and_the_statement_says_when_that_matters():
    world, times = funded(protocol_version=1), {}
    for day, is_known in ((1, False), (10, True), (20, False), (30, True)):
        world.wait(day * DAY_MS - world.timestamp_ms)
        height = world.do("a", Give("credit", agent("b"), day)).height
        times[height] = day * DAY_MS if is_known else None
    index(world.ledger, times.get, [DATES])
    index(world.ledger, indexes=INDEXES)

    def summary(first_day, end_day, name="a"):
        found = books(world, name, first_day and first_day * DAY_MS, end_day and end_day * DAY_MS)
        return found.exact, [(row.amount, row.timestamp_ms is not None) for row in found.rows]

    assert summary(None, None) == (True, [("1", False), ("10", True), ("20", False), ("30", True)])
    assert summary(5, 15) == (False, [("10", True), ("20", False)])
    assert summary(31, None) == summary(5, 15, "c") == (True, [])


@pytest.mark.parametrize("version", [1, 2])
def test_a_pruned_node_and_one_that_took_a_snapshot_give_the_same_books(version):
    net = Net(policy=OFTEN, keep_ms=0, version=version)
    world = World()
    world.genesis = net.genesis
    asset = net.genesis.policy.assets[0].name
    signed = world.signed_trade("buyer", "seller", 9, asset=asset)
    actions = [Keyed("sale", RecordTrade(signed)), Keyed("refund", Refund(signed.trade.id, 4))]
    operation = sign_operation(
        key_of("seller"), net.genesis.network, nonce=bytes(16), epoch=0, seen=0, actions=actions
    )
    net.decide(0)
    net.machines[0].submit([operation])
    net.wait(lambda: net.judged(operation))
    height = net.status(0).height
    net.wait(lambda: all(archive.pruned_height(net.store(node)) > height for node in range(3)), 120_000)
    net.wipe(3)
    net.wait_ready([3])
    assert "took_snapshot" in net.events(3)

    pruned, restored = (statement(net.replica(node).ledger, agent("seller")) for node in (0, 3))
    assert [row.kind for row in pruned.rows] == ["sale", "refund_sent"]
    assert (restored.assets, lines(restored)) == (pruned.assets, lines(pruned))
    at_ms = pruned.rows[0].timestamp_ms
    pruned, restored = (statement(net.replica(node).ledger, agent("seller"), at_ms) for node in (0, 3))
    assert (pruned.exact, len(pruned.rows)) == (True, 2)
    # Under version 1 only the commits had the date, and a snapshot has none of them.
    assert (restored.exact, len(restored.rows)) == ((False, 0) if version == 1 else (True, 2))
    assert restored.assets[0].closing == pruned.assets[0].closing


class CountingStore(MemoryStore):
    reads = 0

    def get(self, table, key):
        self.reads += 1
        return super().get(table, key)

    def scan(self, *arguments, **options):
        rows = super().scan(*arguments, **options)
        self.reads += 1 + len(rows)
        return rows


def reads_of_a_day(rows_that_day, other_rows):
    world = World(store=CountingStore(), balances={"a": 10**6})
    for count in (other_rows // 2, rows_that_day, other_rows // 2):
        for _ in range(count):
            world.do("a", Give("credit", agent("b"), 1))
            index(world.ledger)
        world.wait("1d")
    world.store.reads = 0
    assert len(statement(world.ledger, agent("a"), DAY_MS, 2 * DAY_MS).rows) == rows_that_day
    return world.store.reads


def test_reads_follow_the_periods_rows_and_not_the_logs_length():
    short, long, busy = reads_of_a_day(20, 64), reads_of_a_day(20, 2048), reads_of_a_day(120, 64)
    # Each doubling of the log adds one read to the search for each end of the period.
    assert long <= short + 2 * 6
    assert 100 <= busy - short <= 3 * 100


def test_a_refund_writes_five_small_rows_and_refunds_in_one_step_share_four_of_them():
    world = World()
    trades = [world.trade("buyer", "seller", 5000) for _ in range(51)]
    index(world.ledger)

    def written(some):
        world.commit(world.sign("seller", *(Refund(trade, 2500) for trade in some)))
        rows = [row for step in index(world.ledger) for row in step if row[0] != "local_cursors"]
        return len(rows), sum(len(key) + len(value) for _, key, value in rows)

    (rows, size_bytes), (shared_rows, shared_bytes) = written(trades[:1]), written(trades[1:])
    assert (rows, shared_rows) == (5, 54)
    assert size_bytes <= 150 and shared_bytes <= 50 * 43
