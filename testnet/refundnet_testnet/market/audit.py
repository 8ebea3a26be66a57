"""Holds each agent's statement against the ledger's other views, and against the token's contract.

- `tasks`: nothing waits for any agent, sponsor, arbiter or the issuer.
- `ledger`: all nodes give the same statement, and its rows add up to the agent's balance, escrows, claims,
  debts and each of its trades.
- `tokens`: an agent's first tokens and the rows that move tokens add up to its balance in the contract.
- `reserve`: the reserve's tokens equal the statements' ledger money and unpaid redemptions.
- `orders`: each order was recorded once, and got back what the seed planned.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal

from refundnet import Client
from refundnet.views.books import Statement, StatementRow
from refundnet.views.payments import Debt
from refundnet.views.tasks import Task
from refundnet.views.trades import TradeRecord
from refundnet_testnet.market.cast import ASSET, Order

# What the ledger counts as gone back on a trade.
_RETURNS = (
    *(f"{kind}_{way}" for kind in ("refund", "settlement", "award") for way in ("sent", "received")),
    "sale_cancelled",
    "purchase_cancelled",
)
# How a row moves its agent's tokens. A sale or a purchase does so only if it is no escrow.
_TOKENS = {
    "sale": 1,
    "purchase": -1,
    "payout_received": 1,
    "payout_sent": -1,
    "issue": 1,
    "issue_received": -1,
}


@dataclass(frozen=True)
class Books:
    """One agent's. `statements` has each node's, and `figures` what the ledger's other views add up to."""

    name: str
    id: str
    tasks: tuple[Task, ...]
    statements: tuple[Statement, ...]
    figures: Mapping[str, Decimal]
    trades: tuple[TradeRecord, ...]
    opening_tokens: Decimal
    tokens: Decimal

    @property
    def rows(self) -> list[StatementRow]:
        return [row for row in self.statements[0].rows if row.asset == ASSET]

    @property
    def closing(self) -> dict[str, Decimal]:
        return self._figures("closing")

    @property
    def opening(self) -> dict[str, Decimal]:
        return self._figures("opening")

    def _figures(self, end: str) -> dict[str, Decimal]:
        stated = {each.asset: asdict(each)[end] for each in self.statements[0].assets}.get(ASSET, {})
        return {name: Decimal(stated.get(name, 0)) for name in self.figures}


@dataclass(frozen=True)
class Check:
    """`claim` is true of the market unless there are `faults`."""

    name: str
    claim: str
    faults: tuple[str, ...]


def read_books(nodes: Sequence[Client], name: str, id: str, *, opening_tokens: str, tokens: str) -> Books:
    """The ledger must be at rest, and every node up to date."""
    node, trades = nodes[0], tuple(each for each in nodes[0].trades(id) if each.asset == ASSET)

    def payable(debts: Iterable[Debt]) -> Decimal:
        return _sum(each.amount for each in debts if each.asset == ASSET and each.state)

    def unclaimed(side: str) -> Decimal:
        return _sum(each.amount for each in node.unclaimed(id, side=side) if each.asset == ASSET)

    escrows = [node.escrow(trade) for trade in trades if trade.kind == "escrow"]
    live = [each for each in escrows if each.state in ("ACTIVE", "RESOLVING")]
    figures = {
        "balance": Decimal(node.balances(id).get(ASSET, 0)),
        "locked": _sum(each.bond if each.payee == id else each.deposited for each in live),
        "claimable": _sum(e.amount for e in node.claimable(id) if e.asset == ASSET and e.ledger_money),
        "owes_unclaimed": unclaimed("owes"),
        "owed_unclaimed": unclaimed("owed"),
        "owes_payable": payable(node.owes(id)),
        "owed_payable": payable(node.owed(id)),
    }
    return Books(
        name=name,
        id=id,
        tasks=tuple(node.tasks(id)),
        statements=tuple(each.statement(id) for each in nodes),
        figures=figures,
        trades=trades,
        opening_tokens=Decimal(opening_tokens),
        tokens=Decimal(tokens),
    )


