"""What the log says has happened so far.

The book takes each verdict, ruling and end of an escrow as a fact. Who is halted, which refunds a release
excuses, and every balance are its own work.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.ledger.cases.reasons import CASE_ENDED, CASE_OPENED, CASE_QUEUED
from refundnet_protocol.ledger.escrow.reasons import ESCROW_ENDED
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.log import Entry, Notice, Receipt
from refundnet_protocol.ledger.membership.changes import POLICY_CHANGED, VALIDATORS_CHANGED
from refundnet_protocol.ledger.refunds.reasons import RefundDetail
from refundnet_protocol.ledger.trades import EscrowMode
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import Policy
from refundnet_protocol.upgrades import split_version
from refundnet_protocol.versions import rules_of
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Committed, History, version_enacted_by
from refundnet_testnet.checks.naive.clock import Clock
from refundnet_testnet.checks.naive.facts import Deal, Edge, Hearing
from refundnet_testnet.checks.naive.graph import Breach, Graph


def is_refund(entry: Entry) -> bool:
    """Whether the refund gates gave this receipt. A settlement and a withdrawal pass them too."""
    return isinstance(entry, Receipt) and entry.reason.detail is RefundDetail


class Book:
    def __init__(self, history: History) -> None:
        self.graph = Graph(history.genesis.policy)
        # By the trade's id; a countersigned trade has two.
        self.deals: dict[bytes, Deal] = {}
        self.hearings: dict[bytes, Hearing] = {}
        # Approved refunds, by the sequence of the entry that approved each.
        self.edges: dict[int, Edge] = {}
        # By address and asset.
        self._proved: dict[tuple[str, str], bytes] = {}
        self._waiting: Counter[tuple[str, str]] = Counter()
        self.balances: Counter[tuple[bytes, str]] = Counter()
        self.balances.update({(agent, asset): amount for agent, asset, amount in history.genesis.balances})
        self.dismissed: set[bytes] = set()
        # The rules of the commit that is being read.
        self.rules = self._next_rules = rules_of(history.genesis.protocol_version)
        # By agent: when the last case opened that halted it for another's refund.
        self.bystanders: dict[bytes, int] = {}
        # The (signer, trade) pairs that have had their one flag.
        self.flagged: set[tuple[bytes, bytes]] = set()
        self._history = history
        self._next_policy = self.policy
        self._clock = Clock()
        self._validator_count = max(1, len(history.genesis.validators))
        self._receipts: dict[int, Receipt] = {}

    @property
    def policy(self) -> Policy:
        return self.graph.policy

    @property
    def clock_ms(self) -> int:
        return self.graph.clock_ms

    @property
    def epoch(self) -> int:
        return self.clock_ms // self.policy.epoch_length_ms

    def is_halted(self, agent: bytes) -> bool:
        return any(agent in hearing.halted for hearing in self.hearings.values())

    def before_each_entry(self) -> Iterator[Entry]:
        for commit in self._history.commits:
            self.begin(commit)
            for entry in commit.entries:
                yield entry
                self.note(entry)

    def after_each_entry(self) -> Iterator[Entry]:
        for commit in self._history.commits:
            self.begin(commit)
            for entry in commit.entries:
                self.note(entry)
                yield entry

    def after_each_commit(self) -> Iterator[Committed]:
        for commit in self._history.commits:
            self.begin(commit)
            for entry in commit.entries:
                self.note(entry)
            yield commit

    def begin(self, commit: Committed) -> None:
        self.rules = self._next_rules
        self._clock.advance(commit, self.rules, self.policy.max_clock_gap_ms, self._validator_count)
        self.graph.clock_ms = self._clock.clock_ms
        self.graph.age(self.rules.aged_edges_per_commit)

    def note(self, entry: Entry) -> None:
        if isinstance(entry, Receipt):
            self._receipts[entry.sequence] = entry
            if is_refund(entry) and detail_of(entry).flagged and self.rules.one_flag_per_trade:
                self.flagged.add((entry.signer, detail_of(entry).original_transaction_id))
            if entry.verdict is Verdict.HELD_FOR_ARBITRATION:
                self._hold(entry)
            elif entry.verdict is Verdict.REFUND_APPROVED:
                edge = self.edge_of(entry)
                self._pay(self.deals[edge.trade], edge.amount)
                self._approve(edge)
            elif entry.reason.accepted:
                self._note_action(entry)
        elif entry.kind in (CASE_QUEUED.name, CASE_OPENED.name):
            if entry.subject not in self.hearings:
                self._open(entry)
            # A case's time starts with its first draw.
            is_queued = entry.kind == CASE_QUEUED.name
            self.hearings[entry.subject].voided_at_ms = FOREVER_MS if is_queued else self._end_of(entry)
        elif entry.kind in ("ruling_given", "appeal_opened"):
            # `checks/panels.py` holds these times against the policy.
            hearing = self.hearings[entry.subject]
            hearing.voided_at_ms, hearing.is_ruled = detail_of(entry).deadline_ms, True
        elif entry.kind == CASE_ENDED.name:
            self._close(entry)
        elif entry.kind == ESCROW_ENDED.name:
            self._end_escrow(self.deals[entry.subject], detail_of(entry))
        elif entry.kind == VALIDATORS_CHANGED.name:
            self._validator_count = len(split_version(detail_of(entry).validators)[0])
        elif entry.kind == POLICY_CHANGED.name:
            self.graph.change_policy(self._next_policy)
            self.graph.age(self.rules.aged_edges_per_commit)

    def edge_of(self, receipt: Receipt) -> Edge:
        """The edge that a refund of a recorded trade would add."""
        refund = detail_of(receipt)
        deal = self.deals[refund.original_transaction_id]
        ends = (refund.sender, deal.other(refund.sender))
        edge = Edge(receipt, deal.id, *ends, deal.trade.asset, refund.amount, receipt.kind != "settle")
        if refund.loop_charge is not None:
            edge.loop_charge, edge.allowance = (
                refund.loop_charge,
                self.graph.allowance(edge.sender, edge.asset),
            )
        edge.sender_only = any(self.graph.own_bound(end, edge.asset) for end in ends)
        if self.rules.sponsors_keep_volume:
            spells = self.graph.sponsorships
            sponsors = (spells.present(edge.sender), spells.at(edge.sender, deal.recorded_at))
            edge.sponsors = frozenset(filter(None, sponsors))
        return edge

    def breach(self, edge: Edge) -> Breach | None:
        """What approving this refund would breach, and who would be halted. That may be nobody."""
        breach = self.graph.breach(edge)
        if breach is None or not self.rules.halts_spare_bystanders:
            return breach
        window_ms = self.policy.bound_window_ms
        spared = {agent for agent, at_ms in self.bystanders.items() if self.clock_ms < at_ms + window_ms}
        halted = breach.halted - (spared - {edge.sender}) if edge.receiver else frozenset({edge.sender})
        return breach._replace(halted=halted)

    def _note_action(self, receipt: Receipt) -> None:
        if receipt.kind == "record_trade":
            self._record(receipt)
        elif receipt.kind in ("issue", "give"):
            action = action_of(receipt)
            self.balances[action.receiver, action.asset] += action.amount
            self.balances[receipt.signer, action.asset] -= action.amount if receipt.kind == "give" else 0
        elif receipt.kind in ("issue_deposit", "prove_address"):
            self._note_sending_address(receipt)
        elif receipt.kind == "redeem":
            self.balances[receipt.signer, action_of(receipt).asset] -= action_of(receipt).amount
        elif receipt.verdict is Verdict.CHANGE_ENACTED:
            self._next_policy = action_of(receipt).change.policy or self.policy
            self._next_rules = rules_of(version_enacted_by(receipt) or self.rules.version)
        elif receipt.kind in ("admit", "dismiss", "leave", "set_bound"):
            self._note_sponsorship(receipt)
        elif receipt.kind == "deposit":
            action = action_of(receipt)
            self._deposit(self.deals[action.trade], receipt.signer, action.amount)
        elif receipt.kind == "claim" and (deal := self.deals[action_of(receipt).trade]).trade.terms.escrow:
            self.balances[receipt.signer, deal.trade.asset] += detail_of(receipt).amount
            if receipt.signer == deal.trade.payee:
                deal.payee_unclaimed = 0

    def _note_sending_address(self, receipt: Receipt) -> None:
        action = action_of(receipt)
        address = action.address, action.asset
        if receipt.kind == "prove_address":
            self._proved[address] = receipt.signer
        else:
            self._waiting[address] += action.amount
        if address in self._proved:
            self.balances[self._proved[address], action.asset] += self._waiting.pop(address, 0)

    def _note_sponsorship(self, receipt: Receipt) -> None:
        action, spells = action_of(receipt), self.graph.sponsorships
        agent = receipt.signer if receipt.kind == "leave" else action.agent
        if receipt.kind == "set_bound":
            spells.granted[agent, action.asset] = action.amount
        elif receipt.kind == "admit":
            if not self.rules.sponsors_keep_volume:
                spells.admit_under_version_1(agent, receipt.signer)
            elif agent in self.dismissed or spells.present(agent) != receipt.signer:
                spells.admit(agent, receipt.signer, receipt.sequence)
            if action.bound:
                spells.granted[agent, action.asset] = action.bound
            self.graph.sponsors[agent] = receipt.signer
            self.dismissed.discard(agent)
        else:
            self.dismissed.add(agent)
            if self.rules.sponsors_keep_volume:
                spells.part(agent, receipt.sequence)
        self.graph.sever_newly_apart()

    def _record(self, receipt: Receipt) -> None:
        trade, id = action_of(receipt).signed.trade, detail_of(receipt).trade
        if receipt.cause == "countersigned":
            self.deals[trade.id] = one_sided = self.deals[id]
            one_sided.trade = trade
        if id in self.deals:
            return
        self.deals[id] = deal = Deal(id, trade, receipt.sequence, detail_of(receipt).unconfirmed)
        if escrow := trade.terms.escrow:
            self.balances[trade.payee, trade.asset] -= escrow.bond
            if escrow.mode is EscrowMode.SINGLE:
                self._deposit(deal, trade.payer, trade.amount)

    def _deposit(self, deal: Deal, depositor: bytes, amount: int) -> None:
        self.balances[depositor, deal.trade.asset] -= amount
        deal.deposited += amount

    def _pay(self, deal: Deal, amount: int) -> None:
        """Once an escrow has ended, what goes back comes out of its payee's balance."""
        if deal.ended:
            self.balances[deal.trade.payee, deal.trade.asset] -= amount

    def _approve(self, edge: Edge) -> None:
        deal = self.deals[edge.trade]
        deal.refunds.append(edge)
        deal.refunder = edge.sender
        deal.was_compared |= self.rules.one_payment_per_reference
        self.edges[edge.entry.sequence] = edge
        self.graph.approve(edge)

    def _hold(self, receipt: Receipt) -> None:
        edge = self.edge_of(receipt)
        deal = self.deals[edge.trade]
        breach = self.breach(edge) or Breach(frozenset(), (), frozenset())
        if self.rules.halts_spare_bystanders:
            self.bystanders.update(dict.fromkeys(breach.halted - {edge.sender}, self.clock_ms))
        deal.was_compared |= self.rules.one_payment_per_reference
        deal.held, deal.was_held, edge.held = edge, True, True
        self._pay(deal, edge.amount)
        self.graph.add(edge)
        self.hearings[detail_of(receipt).case] = Hearing(
            deal, edge.sender, self._voided_at_ms(), edge, *breach
        )

    def _open(self, notice: Notice) -> None:
        deal = self.deals[detail_of(notice).trade]
        opener = next(reversed(self._receipts.values()))
        refunder = deal.trade.payee
        if opener.kind == "appeal":
            refunder = self._receipts[action_of(opener).receipt].detail.sender
        elif deal.trade.kind == "swap":
            refunder = deal.other(opener.signer) or refunder
        self.hearings[notice.subject] = Hearing(deal, deal.refunder or refunder, self._voided_at_ms())

    def _voided_at_ms(self) -> int:
        return self.clock_ms + 2 * self.policy.panel_timeout_ms

    def _end_of(self, opened: Notice) -> int:
        """If the policy has grown, a case is cut to its escrow's latest end, and each panel gets half.

        That end is taken as a fact here. `escrows_end_in_time` works it out for itself.
        """
        ledger, seated = self._history.ledger, detail_of(opened)
        escrow = ledger.state.get(ESCROWS, seated.trade) if ledger else None
        latest_ms = max(self.clock_ms, escrow.latest_end_ms or FOREVER_MS) if escrow else FOREVER_MS
        is_cut = seated.deadline_ms == (self.clock_ms + latest_ms) // 2
        return min(self._voided_at_ms(), latest_ms if is_cut else FOREVER_MS)

    def _close(self, notice: Notice) -> None:
        hearing, ended = self.hearings.pop(notice.subject), detail_of(notice)
        deal, held, ruling = hearing.deal, hearing.held, ended.ruling
        excused = [self.edges[sequence] for sequence in ruling.excuse] if ruling else []
        if held:
            self.graph.remove(held)
            deal.held = None
            if ruling and ruling.decision == "release":
                self._approve(replace(held, entry=notice, held=False, excused=True))
                excused += hearing.reviewed
                if ruling.bound:
                    self.graph.sponsorships.ruled[held.sender, held.asset] = ruling.bound
                    self.graph.sever_newly_apart()
            else:
                self._pay(deal, -held.amount)
        for edge in excused:
            edge.excused = True
        if ended.awarded:
            unclaimed = min(ended.awarded, deal.payee_unclaimed)
            deal.payee_unclaimed -= unclaimed
            self._pay(deal, ended.awarded - unclaimed)
            deal.awarded += ended.awarded
            deal.was_compared |= self.rules.one_payment_per_reference
            deal.refunder = hearing.refunder

    def _end_escrow(self, deal: Deal, ended: Any) -> None:
        if ended.winner:
            deal.trade = deal.trade._replace(payer=ended.winner, amount=ended.payee_takes)
        bond = deal.trade.terms.escrow.bond if deal.trade.terms.escrow else 0
        # It is never negative, so that a payee that takes more than remains shows as an excess.
        deal.taken_back = max(0, deal.remaining - ended.payee_takes)
        deal.ended, deal.payee_unclaimed = True, ended.payee_takes + bond - ended.slashed
