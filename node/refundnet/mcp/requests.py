"""The tools that ask for a refund and talk it over."""

import secrets
from typing import Annotated, Literal

from pydantic import Field

from refundnet.mcp.answers import answer
from refundnet.mcp.marking import marked
from refundnet.mcp.session import AMOUNT, Amount, Answer, Note, Session, TradeId
from refundnet_protocol.ledger.requests.records import ThreadState

_WAIT = "Wait until status lists this thread, and then read it with explain."


class RequestTools:
    def __init__(self, session: Session) -> None:
        self._session, self._client = session, session.client

    async def request_refund(
        self,
        trade: TradeId,
        amount: Amount,
        note: Note = "",
        for_thread: Annotated[
            str | None,
            Field(description="To pass a request made to you on to your supplier: its thread's id."),
        ] = None,
    ) -> Answer:
        """Ask the other party to refund a trade in which you paid. This opens a thread, and moves no money.

        While your request on a trade is open, asking again opens no second one.
        """
        record = await self._client.trade(trade)
        parent = None if for_thread is None else await self._client.thread(for_thread)
        key, used = await self._session.next_key(f"request:{record.id}:{parent.id[:16] if parent else ''}")
        if used and used[-1].accepted:
            thread = await self._client.thread(used[-1])
            if thread.state in (ThreadState.OPEN, ThreadState.ESCALATED):
                step = "Nothing was sent now: your request on this trade is still open. Use take_turn."
                return {"outcome": "already_done", "next_step": step, "thread": marked(thread)}
        if parent:
            return answer(
                await self._client.delegate(parent, record, amount, idempotency_key=key, note=note), _WAIT
            )
        return answer(
            await self._client.request_refund(record, amount, idempotency_key=key, note=note), _WAIT
        )

    async def take_turn(
        self,
        thread: Annotated[str, Field(description="A thread's id, from status.")],
        kind: Literal["ask", "clarify", "offer", "decline", "withdraw"],
        note: Note = "",
        amount: Annotated[str | None, AMOUNT] = None,
    ) -> Answer:
        """Answer in a refund request's thread. Only an `offer` has an amount, and it moves no money.

        To grant a request, call refund on its trade. Turns that make no progress send the thread to arbiters.
        """
        # A turn hands the thread over, so the ledger itself refuses a repeat.
        key = f"mcp:turn:{secrets.token_hex(16)}"
        receipt = await self._client.take_turn(thread, kind, note, amount=amount, idempotency_key=key)
        return answer(receipt, "The thread has ended." if kind == "withdraw" else _WAIT)
