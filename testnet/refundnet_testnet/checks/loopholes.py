"""What version 2 promises where two of its rules meet. Each follows from the log, but for a shared panel."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from refundnet_protocol.ledger import rations
from refundnet_protocol.ledger.cases.reasons import CASE_OPENINGS
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.escrow.timing import respite_ms
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.refunds.reasons import HELD, NOBODY_TO_HALT, RATIONED
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book
from refundnet_testnet.checks.remedies import Docket


def settling_takes_no_remedy(history: History) -> Iterator[str]:
    """A settlement neither undoes a ruling, nor comes too late for the rest of an escrow to be disputed."""
    docket = Docket(history)
    book = docket.book
    for entry in docket.before_each_entry():
        if entry.kind == "escrow_ended":
            if detail_of(entry).state == "VOIDED" and docket.escrows[entry.subject].end_is_decided:
                yield f"notice {entry.sequence} voids an escrow whose end a panel had decided"
        elif entry.kind == "settle" and isinstance(entry, Receipt):
            case = action_of(entry).case
            if entry.verdict is Verdict.HELD_FOR_ARBITRATION and case in docket.first_rulings:
                yield f"receipt {entry.sequence} puts a held refund in the place of a ruling"
            deal = book.hearings[case].deal if entry.reason.accepted else None
            if deal and (escrow := docket.escrows.get(deal.id)) and deal.returned < deal.trade.amount:
                is_late = escrow.last_call_ms <= entry.clock_ms + respite_ms(book.policy)
                if is_late and escrow.was_promised and not escrow.end_is_decided:
                    yield f"receipt {entry.sequence} settles with no time left to dispute the rest"


def last_word_can_be_appealed(history: History) -> Iterator[str]:
    """A payee may appeal a ruling that leaves its escrow to the lock, if it can bring no other case."""
    docket = Docket(history)
    for entry in docket.before_each_entry():
        if entry.kind == "ruling_given":
            given = detail_of(entry)
            payee, escrow = docket.book.deals[given.trade].trade.payee, docket.escrows.get(given.trade)
            if escrow is None or escrow.end_is_decided or given.ruling.end_escrow == "finalize":
                continue
            has_no_time = escrow.last_call_ms <= given.deadline_ms + respite_ms(docket.book.policy)
            is_last = payee in docket.claimants[entry.subject] or (has_no_time and escrow.was_promised)
            if is_last and payee not in given.may_appeal:
                yield f"notice {entry.sequence} leaves a payee with neither a claim nor an appeal"


def obstruction_wins_no_bond(history: History) -> Iterator[str]:
    """An auction's timeout slashes nothing if cases left its payee less than the time lock to act in."""
    docket = Docket(history)
    # By trade: how long it has been free of cases, since when it is free now, and what panels have slashed.
    free_ms, slashed = Counter[bytes | None](), Counter[bytes | None]()
    free_since_ms: dict[bytes | None, int] = {}
    for entry in docket.before_each_entry():
        if entry.kind == "record_trade" and isinstance(entry, Receipt) and entry.cause == "recorded":
            free_since_ms[entry.subject] = entry.clock_ms
        elif entry.kind in CASE_OPENINGS:
            trade = detail_of(entry).trade
            free_ms[trade] += entry.clock_ms - free_since_ms.pop(trade, entry.clock_ms)
        elif entry.kind == "case_ended":
            trade = detail_of(entry).trade
            slashed[trade] += detail_of(entry).slashed
            if sum(each.deal.id == trade for each in docket.book.hearings.values()) == 1:
                free_since_ms[trade] = entry.clock_ms
        elif entry.kind == "escrow_ended" and docket.escrows[trade := entry.subject].was_promised:
            terms, ended = docket.book.deals[trade or b""].trade.terms.escrow, detail_of(entry)
            had_ms = free_ms[trade] + entry.clock_ms - free_since_ms.get(trade, entry.clock_ms)
            is_cut_short = terms and terms.mode == "auction" and had_ms < terms.time_lock_ms
            if is_cut_short and ended.state == "VOIDED" and ended.slashed > slashed[trade]:
                yield f"notice {entry.sequence} slashes a payee that had only {had_ms} ms to name a winner"


def shared_panels_judge_only_their_pair(history: History) -> Iterator[str]:
    """A pair knows its shared panel in advance, so that panel never has another depositor's money."""
    docket = Docket(history)
    for entry in docket.before_each_entry():
        if entry.kind == "case_opened" and entry.subject and history.ledger:
            case = history.ledger.state.get(CASES, entry.subject)
            if case and case.shares_panel and case.started_by and (escrow := docket.escrows.get(case.trade)):
                pair = {case.started_by, docket.book.deals[case.trade].other(case.started_by)}
                if escrow.depositors - pair:
                    yield f"notice {entry.sequence} brings depositors before a pair's shared panel"


def old_refusals_win_nothing(history: History) -> Iterator[str]:
    """An appeal awards nothing if more had gone back on the trade since the refusal that it names."""
    book = Book(history)
    refusals: dict[int, Receipt] = {}
    outdated: set[bytes | None] = set()
    for entry in book.before_each_entry():
        if not isinstance(entry, Receipt):
            if entry.kind == "case_ended" and entry.subject in outdated and detail_of(entry).awarded:
                yield f"notice {entry.sequence} awards a refund that may have been made already"
        elif entry.verdict is Verdict.CYCLE_DETECTED:
            refusals[entry.sequence] = entry
        elif entry.kind == "appeal" and entry.reason.accepted and action_of(entry).receipt in refusals:
            refund = detail_of(refusals[action_of(entry).receipt])
            has_shrunk = book.deals[refund.original_transaction_id].remaining < refund.remaining
            if has_shrunk and book.rules.rulings_close_claims:
                outdated.add(entry.subject)


