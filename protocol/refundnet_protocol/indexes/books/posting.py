"""What each entry of the log moves, and in whose books.

A rule that moves money or debt needs a line here. `tests/books/test_any_history.py` holds the sums against
the ledger's own tables, and fails without it.
"""

from collections.abc import Callable

from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.books.escrows import EscrowPosting
from refundnet_protocol.indexes.books.journal import Journal
from refundnet_protocol.indexes.books.movements import Figure, Movement, MovementKind
from refundnet_protocol.ledger import claims, money, recording, reserves
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.cases.reasons import CASE_ENDED
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.escrow.reasons import DEPOSITED, ESCROW_ENDED
from refundnet_protocol.ledger.log import LOG, NOTICE_KINDS, Entry, Notice, Receipt, load_entry
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.ledger.payments.records import PAYMENTS, payout_id
from refundnet_protocol.ledger.records import TRADES, TradeRecord
from refundnet_protocol.ledger.refunds import reasons as refunds
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import TradeKind

_Kinds = tuple[MovementKind, MovementKind]
_REFUND = (MovementKind.REFUND_SENT, MovementKind.REFUND_RECEIVED)
_SETTLEMENT = (MovementKind.SETTLEMENT_SENT, MovementKind.SETTLEMENT_RECEIVED)
_AWARD = (MovementKind.AWARD_SENT, MovementKind.AWARD_RECEIVED)


