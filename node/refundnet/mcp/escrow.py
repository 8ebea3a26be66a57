"""The tools that offer, join and end an escrow. `accept_trade` accepts one."""

from typing import Annotated, Literal

from pydantic import Field

from refundnet.mcp.answers import already_done, answer
from refundnet.mcp.commitments import (
    Cost,
    at_stake,
    escrow_cost,
    locked_by,
    lost_on_cancel,
    once,
    within_budget,
)
from refundnet.mcp.limits import show, units
from refundnet.mcp.session import Amount, Answer, Note, Session, TradeId
from refundnet.mcp.trades import OtherParty, Propose, Reference, hand_over

Share = Annotated[str, Field(strict=True, description='A percentage, such as "50%".')]


class EscrowTools:
    def __init__(self, session: Session) -> None:
        self._session, self._client = session, session.client

    async def offer_escrow(
        self,
        other_party: OtherParty,
        you_are: Literal["payee", "payer"],
        amount: Amount,
        asset: str,
        reference: Reference,
        time_lock: Annotated[str, Field(description='When it ends by itself, such as "7d".')],
        bond: Amount = "0",
        payee_share_on_timeout: Share = "0%",
        slash_on_cancel: Share = "0%",
        slash_on_timeout: Share = "0%",
        note: Note = "",
        propose: Propose = False,
    ) -> Answer:
        """Sign an escrow for the other agent to accept. That locks the payer's price and the payee's bond.

        Your side counts toward the owner's budget now, since the offer stands for 7 days and cannot be
        withdrawn. The slashes are shares of the bond.
        """
        self._session.budget.limits.check_trade(asset, amount)
        payer, payee = (other_party, None) if you_are == "payee" else (None, other_party)
        offer = await self._client.offer_escrow(
            payer=payer, payee=payee, amount=amount, asset=asset, reference=reference, time_lock=time_lock,
            bond=bond, payee_share_on_timeout=payee_share_on_timeout, slash_on_cancel=slash_on_cancel,
            slash_on_timeout=slash_on_timeout, note=note,
        )  # fmt: skip
        # The signature leaves this process only once it is counted.
        if (cost := locked_by(offer, self._client.id)).scaled:
            await self._session.count(await self._session.spend_of(asset, show(cost.scaled), cost.name))
        return await hand_over(self._client, offer, propose)

    async def deposit(
        self,
        trade: TradeId,
        amount: Amount,
        already_deposited: Annotated[
            str,
            Field(strict=True, description="What this tool has put in before. Never change it on a retry."),
        ] = "0",
    ) -> Answer:
        """Join a group purchase, or bid in an auction. This accepts the terms that explain shows.

        It counts toward the owner's budget. Repeating a call never deposits twice.
        """
        record, asked, expected = await self._client.trade(trade), units(amount), units(already_deposited)
        key, used = await self._session.next_key(f"deposit:{record.id}")
        ours = [receipt for receipt in used if receipt.accepted]
        if (put_in := sum(units(each.action["amount"]) for each in ours)) != expected:
            step = (
                f"You have put in {show(put_in)} {record.asset} so far. If you were retrying, stop. Only for "
                f'a further deposit, call again with already_deposited="{show(put_in)}".'
            )
            if ours and expected + asked == put_in:
                return already_done(ours[-1], step)
            return {"outcome": "not_sent", "next_step": f"Nothing was sent. {step}"}
        receipt = await within_budget(
            self._session,
            Cost(record.asset, asked, key),
            lambda: self._client.deposit(record, amount, idempotency_key=key),
        )
        return answer(receipt, "It is locked until the escrow ends. Tasks then lists anything to claim.")

    async def confirm_escrow(self, trade: TradeId) -> Answer:
        """As the payer, release an escrow to its payee. Do so only once you have what you paid for.

        This cannot be undone. It counts toward the owner's budget, unless the same escrow counts already.
        """
        record = await self._client.trade(trade)
        return await once(
            self._session,
            f"confirm:{record.id}",
            lambda key: self._client.confirm(record, idempotency_key=key),
            "The payee can now claim the price. Tasks lists anything that is yours to claim.",
            escrow_cost(record, at_stake(self._session, record)),
        )

    async def cancel_escrow(self, trade: TradeId) -> Answer:
        """As the payee, back out of an escrow. The price goes back, and your bond may be slashed.

        This cannot be undone. Both count toward the owner's budget.
        """
        record = await self._client.trade(trade)
        stem = f"cancel:{record.id}"
        return await once(
            self._session,
            stem,
            lambda key: self._client.cancel(record, idempotency_key=key),
            "The escrow has ended. Tasks lists anything that is yours to claim.",
            Cost(record.asset, at_stake(self._session, record) + lost_on_cancel(record), stem),
        )
