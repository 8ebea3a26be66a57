"""The invariants of cases and their rulings."""

from collections.abc import Iterator

from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.agents import AGENTS
from refundnet_protocol.ledger.cases.records import Ruling
from refundnet_protocol.ledger.log import Receipt
from refundnet_testnet.checks.deadlines import may_carry_over
from refundnet_testnet.checks.history import Checker, Committed, History
from refundnet_testnet.checks.naive.book import Book

SEATINGS = ("case_opened", "panel_replaced", "appeal_opened")


def one_ruling(history: History) -> Iterator[str]:
    """A case ends once, and by a ruling only if a majority of its present panel signed that ruling.

    After an appeal, the first panel's majority also counts.
    """
    waiting: dict[bytes, Ruling] = {}
    panels: dict[bytes, tuple[bytes, ...]] = {}
    votes: dict[bytes, dict[bytes, Ruling]] = {}
    for entry in history.entries():
        case = entry.subject or b""
        if isinstance(entry, Receipt):
            if entry.kind == "vote" and entry.reason.accepted:
                if entry.signer not in panels.get(case, ()) or entry.signer in votes[case]:
                    yield f"receipt {entry.sequence} counts a vote that its signer did not have"
                else:
                    votes[case][entry.signer] = action_of(entry).ruling
        elif entry.kind == "case_queued":
            panels[case], votes[case] = (), {}
        elif entry.kind in SEATINGS:
            panels[case], votes[case] = entry.detail.panel, {}
        elif entry.kind == "ruling_given":
            waiting[case] = entry.detail.ruling
            if 2 * list(votes[case].values()).count(waiting[case]) <= len(panels[case]):
                yield f"notice {entry.sequence} gives a ruling that had no majority"
        elif entry.kind == "case_ended":
            panel, ruling = panels.pop(case, None), entry.detail.ruling
            if panel is None:
                yield f"notice {entry.sequence} ends a case that is not open"
            elif ruling not in (None, waiting.get(case)) and 2 * list(votes[case].values()).count(
                ruling
            ) <= len(panel):
                yield f"notice {entry.sequence} gives effect to a ruling that had no majority"


def panels_are_impartial(history: History) -> Iterator[str]:
    """No party and no halted agent is drawn for a panel."""
    book = Book(history)
    for entry in book.after_each_entry():
        if entry.kind in SEATINGS:
            trade = book.deals[entry.detail.trade].trade
            for arbiter in entry.detail.panel:
                if arbiter in (trade.payer, trade.payee) or book.is_halted(arbiter):
                    yield f"notice {entry.sequence} seats a party, or an agent that is halted"
                elif arbiter not in book.policy.arbiters:
                    yield f"notice {entry.sequence} seats an agent that is not an arbiter"


def overdue_cases(book: Book, commit: Committed) -> list[bytes]:
    """Those that are open after this commit, although it had to end them."""
    if may_carry_over(commit, book.rules):
        return []
    # A leap of the clock can seat a case with no time left, and it then ends in the next commit.
    seated = {entry.subject for entry in commit.entries if entry.kind in SEATINGS}
    return [
        case
        for case, each in book.hearings.items()
        if each.voided_at_ms <= book.clock_ms and case not in seated
    ]


def halts_end(history: History) -> Iterator[str]:
    """No case outlives its time, and nobody stays halted without one."""
    book = Book(history)
    for commit in book.after_each_commit():
        for case in overdue_cases(book, commit):
            yield f"case {case.hex()[:12]} is still open at height {commit.height}, past its time"
        if history.ledger and commit.height == history.ledger.height:
            for agent, record in history.ledger.state.walk(AGENTS):
                if bool(record.halted_by) != book.is_halted(agent):
                    yield f"{agent.hex()[:12]} is {'' if record.halted_by else 'not '}halted, against the log"


CHECKERS: dict[str, Checker] = {
    "one_ruling": one_ruling,
    "panels_are_impartial": panels_are_impartial,
    "halts_end": halts_end,
}