def sponsors_keep_to_their_rations(history: History) -> Iterator[str]:
    """A sponsor unlinks hubs no faster than its ration refills, and only its own grants use that up."""
    book = Book(history)
    # By sponsor. Only the refunds that a hub sent are counted, so this is never later than the ledger's.
    refilled_at_ms: defaultdict[bytes, int] = defaultdict(int)
    for entry in book.before_each_entry():
        if not isinstance(entry, Receipt) or entry.kind not in ("set_bound", "admit"):
            continue
        if entry.cause == "work_rationed" and entry.signer not in refilled_at_ms:
            yield f"receipt {entry.sequence} rations a sponsor that has given no bound"
        if not (entry.reason.accepted and book.rules.group_work_is_rationed):
            continue
        grant = action_of(entry)
        amount = grant.amount if entry.kind == "set_bound" else grant.bound
        if amount and not book.graph.own_bound(grant.agent, grant.asset):
            visits = _receivers_of(book, grant.agent, grant.asset)
            owed_ms = max(0, refilled_at_ms[entry.signer] - entry.clock_ms)
            if visits > rations.FREE_VISITS:
                if owed_ms > rations.BURST_MS:
                    yield f"receipt {entry.sequence} unlinks a hub beyond its sponsor's ration"
                refilled_at_ms[entry.signer] = entry.clock_ms + owed_ms + visits // rations.VISITS_PER_MS


def _receivers_of(book: Book, agent: bytes, asset: str) -> int:
    sent = (edge for edge in book.edges.values() if (edge.sender, edge.asset) == (agent, asset))
    counted = (edge for edge in sent if not (edge.left_bound_window or edge.excused or edge.sender_only))
    return len({edge.receiver for edge in counted} - {None})


def rankings_are_rationed(history: History) -> Iterator[str]:
    """A refund is turned away for a named subgraph's ration exactly when that is used up, until it is not."""
    book = Book(history)
    # By named subgraph and asset.
    refilled_at_ms: defaultdict[tuple[str, str], int] = defaultdict(int)
    for entry in book.before_each_entry():
        if not (isinstance(entry, Receipt) and entry.reason in (HELD, NOBODY_TO_HALT, RATIONED)):
            continue
        due_ms = None
        for key, visits in _rankings(book, entry) if book.rules.group_work_is_rationed else ():
            owed_ms = max(0, refilled_at_ms[key] - entry.clock_ms)
            if owed_ms > rations.BURST_MS:
                due_ms = refilled_at_ms[key] - rations.BURST_MS
                break
            refilled_at_ms[key] = entry.clock_ms + owed_ms + visits // rations.VISITS_PER_MS
        if (entry.reason is RATIONED, entry.retry_at_ms) != (due_ms is not None, due_ms):
            given = f"receipt {entry.sequence} is {entry.cause}, with a retry at {entry.retry_at_ms}"
            yield f"{given}; the ration gives {due_ms}"


def _rankings(book: Book, receipt: Receipt) -> Iterator[tuple[tuple[str, str], int]]:
    """Each large named subgraph that must be ranked to hold this refund, and how many senders it has."""
    edge, refund = book.edge_of(receipt), detail_of(receipt)
    if edge.receiver is None or (refund.own_bound and refund.bound_used + edge.amount > refund.own_bound):
        return
    for group in book.graph.groups(edge):
        sent = book.graph.sent(group, edge.asset)
        visits = len({each.sender for each in sent})
        if visits > rations.FREE_VISITS and sum(each.amount for each in (*sent, edge)) > group.bound:
            yield (group.name, edge.asset), visits


def bound_requests_go_to_the_sponsor(history: History) -> Iterator[str]:
    """Only an agent with a sponsor asks for a bound, and only that sponsor declines what was asked."""
    book = Book(history)
    asked: set[tuple[bytes | None, bytes, str]] = set()
    for entry in book.before_each_entry():
        if not (isinstance(entry, Receipt) and entry.reason.accepted):
            continue
        if entry.kind == "ask_for_bound":
            sponsor = book.graph.sponsors.get(entry.signer)
            asked.add((sponsor, entry.signer, action_of(entry).asset))
            if sponsor is None or entry.signer in book.dismissed:
                yield f"receipt {entry.sequence} takes a request for a bound from an agent with no sponsor"
        elif entry.kind == "decline_bound":
            request = (entry.signer, action_of(entry).agent, action_of(entry).asset)
            if request not in asked:
                yield f"receipt {entry.sequence} declines a request that its signer was not sent"
            asked.discard(request)


CHECKERS: dict[str, Checker] = {
    each.__name__: each
    for each in (
        settling_takes_no_remedy,
        last_word_can_be_appealed,
        obstruction_wins_no_bond,
        shared_panels_judge_only_their_pair,
        old_refusals_win_nothing,
        sponsors_keep_to_their_rations,
        rankings_are_rationed,
        bound_requests_go_to_the_sponsor,
    )
}
