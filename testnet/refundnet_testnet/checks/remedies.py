"""Nobody can be starved of a remedy, whatever the other agents and the panels do.

Version 1 does not make these promises. So each function here reads any history, and gives each breach with
whether the rules that it came under had promised otherwise. The checkers report only those that had, and a
test shows that the same stories break every promise under version 1.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from refundnet_protocol.ledger.cases.reasons import CASE_OPENINGS, CaseDetail
from refundnet_protocol.ledger.cases.records import Ruling
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.escrow.timing import longest_case_ms
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.cases import SEATINGS
from refundnet_testnet.checks.deadlines import may_carry_over
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book

# A deadline that another one sets off is handled a commit later. No such chain is longer than this.
_COMMITS_TO_SETTLE = 3
# These turn an action away before any rule on disputes has seen it.
_NOT_JUDGED = (Verdict.IDEMPOTENCY_CONFLICT, Verdict.NOT_ADMITTED, Verdict.NOT_AUTHORIZED)


class Breach(NamedTuple):
    was_promised: bool
    message: str


@dataclass
class _Escrow:
    last_call_ms: int
    latest_end_ms: int
    was_promised: bool
    depositors: set[bytes] = field(default_factory=set)
    is_vouched_for: bool = False
    end_is_decided: bool = False


class Docket:
    """Live escrows, open cases and closed claims, as the log gives them."""

    def __init__(self, history: History) -> None:
        self.book = Book(history)
        self.escrows: dict[bytes | None, _Escrow] = {}
        # By case: the agents whose disputes it took, the first of whom started it.
        self.claimants: defaultdict[bytes | None, list[bytes]] = defaultdict(list)
        self.seated: set[bytes | None] = set()
        # By trade and agent: whether the rules of the day said that the ruling closed its claim.
        self.closed: dict[tuple[bytes, bytes], bool] = {}
        # By case: the ruling that waited for an appeal.
        self.first_rulings: dict[bytes | None, Ruling] = {}
        self._history = history

    def before_each_entry(self) -> Iterator[Entry]:
        for entry in self.book.before_each_entry():
            yield entry
            self.note(entry)

    def settled_commits(self, is_late: Callable[[], set[bytes | None]]) -> Iterator[tuple[int, bytes | None]]:
        """Each subject that is still late after the ledger has had time to see to it, with the height."""
        late: Counter[bytes | None] = Counter()
        for commit in self._history.commits:
            self.book.begin(commit)
            for entry in commit.entries:
                self.note(entry)
                self.book.note(entry)
            if not may_carry_over(commit, self.book.rules):
                late = Counter({subject: late[subject] + 1 for subject in is_late()})
                yield from ((commit.height, each) for each in late if late[each] == _COMMITS_TO_SETTLE + 1)

    def note(self, entry: Entry) -> None:
        if isinstance(entry, Receipt):
            if entry.reason.accepted:
                self._note_action(entry)
        elif entry.kind == "escrow_ended":
            self.escrows.pop(entry.subject, None)
        elif entry.kind == "case_opened":
            self.seated.add(entry.subject)
        elif entry.kind == "ruling_given":
            self.first_rulings[entry.subject] = detail_of(entry).ruling
        elif entry.kind == "case_ended":
            if ruling := detail_of(entry).ruling:
                self._close_claims(entry, bool(ruling.end_escrow), bool(ruling.award or ruling.end_escrow))
            elif first := self.first_rulings.get(entry.subject):
                self._close_claims(entry, first.end_escrow == "finalize", not detail_of(entry).moot)

    def _close_claims(self, ended: Entry, ends_escrow: bool, settles_the_matter: bool) -> None:
        deal, claimants = self.book.deals[detail_of(ended).trade], self.claimants[ended.subject]
        escrow = self.escrows.get(deal.id)
        if escrow and ends_escrow:
            escrow.end_is_decided = True
        runs_on = escrow and not escrow.end_is_decided
        binds_both = claimants and claimants[0] in deal.parties and settles_the_matter and not runs_on
        # Each side of a swap has a claim of its own, against the other.
        for agent in (*claimants, *(deal.parties if binds_both and deal.trade.kind != "swap" else ())):
            self.closed[deal.id, agent] = self.book.rules.rulings_close_claims

    def _note_action(self, receipt: Receipt) -> None:
        if receipt.cause == "recorded" and receipt.kind == "record_trade":
            if terms := action_of(receipt).signed.trade.terms.escrow:
                case_ms = longest_case_ms(self.book.policy)
                last_call_ms = receipt.clock_ms + terms.time_lock_ms + 2 * case_ms
                promised = self.book.rules.escrows_have_a_latest_end
                self.escrows[receipt.subject] = _Escrow(last_call_ms, last_call_ms + case_ms, promised)
        elif receipt.kind == "deposit":
            self.escrows[receipt.subject].depositors.add(receipt.signer)
        elif (
            receipt.kind == "vouch" and receipt.signer == self.book.deals[receipt.subject or b""].trade.payer
        ):
            self.escrows[receipt.subject].is_vouched_for = True
        elif receipt.kind == "dispute":
            self.claimants[receipt.subject].append(receipt.signer)


def heard_before_money_goes(history: History) -> Iterator[Breach]:
    """An agent that disputes a live escrow in time has its case put to a panel before that escrow ends."""
    docket = Docket(history)
    # By trade and agent: the case that is to hear it, if the ledger has given it one.
    unheard: dict[tuple[bytes, bytes], bytes | None] = {}
    for entry in docket.before_each_entry():
        if isinstance(entry, Receipt):
            if entry.kind != "dispute" or not _is_in_time(docket, entry):
                continue
            deal = docket.book.deals[action_of(entry).trade]
            case = entry.detail.case if entry.reason.detail is CaseDetail else None
            was_in_it = entry.signer in (*deal.parties, *docket.claimants[case])
            if not (was_in_it and case in docket.seated and case in docket.book.hearings):
                unheard[deal.id, entry.signer] = case
        elif entry.kind == "case_opened":
            unheard = {claim: case for claim, case in unheard.items() if case != entry.subject}
        elif entry.kind == "case_ended" and detail_of(entry).state == "SETTLED":
            # It needs no panel once it has all of its money back, or has itself agreed to settle.
            deal = docket.book.deals[detail_of(entry).trade]
            unheard = {
                (trade, agent): case
                for (trade, agent), case in unheard.items()
                if case != entry.subject or not (agent in deal.parties or deal.returned == deal.trade.amount)
            }
        elif entry.kind == "escrow_ended":
            for trade, agent in [claim for claim in unheard if claim[0] == entry.subject]:
                del unheard[trade, agent]
                message = f"notice {entry.sequence} ends an escrow before {agent.hex()[:12]} was heard"
                yield Breach(docket.escrows[trade].was_promised, message)


def _is_in_time(docket: Docket, dispute: Receipt) -> bool:
    deal = docket.book.deals.get(action_of(dispute).trade)
    if deal is None or (escrow := docket.escrows.get(deal.id)) is None or dispute.verdict in _NOT_JUDGED:
        return False
    return (
        dispute.signer in (*deal.parties, *escrow.depositors)
        and deal.other(dispute.signer) is not None
        and dispute.clock_ms < escrow.last_call_ms
        and (deal.id, dispute.signer) not in docket.closed
        and deal.returned < deal.trade.amount
        and not escrow.end_is_decided
    )


def escrows_end_in_time(history: History) -> Iterator[Breach]:
    """Every escrow has ended by the time that its terms and the policy gave as it was recorded."""
    docket = Docket(history)

    def overdue() -> set[bytes | None]:
        return {trade for trade, each in docket.escrows.items() if each.latest_end_ms <= docket.book.clock_ms}

    for height, trade in docket.settled_commits(overdue):
        message = f"escrow {(trade or b'').hex()[:12]} is past its latest end at height {height}"
        yield Breach(docket.escrows[trade].was_promised, message)
    for trade, escrow in docket.escrows.items():
        stored = history.ledger.state.get(ESCROWS, trade) if history.ledger and trade else None
        if stored and stored.latest_end_ms != escrow.latest_end_ms:
            yield Breach(escrow.was_promised, f"an escrow states {stored.latest_end_ms} as its latest end")


def groups_pay_only_if_vouched(history: History) -> Iterator[Breach]:
    """A group's timeout pays its payee nothing unless its payer had vouched for the deposits."""
    docket = Docket(history)
    for entry in docket.before_each_entry():
        if (
            entry.kind == "escrow_ended"
            and detail_of(entry).state == "VOIDED"
            and detail_of(entry).payee_takes
        ):
            terms, escrow = docket.book.deals[entry.subject or b""].trade.terms, docket.escrows[entry.subject]
            if terms.escrow and terms.escrow.mode == "group" and not escrow.is_vouched_for:
                yield Breach(
                    escrow.was_promised, f"notice {entry.sequence} pays a share that nobody vouched for"
                )


