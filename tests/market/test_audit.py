"""Each of the market's checks passes on true books, and fails on the fault that it is there for."""

from contextlib import ExitStack
from dataclasses import replace
from decimal import Decimal

import pytest

from refundnet import Agent
from refundnet.rails.evm import deposit
from refundnet_testnet.market.audit import audit, read_books
from refundnet_testnet.market.cast import SPONSORS, Fate, Order, draw_cast
from tests.fixtures import make_trade
from tests.rails.test_issuer import Bank

ORDER = Order("ann", "shop", "6", Fate.BROKEN, back="2", reference="lamp")


class Day:
    """Ann deposits 3, locks 1 of that, and gets 2 back on a lamp of 6. Books are read along the way."""

    def __init__(self, bank):
        self.bank, issuer = bank, bank.issuer()
        (ann, purse, anns_rail), (shop, till, shops_rail) = bank.holder("10"), bank.holder("10")
        self.holders = {"ann": (ann, purse, "10"), "shop": (shop, till, "10")}
        self.holders["issuer"] = bank.client, bank.reserve, "0"
        deposit(ann, anns_rail, "3", reference="top-up")
        issuer.run_once()
        job = shop.offer_escrow(payer=ann.id, amount="1", asset="usdc", reference="job", time_lock="7d")
        ann.accept(job)
        bank.chain.transfer(purse, till.address, "6")
        trade = make_trade(ann, shop, "6", asset="usdc", reference="lamp", paying_address=purse.address)
        shop.refund(trade, "2", idempotency_key="broken")
        self.unclaimed = self.read()
        buyer, seller = Agent(ann, rail=anns_rail, on_escrow=lambda trade: True), Agent(shop, rail=shops_rail)
        buyer.run_once()
        self.unpaid = self.read()
        for agent in (seller, buyer):
            agent.run_once()
        self.closed = self.read()
        bank.chain.transfer(till, purse.address, "2")
        self.paid_twice = self.read()
        bank.chain.transfer(purse, till.address, "2")
        bank.chain.transfer(bank.reserve, bank.chain.account().address, "1")
        self.robbed = self.read()

    def read(self):
        nodes, balance = [self.bank.node.client()] * 2, self.bank.chain.balance
        return {
            name: read_books(nodes, name, client.id, opening_tokens=opening, tokens=balance(account.address))
            for name, (client, account, opening) in self.holders.items()
        }


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    with ExitStack() as stack:
        return Day(Bank(stack, tmp_path_factory.mktemp("audit")))


def faults(books, order=ORDER):
    checks = audit(list(books.values()), [order], books["issuer"])
    return {check.name: list(check.faults) for check in checks if check.faults}


def with_shops_rows(books, change, nodes=(0, 1)):
    statements = [
        replace(each, rows=tuple(change(each.rows))) if node in nodes else each
        for node, each in enumerate(books["shop"].statements)
    ]
    return {**books, "shop": replace(books["shop"], statements=tuple(statements))}


def test_closed_books_pass(day):
    assert faults(day.closed) == {}


def test_a_task_that_is_left_fails_and_open_books_still_add_up(day):
    assert faults(day.unclaimed) == {
        "tasks": ["ann: its claim task waits, on lamp", "ann: its escrow task waits, on job"]
    }
    assert faults(day.unpaid) == {
        "tasks": ["shop: its debt task waits, on lamp", "shop: its claim task waits, on job"]
    }


def test_a_refund_that_is_paid_twice_fails(day):
    assert faults(day.paid_twice) == {
        "tokens": [
            "ann: it holds 5 tokens, and 3 by its statement",
            "shop: it holds 12 tokens, and 14 by its statement",
        ]
    }


def test_tokens_that_leave_the_reserve_fail(day):
    assert faults(day.robbed) == {
        "tokens": ["issuer: it holds 2 tokens, and 3 by its statement"],
        "reserve": ["it holds 2 tokens, and the statements have 3 of ledger money"],
    }


@pytest.mark.parametrize("copies", [0, 2])
def test_a_statement_that_loses_or_repeats_any_row_fails(day, copies):
    rows = day.closed["shop"].statements[0].rows
    assert len(rows) >= 6
    for at in range(len(rows)):
        changed = [*rows[:at], *[rows[at]] * copies, *rows[at + 1 :]]
        assert "ledger" in faults(with_shops_rows(day.closed, lambda _, changed=changed: changed)), rows[at]


def test_a_statement_that_differs_from_the_ledgers_figure_or_between_nodes_fails(day):
    shop = day.closed["shop"]
    richer = replace(shop, figures={**shop.figures, "balance": Decimal(2)})
    assert faults({**day.closed, "shop": richer}) == {
        "ledger": ["shop: balance is 2 on the ledger, 1 at closing and 1 by the rows"]
    }
    assert faults(with_shops_rows(day.closed, lambda rows: rows[1:], nodes=[1])) == {
        "ledger": ["shop: node 1 gives another statement than node 0"]
    }


def test_an_order_that_ends_otherwise_than_planned_fails(day):
    assert faults(day.closed, replace(ORDER, back="1")) == {
        "orders": ["lamp should have 1 of 6 back, and has 2 of 6 back"]
    }
    assert "no trade" in faults(day.closed, replace(ORDER, reference="desk"))["orders"][0]


def test_a_seed_fixes_a_cast_of_thirty_under_four_sponsors():
    cast = draw_cast(1)
    assert cast == draw_cast(1) != draw_cast(2)
    assert (len(cast.traders), {part.sponsor for part in cast.traders}) == (30, set(SPONSORS))
    assert {order.fate for order in cast.orders} == set(Fate)
