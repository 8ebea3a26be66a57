"""The tools of a party to a case. None votes, or gives up an appeal: that is for the owner."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from refundnet.mcp.answers import already_done, answer
from refundnet.mcp.commitments import (
    Cost,
    at_stake,
    lost_on_cancel,
    once,
    risked_before_a_panel,
    within_budget,
)
from refundnet.mcp.limits import units
from refundnet.mcp.marking import marked
from refundnet.mcp.session import Amount, Answer, CaseId, Note, Session, TradeId, first_items
from refundnet.views.case_words import time_in_words
from refundnet.views.cases import Case
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.trades import TradeKind

_OPENED = "The case is open. Give the panel your side with add_evidence, and follow it with show_case."
_LISTED = ("id", "kind", "state", "trade", "asset", "started_by", "note", "offers", "queued")
_SHOWN = ("parties", "refunder", "panel", "majority", "votes", "first_ruling", "outcome", "reasons")


class CaseTools:
    def __init__(self, session: Session) -> None:
        self._session, self._client = session, session.client

    async def show_case(
        self,
        case: CaseId,
        skip: Annotated[int, Field(strict=True, ge=0, description="Items of evidence to pass over.")] = 0,
    ) -> Answer:
        """Show a case: its parties, offers to settle, votes, outcome, and 20 items of its evidence."""
        found = await self._client.case(case)
        evidence = await first_items(self._client.case_evidence(found), skip)
        shown: Answer = marked({name: getattr(found, name) for name in _SHOWN})
        return brief_case(found) | shown | {"evidence": marked(evidence)}

    async def dispute(self, trade: TradeId, note: Note = "") -> Answer:
        """Put a trade before arbiters. Try request_refund first: a ruling on your dispute ends your claim.

        While your dispute is open, calling again opens no second one. What a ruling could take from you
        counts toward the owner's budget.
        """
        record = await self._client.trade(trade)
        return await self._open(
            f"dispute:{record.id}",
            lambda key: self._client.dispute(record, note=note, idempotency_key=key),
            risked_before_a_panel(self._session, record),
        )

    async def dispute_payout(
        self, payment: Annotated[str, Field(description="The payout's id, from tasks.")], note: Note = ""
    ) -> Answer:
        """Tell arbiters that a refund which is owed to you on another rail has not come."""
        payout = await self._client.payment(payment)
        return await self._open(
            f"dispute-payout:{payout.id}",
            lambda key: self._client.dispute_payout(payout, note=note, idempotency_key=key),
        )

    async def settle(self, case: CaseId, amount: Amount) -> Answer:
        """Offer to end a dispute with this refund, which may be "0". The same from the other side ends it.

        An offer binds you. What you would pay, or the rest that you give up, counts toward the budget.
        """
        found, asked = await self._client.case(case), units(amount)
        record, stem = await self._client.trade(found.trade), f"settle:{found.id}"
        key, used = await self._session.next_key(stem)
        step = "Call show_case: the case ends once both sides have offered the same amount."
        if used and used[-1].accepted and units(used[-1].action["amount"]) == asked:
            return already_done(used[-1], step)
        rest = max(0, at_stake(self._session, record) - asked)
        if record.kind is TradeKind.SWAP:
            # Either side of a swap may be the one that pays.
            given = max(asked, rest)
        elif record.payee == self._client.id:
            given = asked + (lost_on_cancel(record) if asked >= units(record.remaining) else 0)
        else:
            given = rest
        receipt = await within_budget(
            self._session,
            Cost(record.asset, given, stem),
            lambda: self._client.settle(found, amount, idempotency_key=key),
        )
        return answer(receipt, step)

    async def appeal_ruling(self, case: CaseId, note: Note = "") -> Answer:
        """Put a dispute that you lost before a larger panel, while tasks lists it as an appeal.

        What a ruling could take from you counts toward the owner's budget.
        """
        found = await self._client.case(case)
        record = await self._client.trade(found.trade)
        return await once(
            self._session,
            f"appeal:{found.id}",
            lambda key: self._client.appeal_ruling(found, note=note, idempotency_key=key),
            "A new panel hears it. If the case has sealed files, call share_evidence.",
            risked_before_a_panel(self._session, record),
        )

    async def _open(
        self, stem: str, send: Callable[[str], Awaitable[Receipt]], cost: Cost | None = None
    ) -> Answer:
        key, used = await self._session.next_key(stem)
        if used and used[-1].accepted and (await self._client.case(used[-1])).outcome is None:
            receipt, result = used[-1], already_done(used[-1], _OPENED)
        else:
            receipt = await within_budget(self._session, cost, lambda: send(key))
            result = answer(receipt, _OPENED)
        opened: Answer = marked({"case": receipt.case})
        return result | opened


def brief_case(case: Case) -> Answer:
    shown: Answer = marked({name: getattr(case, name) for name in _LISTED})
    if case.outcome is None and not case.queued:
        shown["time_left"] = time_in_words(case.time_left_ms)
    return shown