def audit(everyone: Sequence[Books], orders: Iterable[Order], reserve: Books) -> list[Check]:
    def of_each(find: Callable[[Books], Iterable[str]]) -> tuple[str, ...]:
        return tuple(f"{books.name}: {fault}" for books in everyone for fault in find(books))

    return [
        Check("tasks", "No task is left.", of_each(_tasks_left)),
        Check("ledger", "Every statement agrees with the ledger, on every node.", of_each(_against_ledger)),
        Check("tokens", "Every statement agrees with the token's balances.", of_each(_against_tokens)),
        Check(
            "reserve", "The reserve holds a token for all ledger money.", tuple(_backing(everyone, reserve))
        ),
        Check(
            "orders",
            "Every order was sold once, and got back what it should.",
            tuple(_ends(everyone, orders)),
        ),
    ]


def _tasks_left(books: Books) -> Iterator[str]:
    for task in books.tasks:
        yield f"its {task.kind} task waits, on {task.reference or task.id}"


def _against_ledger(books: Books) -> Iterator[str]:
    first = books.statements[0]
    for node, other in enumerate(books.statements):
        if (other.assets, other.rows) != (first.assets, first.rows):
            yield f"node {node} gives another statement than node 0"
    opening, closing, rows = books.opening, books.closing, books.rows
    for figure, amount in books.figures.items():
        added = opening[figure] + _sum(row.changes.get(figure, "0") for row in rows)
        if not added == closing[figure] == amount:
            yield f"{figure} is {amount} on the ledger, {closing[figure]} at closing and {added} by the rows"
    stated = defaultdict[tuple[str | None, str], Decimal](Decimal)
    for row in rows:
        if row.kind in ("sale", "purchase"):
            stated[row.trade, "was sold for"] += Decimal(row.amount)
        elif row.kind in _RETURNS:
            stated[row.trade, "has returned"] += Decimal(row.amount)
    for trade in books.trades:
        for what, recorded in (("was sold for", trade.amount), ("has returned", trade.returned)):
            if (amount := stated.pop((trade.id, what), Decimal())) != Decimal(recorded):
                yield f"{trade.reference} {what} {recorded} on the ledger, and {amount} by the rows"
    for id, _ in stated:
        yield f"the rows have trade {id}, and the ledger has not"


def _against_tokens(books: Books) -> Iterator[str]:
    escrows = {trade.id for trade in books.trades if trade.kind == "escrow"}
    moved = sum(
        _TOKENS.get(row.kind, 0) * Decimal(row.amount)
        for row in books.rows
        if not (row.kind in ("sale", "purchase") and row.trade in escrows)
    )
    if (stated := books.opening_tokens + moved) != books.tokens:
        yield f"it holds {books.tokens} tokens, and {stated} by its statement"


def _backing(everyone: Sequence[Books], reserve: Books) -> Iterator[str]:
    money = sum(books.closing[name] for books in everyone for name in ("balance", "locked", "claimable"))
    if (due := money + reserve.closing["owes_payable"]) != reserve.tokens:
        yield f"it holds {reserve.tokens} tokens, and the statements have {due} of ledger money"


def _ends(everyone: Sequence[Books], orders: Iterable[Order]) -> Iterator[str]:
    """The ledger and the books could agree on a refund that was made twice, or never."""
    by_name = {books.name: books for books in everyone}
    for order in orders:
        buyer = by_name[order.buyer]
        found = [
            (Decimal(t.amount), Decimal(t.returned)) for t in buyer.trades if t.reference == order.reference
        ]
        if found != [(Decimal(order.price), Decimal(order.back))]:
            ended = " and ".join(f"{returned} of {amount} back" for amount, returned in found) or "no trade"
            yield f"{order.reference} should have {order.back} of {order.price} back, and has {ended}"


def _sum(amounts: Iterable[str]) -> Decimal:
    return sum(map(Decimal, amounts), Decimal())