def claims_stay_closed(history: History) -> Iterator[Breach]:
    """No agent has a second dispute on a trade after a ruling, and an appeal awards only what was refused.

    Nor does a halt's panel finalize an escrow.
    """
    docket = Docket(history)
    refusals: dict[int, Receipt] = {}
    # By appeal: the refused refund's amount, and whether the rules held the panel to it.
    most: dict[bytes | None, tuple[int, bool]] = {}
    for entry in docket.before_each_entry():
        if not isinstance(entry, Receipt):
            ruling = detail_of(entry).ruling if entry.kind == "case_ended" else None
            if ruling and ruling.end_escrow == "finalize" and docket.book.hearings[entry.subject or b""].held:
                message = f"notice {entry.sequence} finalizes an escrow in a halt's case"
                yield Breach(docket.book.rules.rulings_close_claims, message)
            if entry.kind == "case_ended" and entry.subject in most:
                amount, was_promised = most[entry.subject]
                if detail_of(entry).awarded > amount:
                    yield Breach(was_promised, f"notice {entry.sequence} awards more than was appealed")
        elif not entry.reason.accepted:
            refusals[entry.sequence] = entry
        elif entry.kind == "appeal":
            refused = refusals[action_of(entry).receipt]
            amount = refused.detail.amount if refused.verdict is Verdict.CYCLE_DETECTED else 0
            most[entry.subject] = (amount, docket.book.rules.rulings_close_claims)
        elif entry.kind == "dispute":
            deal = docket.book.deals[action_of(entry).trade]
            if (deal.id, entry.signer) in docket.closed and deal.trade.kind != "swap":
                message = f"receipt {entry.sequence} reopens a decided claim"
                yield Breach(docket.closed[deal.id, entry.signer], message)


