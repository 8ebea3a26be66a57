"""A commit handles only so many deadlines and carries the rest over, and nobody gains by the wait.

These checkers follow the time locks that nothing has disturbed, since the log alone says when those are due.
A halt, a case, or any action but a deposit may move a lock, so such an escrow is no longer followed. From
version 2, a halt that the payee's own refund caused moves nothing.
"""

from collections.abc import Iterator

from refundnet_protocol.ledger.cases.reasons import CASE_OPENINGS
from refundnet_protocol.ledger.log import Entry, Notice, Receipt
from refundnet_protocol.ledger.trades import Trade
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import codec
from refundnet_protocol.versions import OLDEST_VERSION, Rules
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, Committed, History
from refundnet_testnet.checks.naive.book import Book

# Ending an escrow writes at least its deadline, its record, its trade and a notice.
_LEAST_ROWS_PER_ESCROW = 4
# No deadline in these runs writes more than this for each notice that it gives.
_MOST_ROWS_PER_NOTICE = 16


def may_carry_over(commit: Committed, rules: Rules) -> bool:
    """Whether this commit gave so many notices that it may have had to leave due deadlines to the next."""
    notices, most_rows = (
        sum(isinstance(each, Notice) for each in commit.entries),
        rules.deadline_rows_per_commit,
    )
    return most_rows is not None and notices * _MOST_ROWS_PER_NOTICE >= most_rows


class _TimeLocks:
    def __init__(self) -> None:
        # By trade, for each active escrow that is followed.
        self.due_ms: dict[bytes | None, int] = {}
        self._payees: dict[bytes | None, bytes] = {}
        # By halt: whose refund it holds.
        self._senders: dict[bytes | None, bytes] = {}

    def note(self, entry: Entry, rules: Rules) -> None:
        if isinstance(entry, Notice):
            self.due_ms.pop(entry.subject, None)
            if entry.kind in CASE_OPENINGS:
                case = detail_of(entry)
                unmoved = self._senders.get(entry.subject) if rules.own_halts_pause_nothing else None
                paused = set(getattr(case, "halted", ())) - {unmoved}
                for trade in list(self.due_ms):
                    if trade == case.trade or self._payees[trade] in paused:
                        del self.due_ms[trade]
        elif entry.verdict is Verdict.HELD_FOR_ARBITRATION:
            self._senders[detail_of(entry).case] = detail_of(entry).sender
        elif entry.kind == "record_trade":
            trade = action_of(entry).signed.trade
            # Terms that a later version added may change how the lock runs.
            if entry.cause == "recorded" and trade.terms.escrow and _has_first_terms(trade):
                self.due_ms[entry.subject] = entry.clock_ms + trade.terms.escrow.time_lock_ms
                self._payees[entry.subject] = trade.payee
        elif entry.reason.accepted and entry.kind != "deposit":
            self.due_ms.pop(entry.subject, None)


def _has_first_terms(trade: Trade) -> bool:
    return codec(Trade).version_of(trade) == OLDEST_VERSION


def _trade_named(entry: Entry) -> bytes | None:
    """A dispute's or a request's subject is the case or the thread that it opens, and not its trade."""
    return getattr(action_of(entry) if isinstance(entry, Receipt) else detail_of(entry), "trade", None)


def deadlines_in_order(history: History) -> Iterator[str]:
    """Time locks run out in order, no more in a commit than its limit allows, and none waits needlessly."""
    book, locks = Book(history), _TimeLocks()
    trades: dict[bytes | None, bytes] = {}
    for commit in book.after_each_commit():
        # An action has the deadlines of its subject, and of that subject's trade, handled out of turn.
        trades.update((entry.subject, trade) for entry in commit.entries if (trade := _trade_named(entry)))
        touched = {entry.subject for entry in commit.entries if isinstance(entry, Receipt)}
        touched |= {trades[subject] for subject in touched if subject in trades}
        in_turn: list[tuple[int, bytes]] = []
        for entry in commit.entries:
            if isinstance(entry, Notice) and entry.kind == "escrow_ended" and entry.subject in locks.due_ms:
                if (due_ms := locks.due_ms[entry.subject]) > entry.clock_ms:
                    yield f"notice {entry.sequence} ends an escrow before its time lock, at {due_ms} ms"
                elif entry.subject not in touched:
                    in_turn.append((due_ms, entry.subject))
            locks.note(entry, book.rules)
        left = sorted(
            (at_ms, trade or b"") for trade, at_ms in locks.due_ms.items() if at_ms <= book.clock_ms
        )
        most_rows = book.rules.deadline_rows_per_commit
        if in_turn + left != sorted(in_turn + left):
            yield f"height {commit.height} handles a time lock ahead of an earlier one"
        if most_rows is not None and len(in_turn) > most_rows // _LEAST_ROWS_PER_ESCROW + 1:
            yield f"height {commit.height} ends {len(in_turn)} escrows, which is more than {most_rows} rows"
        if left and not may_carry_over(commit, book.rules):
            yield f"height {commit.height} had room for {len(left)} due time locks, and left them"


def nobody_acts_past_a_deadline(history: History) -> Iterator[str]:
    """No action succeeds on an escrow or a case whose time is up, even while its deadline waits its turn."""
    book, locks = Book(history), _TimeLocks()
    for entry in book.before_each_entry():
        if isinstance(entry, Receipt) and entry.reason.accepted and entry.kind != "record_trade":
            hearing = book.hearings.get(entry.subject or b"")
            due_ms = hearing.voided_at_ms if hearing else locks.due_ms.get(entry.subject)
            if due_ms is not None and due_ms <= entry.clock_ms:
                yield f"receipt {entry.sequence} accepts a {entry.kind} after its deadline, at {due_ms} ms"
        locks.note(entry, book.rules)


CHECKERS: dict[str, Checker] = {
    "deadlines_in_order": deadlines_in_order,
    "nobody_acts_past_a_deadline": nobody_acts_past_a_deadline,
}
