"""The tools that send a refund, try one, and claim one.

A model cannot be trusted to keep an idempotency key, so the server chooses it: a trade's refunds take the
keys of one series, in order. A refund is sent only if the model knows what has gone back so far. A retry
does not, once the first call has taken effect; and until then, both have the same key.
"""

import secrets
from typing import Annotated

import trio
from pydantic import Field

from refundnet.client.refund_metadata import check_words
from refundnet.mcp.answers import answer, brief, may_count, next_step_after_refusal
from refundnet.mcp.limits import Spend, show, units
from refundnet.mcp.session import Amount, Answer, Session, TradeId
from refundnet_protocol.ledger.verdicts import Verdict

_IN_BALANCE = "The money is in your balance. Nothing more is needed."
_PAYABLE = (
    "No money has moved yet: the other party must now pay you on its rail. Status lists this under "
    "`owed_to_you`. Once the money has come, call acknowledge; if it does not, call dispute_payout."
)

AlreadyRefunded = Annotated[
    str,
    Field(
        strict=True,
        description="What had gone back on this trade before the refund that you mean. Leave it out for a "
        "first refund, and never change it when you retry.",
    ),
]
Hold = Annotated[
    bool,
    Field(
        strict=True,
        description="Past a bound, true has the refund held and halts you until a panel rules. False "
        "only has it refused, and says what bound would fit.",
    ),
]


class RefundTools:
    def __init__(self, session: Session) -> None:
        self._session, self._client = session, session.client
        # If two equal calls come at once, the second must see that the first has refunded.
        self._one_at_a_time = trio.Lock()

    async def dry_run(
        self, trade: TradeId, amount: Amount, already_refunded: AlreadyRefunded = "0", hold: Hold = True
    ) -> Answer:
        """Say what `refund` would do now, under the ledger's rules and the owner's limits. Sends nothing."""
        spend = await self._plan(trade, amount, already_refunded)
        if not isinstance(spend, Spend):
            return spend
        await self._session.check(spend)
        receipt = await self._client.dry_run(trade, amount, hold=hold)
        step = "To send it, call refund." if receipt.accepted else next_step_after_refusal(receipt)
        if receipt.verdict is Verdict.HELD_FOR_ARBITRATION:
            step = "Sending it would halt you and your partners. Ask the owner first, or use hold=false."
        # A dry run's id names no receipt, so the model is not shown it.
        would_get = {name: value for name, value in brief(receipt).items() if name != "id"}
        return {"outcome": "not_sent", "next_step": f"Nothing was sent. {step}", "would_get": would_get}

    async def refund(
        self,
        trade: TradeId,
        amount: Amount,
        already_refunded: AlreadyRefunded = "0",
        idempotency_key: Annotated[
            str | None, Field(description="Not needed: a retry is recognised whatever key it has.")
        ] = None,
        hold: Hold = True,
        reason: Annotated[str, Field(description="Why, for the books. Everybody can read this.")] = "",
        metadata: Annotated[
            dict[str, str] | None, Field(description="The owner's own ids. Also public.")
        ] = None,
    ) -> Answer:
        """Send money back on a trade in which you were paid. An approved refund cannot be undone.

        It counts toward the owner's budget. Repeating a call never refunds twice. Use dry_run first: a
        refund that closes a loop, past your allowance, is flagged in public.
        """
        # Checked first, so that words which cannot be sent take nothing from the budget.
        check_words(reason, metadata)
        async with self._one_at_a_time:
            spend = await self._plan(trade, amount, already_refunded)
            if not isinstance(spend, Spend):
                return spend
            receipt = await self._session.spending(
                spend,
                lambda: self._client.refund(
                    trade, amount, idempotency_key=spend.name, hold=hold, reason=reason, metadata=metadata
                ),
                may_count,
            )
        return answer(receipt, "The refund is final. Do not send it again.")

    async def ask_for_bound(
        self,
        amount: Amount,
        asset: Annotated[str, Field(description="One of those that status lists.")],
        note: Annotated[str, Field(description="Why you need it. Everybody can read this.")] = "",
    ) -> Answer:
        """Ask your sponsor for a liquidity bound of your own, such as a refusal's `own_bound_needed`."""
        receipt = await self._client.ask_for_bound(amount, asset=asset, note=note)
        return answer(receipt, "Wait until status shows the new bound; then send the refund again.")

    async def claim(self, trade: TradeId) -> Answer:
        """Collect all that a trade owes you, such as an approved refund. Nothing can be claimed twice."""
        receipt = await self._client.claim(trade, idempotency_key=f"mcp:claim:{secrets.token_hex(16)}")
        return answer(receipt, _PAYABLE if receipt.detail.get("payout") else _IN_BALANCE)

    async def _plan(self, trade: str, amount: str, already_refunded: str) -> Spend | Answer:
        """What to send, under its key as its name; or else why nothing is sent."""
        asked, expected = units(amount), units(already_refunded)
        # A trade that was countersigned has two ids.
        key, used = await self._session.next_key(f"refund:{(await self._client.trade(trade)).id}")
        # Read after the keys, so that it shows every refund that they did.
        record = await self._client.trade(trade)
        ours = [receipt for receipt in used if may_count(receipt)]
        gone = max(
            units(record.amount) - units(record.remaining), sum(units(each.action["amount"]) for each in ours)
        )
        if record.held and record.held.sender == self._client.id:
            return answer(await self._client.receipt(record.held.receipt))
        # Who refunds is the node's word, and must not outweigh our own receipts.
        if expected == gone or (not ours and record.refunder not in (None, self._client.id)):
            return await self._session.spend_of(record.asset, amount, key)

        step = (
            f"Nothing was sent now: {show(gone)} {record.asset} has gone back so far, not {show(expected)}."
        )
        if expected > gone:
            step += " A refund may be pending: check it with explain."
        elif record.refunds_left and units(record.remaining):
            step += (
                " If you were retrying, stop. Only if a further, separate refund is due, call again with "
                f'already_refunded="{show(gone)}".'
            )
        else:
            step += " It allows no more refunds."
        same = [each for each in ours if units(each.action["amount"]) == asked and expected + asked <= gone]
        if same:
            return {"outcome": "already_done", "next_step": step, "receipt": brief(same[-1])}
        return {"outcome": "not_sent", "next_step": step}