def contested_payouts_stay_open(history: History) -> Iterator[Breach]:
    """The clock closes no payout that its creditor has disputed."""
    contested: set[bytes | None] = set()
    for entry, rules in history.entries_with_rules():
        if isinstance(entry, Receipt) and entry.kind == "dispute_payout" and entry.reason.accepted:
            contested.add(entry.subject)
        elif entry.kind == "payout_closed" and entry.subject in contested:
            yield Breach(
                rules.contested_payouts_stay_open, f"notice {entry.sequence} closes a contested payout"
            )


def pairs_cannot_flood_arbiters(history: History) -> Iterator[Breach]:
    """Of the cases that no escrow hurries, two agents have at most their two quotas before arbiters."""
    book = Book(history)
    heard: dict[bytes | None, tuple[frozenset[bytes], bool]] = {}
    for entry in book.after_each_entry():
        if entry.kind == "case_ended":
            heard.pop(entry.subject, None)
        elif entry.kind == "case_opened" and detail_of(entry).kind not in ("halt", "loop"):
            deal = book.deals[detail_of(entry).trade]
            if not deal.trade.terms.escrow:
                pair = heard[entry.subject] = (frozenset(deal.parties), book.rules.cases_wait_their_turn)
                if [*heard.values()].count(pair) > 2 * book.policy.open_cases_per_agent:
                    yield Breach(pair[1], f"notice {entry.sequence} gives two agents more than their quotas")


def moot_cases_end(history: History) -> Iterator[Breach]:
    """A dispute does not stay open on a trade that has all gone back, unless a bond is at stake."""
    docket, was_promised = Docket(history), _promises_by_case(history)

    def moot() -> set[bytes | None]:
        return {
            case
            for case, hearing in docket.book.hearings.items()
            if docket.claimants.get(case)
            and hearing.deal.returned == hearing.deal.trade.amount
            and not ((terms := hearing.deal.trade.terms.escrow) and terms.bond)
        }

    for height, case in docket.settled_commits(moot):
        yield Breach(was_promised[case], f"at height {height} a case is open with nothing left to decide")


def _promises_by_case(history: History) -> dict[bytes | None, bool]:
    promised: dict[bytes | None, bool] = {}
    for entry, rules in history.entries_with_rules():
        if entry.kind in CASE_OPENINGS:
            promised.setdefault(entry.subject, rules.moot_cases_end)
    return promised


def no_shared_sponsors(history: History) -> Iterator[Breach]:
    """No arbiter is drawn who has shared a sponsor with a party since the trade was recorded."""
    book = Book(history)
    recorded: dict[bytes | None, int] = {}
    for entry in book.after_each_entry():
        if entry.kind == "record_trade" and getattr(entry, "cause", "") == "recorded":
            recorded[entry.subject] = entry.sequence
        elif entry.kind in SEATINGS:
            deal = book.deals[detail_of(entry).trade]
            judges, parties = (
                {
                    sponsor
                    for agent in agents
                    for sponsor in book.graph.sponsors_since(agent, recorded[deal.id])
                }
                for agents in (detail_of(entry).panel, deal.parties)
            )
            if judges & parties:
                message = f"notice {entry.sequence} seats an arbiter that has shared a party's sponsor"
                yield Breach(book.rules.sponsors_bar_arbiters, message)


PROMISES = (
    heard_before_money_goes,
    escrows_end_in_time,
    groups_pay_only_if_vouched,
    claims_stay_closed,
    contested_payouts_stay_open,
    pairs_cannot_flood_arbiters,
    moot_cases_end,
    no_shared_sponsors,
)


def _where_promised(find: Callable[[History], Iterator[Breach]]) -> Checker:
    return lambda history: (breach.message for breach in find(history) if breach.was_promised)


CHECKERS: dict[str, Checker] = {find.__name__: _where_promised(find) for find in PROMISES}
