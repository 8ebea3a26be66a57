"""On any history, at any date, every agent's statement agrees with the ledger's own tables."""

from collections import Counter
from itertools import pairwise

import pytest

from refundnet.api.books import unclaimed_page
from refundnet.api.parameters import PageRequest
from refundnet.views.payments import DebtSide
from refundnet_protocol.indexes import indexer
from refundnet_protocol.indexes.books import escrows, journal
from refundnet_protocol.indexes.books.movements import MovementKind
from refundnet_protocol.indexes.indexer import Indexer, Sources
from refundnet_protocol.indexes.references import trades_with
from refundnet_protocol.indexes.table import INDEXES
from refundnet_protocol.ledger.records import TRADES, TRADES_BY_PARTY, trades_of
from refundnet_protocol.ledger.trades import canonical_reference
from refundnet_testnet.workload import solo
from refundnet_testnet.workload.versions import Versions
from tests.books.reading import (
    assert_adds_up,
    figures,
    forget_indexes,
    index,
    ledger_figures,
    statement,
    units,
)
from tests.ledger.test_random_walks import Walk

GONE_BACK = ("refund_sent", "settlement_sent", "award_sent", "sale_cancelled")


class Auditor:
    """Indexes each commit as a node does, and notes the ledger's figures now and then."""

    def __init__(self, every):
        self.every, self.times, self.noted, self.indexer = every, {}, {}, None

    def before(self, ledger, next_ms):
        """All that is earlier than the next commit's time has happened."""
        state = ledger.state
        is_due = state.height >= self.every * (len(self.noted) + 1)
        if is_due and next_ms > state.timestamp_ms:
            self.noted[next_ms] = ledger_figures(state)

    def after(self, ledger, done):
        state = ledger.state
        self.times[done.height] = state.timestamp_ms
        if self.indexer is None or self.state is not state or done.height % 50 == 0:
            self.state, self.indexer = state, Indexer(state.store, INDEXES, Sources(state, self.times.get))
        writes = self.indexer.step(done.entries)
        state.store.apply(ledger.take_writes() + writes)

    def check(self, ledger, monkeypatch):
        """Returns the kinds of movement that it saw."""
        state, seen = ledger.state, set()
        index(ledger, self.times.get)
        self.noted[None] = ledger_figures(state)
        agents = {key[:32] for key, _ in state.walk(TRADES_BY_PARTY)} | set(self.noted[None])
        whole = {agent: statement(ledger, agent) for agent in agents}
        for agent in agents:
            rows = []
            for start_ms, end_ms in pairwise([None, *self.noted]):
                found = statement(ledger, agent, start_ms, end_ms, limit=23)
                assert figures(state, found, "closing") == self.noted[end_ms][agent]
                assert start_ms is None or figures(state, found, "opening") == self.noted[start_ms][agent]
                assert_adds_up(state, found)
                rows += found.rows
            assert tuple(sorted(rows, key=lambda row: row.asset)) == whole[agent].rows
            seen |= {row.kind for row in rows}
            check_lists(state, agent, self.noted[None][agent])
        check_trades(state, [row for each in whole.values() for row in each.rows])

        # A node that builds its index later, in other steps and from today's tables, has the same books.
        forget_indexes(state.store)
        with monkeypatch.context() as patch:
            patch.setattr(indexer, "_PAGE_ENTRIES", 37)
            patch.setattr(escrows, "_DEPOSITORS_PER_STEP", 1)
            patch.setattr(journal, "_MOST_CACHED_BOOKS", 3)
            patch.setattr(journal, "_MOVEMENTS_PER_ROW", 3)
            index(ledger, self.times.get)
        assert {agent: statement(ledger, agent) for agent in agents} == whole
        return seen


def check_trades(state, rows):
    """Each refund, released or not, is counted once."""
    gone = Counter()
    for row in rows:
        if row.kind in GONE_BACK:
            gone[row.trade] += units(state, row.asset, row.amount)
    for _, trade in state.walk(TRADES):
        is_unsold_auction = trade.terms.escrow and trade.payer is None
        assert gone[trade.id.hex()] == (0 if is_unsold_auction else trade.returned)


def check_lists(state, agent, expected):
    for side in DebtSide:
        listed = Counter()
        for each in unclaimed_page(state, agent, side, PageRequest(None, 1000)).items:
            listed[each.asset, f"{side}_unclaimed"] += units(state, each.asset, each.amount)
        assert listed == {key: amount for key, amount in expected.items() if key[1] == f"{side}_unclaimed"}
    trades = trades_of(state, agent, limit=10_000)
    for wanted in {canonical_reference(each.reference) for each in trades}:
        same = [each for each in trades if canonical_reference(each.reference) == wanted]
        assert trades_with(state, agent, wanted, range(state.log_length), 10_000) == same


def check_walk(seed, version, steps, monkeypatch):
    auditor = Auditor(every=steps // 3)

    class Audited(Walk):
        def commit(self, operations, later_ms=0):
            auditor.before(self.ledger, self.timestamp_ms + later_ms)
            done = super().commit(operations, later_ms)
            auditor.after(self.ledger, done)
            return done

    walk = Audited(seed, version)
    for _ in range(steps):
        walk.step()
    return auditor.check(walk.ledger, monkeypatch)


def check_solo(seed, versions, duration_ms, monkeypatch):
    auditor = Auditor(every=duration_ms // 500)

    class Audited(solo.Solo):
        def commit(self, operations, next_ms):
            auditor.before(self.ledger, self._last_ms)
            done = super().commit(operations, next_ms)
            auditor.after(self.ledger, done)
            return done

    with monkeypatch.context() as patch:
        patch.setattr(solo, "Solo", Audited)
        history = solo.run_solo(seed, duration_ms, versions=versions)
    assert history.ledger.state.rules.version == versions.last
    return auditor.check(history.ledger, monkeypatch)


@pytest.mark.parametrize(("seed", "version"), [(1, 1), (2, 2), (3, 2)])
def test_statements_agree_with_the_ledger_on_a_random_walk(seed, version, monkeypatch):
    assert len(check_walk(seed, version, 600, monkeypatch)) > 12


def test_statements_agree_with_the_ledger_across_the_switch_of_versions(monkeypatch):
    assert len(check_solo(1, Versions(1, 2), 60_000, monkeypatch)) > 12


@pytest.mark.long
def test_every_kind_of_movement_agrees_with_the_ledger_on_many_histories(monkeypatch):
    seen = set()
    for seed in range(10, 50):
        seen |= check_walk(seed, 1 + seed % 2, 500, monkeypatch)
    for seed, versions in enumerate([Versions(1, 1), Versions(1, 2), Versions(2, 2)] * 2, 10):
        seen |= check_solo(seed, versions, 90_000, monkeypatch)
    assert set(MovementKind) - seen == set()
