"""The invariants of ledger money, escrow and claims."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from refundnet_protocol.ledger import money, reserves
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.escrow.records import DEPOSITS, ESCROWS, depositor_share
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import EscrowMode, Trade
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book


def money_held(state: State) -> Counter[str]:
    """By asset: balances, deposits, bonds, pots, reserves, and what is unclaimed or awaits a proof."""
    held: Counter[str] = Counter()
    for key, holding in state.walk(money.BALANCES):
        held[key[32:].decode()] += holding.amount
    for key, sender in state.walk(reserves.SENDERS):
        held[key[42:].decode()] += sender.waiting
    for trade, escrow in state.walk(ESCROWS):
        record = state.need(TRADES, trade)
        if escrow.has_ended:
            shares = sum(depositor_share(escrow, *each) for each in state.walk(DEPOSITS, trade))
            reserved = record.held.amount if record.held else 0
            held[record.asset] += shares + escrow.payee_unclaimed + record.unclaimed + reserved
        else:
            held[record.asset] += escrow.deposited + escrow.bond
    return held


def money_conserved(history: History) -> Iterator[str]:
    """Balances, deposits, bonds, pots and unclaimed amounts add up to what was issued and not redeemed."""
    if history.ledger is None or not history.ledger.height:
        return
    issued: Counter[str] = Counter()
    for _, asset, amount in history.genesis.balances:
        issued[asset] += amount
    for receipt in history.receipts():
        if receipt.verdict is Verdict.ISSUED and receipt.height <= history.ledger.height:
            issued[action_of(receipt).asset] += action_of(receipt).amount
        elif receipt.verdict is Verdict.REDEEMED and receipt.height <= history.ledger.height:
            issued[action_of(receipt).asset] -= action_of(receipt).amount
    held = money_held(history.ledger.state)
    for asset in sorted({*issued, *held}):
        if held[asset] != issued[asset]:
            yield f"the ledger holds {held[asset]} of {asset}, but {issued[asset]} was issued"


def balances_follow_the_log(history: History) -> Iterator[str]:
    """No money moves unasked: the book changes a balance only where an action or a ruling says so."""
    book = Book(history)
    for commit in book.after_each_commit():
        if commit.entries and min(book.balances.values(), default=0) < 0:
            yield f"height {commit.height} overdraws a balance"
        if history.ledger and commit.height == history.ledger.height:
            for (agent, asset), amount in book.balances.items():
                if (stored := money.balance(history.ledger.state, agent, asset)) != amount:
                    yield f"{agent.hex()[:12]} holds {stored} of {asset}, where the log gives {amount}"


@dataclass
class _Till:
    """What one trade owes each agent, in exact fractions."""

    trade: Trade
    # Who gets what goes back once an escrow has ended, unless it is a group's.
    payer: bytes | None
    deposits: Counter[bytes] = field(default_factory=Counter)
    slices: Counter[bytes] = field(default_factory=Counter)
    owed: defaultdict[bytes, Fraction] = field(default_factory=lambda: defaultdict(Fraction))
    # Rounding moves less than a unit for each deposit, each time that something is shared.
    rounding: Counter[bytes] = field(default_factory=Counter)
    slashed: int = 0
    ended: bool = False

    def deposit(self, depositor: bytes, amount: int) -> None:
        self.deposits[depositor] += amount
        self.slices[depositor] += 1

    def share(self, amount: int) -> None:
        for depositor, deposit in self.deposits.items():
            self.owed[depositor] += Fraction(amount * deposit, self.deposits.total())
            self.rounding[depositor] += self.slices[depositor] if len(self.deposits) > 1 and amount else 0

    def slash(self, amount: int) -> None:
        self.share(amount)
        self.slashed += amount

    def end(self, payee_takes: int, slashed: int, winner: bytes | None, bond: int) -> None:
        self.slash(slashed - self.slashed)
        for depositor, deposit in self.deposits.items():
            self.owed[depositor] += deposit
        if winner:
            self.payer = winner
            self.owed[winner] -= payee_takes
        else:
            self.share(-payee_takes)
        self.owed[self.trade.payee] += payee_takes + bond - slashed
        self.ended = True

    def give_back(self, sender: bytes, amount: int) -> None:
        escrow = self.trade.terms.escrow
        if escrow and not self.ended:
            return
        if escrow and escrow.mode is EscrowMode.GROUP:
            self.share(amount)
        elif receiver := (self.payer if sender == self.trade.payee else self.trade.payee):
            self.owed[receiver] += amount


def claimed_once(history: History) -> Iterator[str]:
    """Each claim takes what the trade owes its signer, no more and no less, and only from an ended escrow."""
    book = Book(history)
    tills: dict[bytes, _Till] = {}
    for entry in book.before_each_entry():
        if not isinstance(entry, Receipt) or entry.kind != "claim":
            _note(book, tills, entry)
        elif entry.verdict in (Verdict.CLAIMED, Verdict.ALREADY_CLAIMED):
            till = tills[entry.subject or b""]
            taken = entry.detail.amount if entry.detail else 0
            owed, rounding = till.owed.pop(entry.signer, 0), till.rounding.pop(entry.signer, 0)
            if till.trade.terms.escrow and not till.ended:
                yield f"receipt {entry.sequence} claims from an escrow that has not ended"
            elif abs(taken - owed) > rounding:
                yield f"receipt {entry.sequence} claims {taken}, where {owed} was owed"


def _note(book: Book, tills: dict[bytes, _Till], entry: Entry) -> None:
    if isinstance(entry, Receipt):
        if entry.verdict is Verdict.TRADE_RECORDED and entry.cause != "already_recorded":
            trade = action_of(entry).signed.trade
            till = tills.setdefault(entry.detail.trade, _Till(trade, None))
            till.payer = trade.payer
            if trade.terms.escrow and trade.terms.escrow.mode is EscrowMode.SINGLE:
                till.deposit(trade.payer, trade.amount)
        elif entry.verdict is Verdict.DEPOSITED:
            tills[action_of(entry).trade].deposit(entry.signer, action_of(entry).amount)
        elif entry.verdict is Verdict.REFUND_APPROVED:
            tills[entry.detail.original_transaction_id].give_back(entry.detail.sender, entry.detail.amount)
    elif entry.kind == "escrow_ended":
        till, ended = tills[entry.subject], entry.detail
        bond = till.trade.terms.escrow.bond if till.trade.terms.escrow else 0
        till.end(ended.payee_takes, ended.slashed, ended.winner, bond)
    elif entry.kind == "case_ended":
        till, ended, hearing = tills[entry.detail.trade], entry.detail, book.hearings[entry.subject]
        till.slash(ended.slashed)
        if hearing.held and hearing.held.receiver:
            till.give_back(hearing.refunder, ended.released)
        till.give_back(hearing.refunder, ended.awarded)
        if till.ended:
            # An award takes first what the payee has not claimed.
            till.owed[till.trade.payee] = max(Fraction(0), till.owed[till.trade.payee] - ended.awarded)


CHECKERS: dict[str, Checker] = {
    "money_conserved": money_conserved,
    "balances_follow_the_log": balances_follow_the_log,
    "claimed_once": claimed_once,
}