class Posting:
    def __init__(self, state: State, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._escrows = EscrowPosting(state, journal)

    def post(self, entry: Entry) -> None:
        """Raises `Unfinished` if the entry needs another step."""
        if isinstance(entry, Receipt):
            reason = entry.reason
            if handler := _BY_REASON.get(reason):
                handler(self, entry)
            elif reason.accepted and reason.detail is GateDetail:
                self._payout_changed(entry)
        elif entry.kind == CASE_ENDED.name:
            self._case_ended(entry)
        elif entry.kind == ESCROW_ENDED.name:
            self._escrows.ended(entry.sequence, self._trade(entry), entry.detail)
        elif NOTICE_KINDS[entry.kind].detail is GateDetail:
            self._payout_changed(entry)

    def _trade(self, entry: Entry) -> TradeRecord:
        return self._state.need(TRADES, entry.subject or b"")

    def _post(
        self,
        agent: bytes | None,
        entry: Entry,
        kind: MovementKind,
        amount: int,
        *,
        lowers: Figure | None = None,
        raises: Figure | None = None,
    ) -> None:
        if agent is not None and entry.asset is not None:
            self._journal.post(agent, entry.asset, Movement(entry.sequence, kind, amount, lowers, raises))

    def _recorded(self, receipt: Receipt) -> None:
        record = self._trade(receipt)
        if record.kind is TradeKind.ESCROW:
            self._escrows.opened(receipt.sequence, record)
            return
        self._post(record.payee, receipt, MovementKind.SALE, record.amount)
        # A trade that was one-sided may have its payer by now.
        if record.payer in receipt.audience:
            self._post(record.payer, receipt, MovementKind.PURCHASE, record.amount)

    def _countersigned(self, receipt: Receipt) -> None:
        record = self._trade(receipt)
        self._post(record.payer, receipt, MovementKind.PURCHASE, record.amount)

    def _deposited(self, receipt: Receipt) -> None:
        amount = action_of(receipt).amount
        self._escrows.deposited(receipt.sequence, self._trade(receipt), receipt.signer, amount)

    def _approved(self, receipt: Receipt) -> None:
        refund, record = receipt.detail, self._trade(receipt)
        is_payable = receipt.reason is refunds.PAYABLE
        self._returned(receipt, record, refund.sender, refund.amount, _kinds(receipt), is_payable=is_payable)

    def _held(self, receipt: Receipt) -> None:
        refund, effect = receipt.detail, {}
        if self._is_paid_from_balance(self._trade(receipt)):
            effect = {"lowers": Figure.BALANCE, "raises": Figure.LOCKED}
        self._post(refund.sender, receipt, MovementKind.REFUND_HELD, refund.amount, **effect)

    def _case_ended(self, notice: Notice) -> None:
        state, end = self._state, notice.detail
        if not (end.released or end.dropped or end.awarded):
            return
        case, record = state.need(CASES, notice.subject), state.need(TRADES, end.trade)
        is_payable = state.get(PAYMENTS, payout_id(state.network, notice.sequence)) is not None
        # A case never both releases and awards. Either may raise `Unfinished`, so they come first.
        if end.released:
            kinds = _kinds(load_entry(state.need(LOG, ordered(case.opened_by_receipt))))
            self._returned(
                notice, record, case.refunder, end.released, kinds, is_payable=is_payable, was_held=True
            )
        if end.awarded:
            self._returned(notice, record, case.refunder, end.awarded, _AWARD, is_payable=is_payable)
        if end.dropped:
            is_freed = self._is_paid_from_balance(record)
            effect = {"lowers": Figure.LOCKED, "raises": Figure.BALANCE} if is_freed else {}
            self._post(case.refunder, notice, MovementKind.REFUND_DROPPED, end.dropped, **effect)

    def _is_paid_from_balance(self, record: TradeRecord) -> bool:
        return record.kind is TradeKind.ESCROW and self._escrows.has_ended(record)

    def _returned(
        self,
        entry: Entry,
        record: TradeRecord,
        sender: bytes,
        amount: int,
        kinds: _Kinds,
        *,
        is_payable: bool,
        was_held: bool = False,
    ) -> None:
        sent, received = kinds
        if record.kind is TradeKind.ESCROW:
            self._escrows.returned(
                record,
                Movement(entry.sequence, sent, amount),
                Movement(entry.sequence, received, amount),
                was_held=was_held,
            )
        elif is_payable:
            # A one-sided trade has nobody to claim it.
            self._post(sender, entry, sent, amount, raises=Figure.OWES_PAYABLE)
        else:
            self._post(sender, entry, sent, amount, raises=Figure.OWES_UNCLAIMED)
            self._post(record.other_party(sender), entry, received, amount, raises=Figure.OWED_UNCLAIMED)
            self._journal.list_unclaimed(sender, record.receipt, is_listed=True)

    def _paid(self, receipt: Receipt) -> None:
        self._escrows.claimed(receipt.sequence, self._trade(receipt), receipt.signer, receipt.detail.amount)

    def _made_payable(self, receipt: Receipt) -> None:
        record, amount = self._trade(receipt), receipt.detail.amount
        debtor = record.other_party(receipt.signer)
        assert debtor is not None, "only a trade with two parties is claimed"
        owed = {"lowers": Figure.OWED_UNCLAIMED, "raises": Figure.OWED_PAYABLE}
        owes = {"lowers": Figure.OWES_UNCLAIMED, "raises": Figure.OWES_PAYABLE}
        self._post(receipt.signer, receipt, MovementKind.CLAIM, amount, **owed)
        self._post(debtor, receipt, MovementKind.CLAIM_AGAINST, amount, **owes)
        self._journal.list_unclaimed(debtor, record.receipt, is_listed=False)

    def _payout_changed(self, entry: Entry) -> None:
        """A debt ends when it is acknowledged or closes, and comes back if its report is withdrawn."""
        facts, key = entry.detail.facts, b"p" + (entry.subject or b"")
        if facts.payout is None or facts.payout.is_owed == (self._journal.recall(key) is None):
            return
        payment = self._state.need(PAYMENTS, entry.subject or b"")
        self._journal.note(key, None if facts.payout.is_owed else b"\1")
        for agent, kind, figure in (
            (payment.owner, MovementKind.PAYOUT_SENT, Figure.OWES_PAYABLE),
            (payment.creditor, MovementKind.PAYOUT_RECEIVED, Figure.OWED_PAYABLE),
        ):
            if facts.payout.is_owed:
                self._post(agent, entry, MovementKind.PAYOUT_REOPENED, facts.amount, raises=figure)
            else:
                self._post(agent, entry, kind, facts.amount, lowers=figure)

    def _given(self, receipt: Receipt) -> None:
        gift = action_of(receipt)
        self._post(receipt.signer, receipt, MovementKind.GIFT_SENT, gift.amount, lowers=Figure.BALANCE)
        self._post(gift.receiver, receipt, MovementKind.GIFT_RECEIVED, gift.amount, raises=Figure.BALANCE)

    def _issued(self, receipt: Receipt) -> None:
        issue = action_of(receipt)
        self._post(receipt.signer, receipt, MovementKind.ISSUE, issue.amount)
        self._post(issue.receiver, receipt, MovementKind.ISSUE_RECEIVED, issue.amount, raises=Figure.BALANCE)

    def _deposit_issued(self, receipt: Receipt) -> None:
        amount, receiver = action_of(receipt).amount, receipt.detail.receiver
        self._post(receipt.signer, receipt, MovementKind.ISSUE, amount)
        self._post(receiver, receipt, MovementKind.ISSUE_RECEIVED, amount, raises=Figure.BALANCE)

    def _proved(self, receipt: Receipt) -> None:
        waited = receipt.detail.amount
        self._post(receipt.signer, receipt, MovementKind.ISSUE_RECEIVED, waited, raises=Figure.BALANCE)

    def _redeemed(self, receipt: Receipt) -> None:
        payout = self._state.need(PAYMENTS, receipt.detail.payout)
        amount, burnt = payout.facts.amount, {"lowers": Figure.BALANCE, "raises": Figure.OWED_PAYABLE}
        self._post(receipt.signer, receipt, MovementKind.REDEMPTION, amount, **burnt)
        self._post(payout.owner, receipt, MovementKind.REDEMPTION_OWED, amount, raises=Figure.OWES_PAYABLE)


def _kinds(refund: Entry) -> _Kinds:
    return _SETTLEMENT if refund.kind == "settle" else _REFUND


_BY_REASON: dict[Reason, Callable[[Posting, Receipt], None]] = {
    recording.RECORDED: Posting._recorded,
    recording.COUNTERSIGNED: Posting._countersigned,
    refunds.APPROVED: Posting._approved,
    refunds.SET_ASIDE: Posting._approved,
    refunds.PAYABLE: Posting._approved,
    refunds.HELD: Posting._held,
    claims.PAID: Posting._paid,
    claims.MADE_PAYABLE: Posting._made_payable,
    DEPOSITED: Posting._deposited,
    money.GIVEN: Posting._given,
    money.ISSUED: Posting._issued,
    reserves.DEPOSIT_ISSUED: Posting._deposit_issued,
    reserves.DEPOSIT_WAITS: Posting._deposit_issued,
    reserves.PROVED: Posting._proved,
    reserves.REDEEMED: Posting._redeemed,
}
