"""Statements from a bare ledger, and the same figures from the ledger's own tables."""

from collections import Counter, defaultdict
from dataclasses import asdict, replace

from refundnet.api.parameters import PageRequest
from refundnet.api.statements import draw_up
from refundnet.periods import Bounds
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.indexes.indexer import Indexer, Sources
from refundnet_protocol.indexes.table import INDEXES
from refundnet_protocol.ledger import claims, money
from refundnet_protocol.ledger.escrow.records import DEPOSITS, ESCROWS
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_protocol.ledger.records import TRADES


def index(ledger, commit_time_ms=lambda height: None, indexes=INDEXES):
    """Catch up, as a node does after a snapshot. Returns the writes of each step."""
    store, steps = ledger.state.store, []
    store.apply(ledger.take_writes())
    indexer = Indexer(store, indexes, Sources(ledger.state, commit_time_ms))
    while indexer.is_behind:
        steps.append(indexer.step([]))
        store.apply(steps[-1])
    return steps


def forget_indexes(store):
    local = [(table, key, None) for table, rows in store.tables.items() if "local_" in table for key in rows]
    store.apply(local)


def statement(ledger, agent, start_ms=None, end_ms=None, limit=1000):
    rows, after = [], None
    while True:
        page = draw_up(
            ledger.state, ledger.genesis, agent, Bounds(start_ms, end_ms), PageRequest(after, limit)
        )
        rows += page.rows
        if not (after := page.next):
            return replace(page, rows=tuple(rows))


def units(state, asset, amount):
    size = parse_amount(amount.removeprefix("-"), state.policy.asset(asset).decimals, allow_zero=True)
    return -size if amount.startswith("-") else size


def figures(state, found, end):
    """A statement's `opening` or `closing` figures that are not zero, by asset and name."""
    return {
        (each.asset, name): units(state, each.asset, amount)
        for each in found.assets
        for name, amount in asdict(getattr(each, end)).items()
        if amount != "0"
    }


def assert_adds_up(state, found):
    total = Counter(figures(state, found, "opening"))
    for row in found.rows:
        for name, change in row.changes.items():
            total[row.asset, name] += units(state, row.asset, change)
    assert {key: amount for key, amount in total.items() if amount} == figures(state, found, "closing")


def ledger_figures(state):
    """By agent, in the form of `figures`."""
    found = defaultdict(Counter)
    for key, holding in state.walk(money.BALANCES):
        found[key[:32]][key[32:].decode(), "balance"] += holding.amount
    for _, trade in state.walk(TRADES):
        escrow, asset = state.get(ESCROWS, trade.id), trade.asset
        deposits = dict(state.walk(DEPOSITS, trade.id))
        if escrow is None:
            if trade.unclaimed:
                found[trade.refunder][asset, "owes_unclaimed"] += trade.unclaimed
                found[trade.other_party(trade.refunder)][asset, "owed_unclaimed"] += trade.unclaimed
        elif escrow.has_ended:
            found[trade.payee][asset, "locked"] += trade.held.amount if trade.held else 0
            for agent in {*trade.parties, *deposits}:
                found[agent][asset, "claimable"] += claims.entitlement(state, trade, agent).amount
        else:
            found[trade.payee][asset, "locked"] += escrow.bond
            for agent, each in deposits.items():
                found[agent][asset, "locked"] += each.amount
    for _, payment in state.walk(PAYMENTS):
        if payment.facts.payout and payment.facts.payout.is_owed:
            found[payment.owner][payment.asset, "owes_payable"] += payment.facts.amount
            if payment.creditor:
                found[payment.creditor][payment.asset, "owed_payable"] += payment.facts.amount
    return defaultdict(dict, {agent: dict(+each) for agent, each in found.items()})
