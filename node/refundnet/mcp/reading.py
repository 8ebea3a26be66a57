"""The tools that say where the agent stands, and what an id means."""

from collections import deque
from dataclasses import replace
from typing import Annotated

import trio
from pydantic import Field

from refundnet.client.errors import ApiError
from refundnet.mcp.cases import brief_case
from refundnet.mcp.limits import show, units
from refundnet.mcp.marking import marked
from refundnet.mcp.session import MAX_LISTED, Answer, Session, first_items
from refundnet_protocol.durations import format_duration, parse_duration
from refundnet_protocol.ledger.rights import RIGHTS
from refundnet_protocol.versions import OLDEST_VERSION


class ReadingTools:
    def __init__(self, session: Session) -> None:
        self._session, self._client = session, session.client

    async def status(self) -> Answer:
        """Start here: your id, what you may still spend, your open cases, and what you owe and are owed.

        It lists up to 20 of each. `tasks` has all that waits for you, with deadlines.
        """
        client, budget = self._client, self._session.budget
        account, clock_ms = await self._session.account()
        assets = {}
        network = await client.network()
        # A node of the first release has no such route, and its network has no own bounds.
        bounds = (await client.bounds()).assets if network.protocol_version > OLDEST_VERSION else ()
        for asset in network.assets:
            caps = {"max_amount": budget.limits.max_amount, "max_trade": budget.limits.max_trade}
            assets[asset.name] = {
                "decimals": asset.decimals,
                "budget_left": await trio.to_thread.run_sync(budget.left, account, asset.name, clock_ms),
                **{name: show(cap[asset.name]) for name, cap in caps.items() if asset.name in cap},
            }
        for name, balance in (await client.balances()).items():
            if name in assets:
                assets[name] |= marked({"balance": balance})
        rights: Answer = {}
        if worker := await self._session.worker():
            rights = {
                "you_may": [name for name in worker.actions if name in RIGHTS],
                "key_limit_window": format_duration(parse_duration(worker.per or "0")),
            }
            for name, about in assets.items():
                left = worker.left.get(name, "0")
                about["key_limit_left"] = show(units(left))
                lefts = [left, str(about["budget_left"])] if budget.limits.budget else [left]
                about["budget_left"] = show(min(map(units, lefts)))
        for standing in bounds:
            if standing.bound and standing.asset in assets:
                shown = {
                    "bound": standing.bound,
                    "bound_used": standing.used,
                    "bound_requested": standing.requested,
                }
                assets[standing.asset] |= marked(shown)
        warning: Answer = {"tell_the_owner": str(client.last_rollback)} if client.last_rollback else {}
        return (
            warning
            | rights
            | {
                "you": client.id,
                "assets": assets,
                "budget_window": format_duration(budget.limits.window_ms),
                "halted_by": list((await client.agent()).halted_by),
                "threads_to_answer": marked(await first_items(client.inbox())),
                "to_claim": marked(await first_items(client.claimable())),
                "to_pay": marked(await first_items(client.owes())),
                "owed_to_you": marked(await first_items(client.owed())),
                "open_cases": [brief_case(c) for c in await first_items(client.cases(client.id, open=True))],
                "to_pay_once_claimed": await self._unclaimed(),
            }
        )

    async def _unclaimed(self) -> object:
        try:
            return marked(await first_items(self._client.unclaimed()))
        except ApiError as error:
            if error.problem.code != "no_route":
                raise
            return "unknown: this node's release does not list them"

    async def explain(
        self,
        id: Annotated[str, Field(description="Of a receipt, trade, thread, case or payment, or a did:key.")],
    ) -> Answer:
        """Say what an id is, how it stands now, and why. For a thread it also gives the last 20 turns."""
        explanation = await self._client.explain(id)
        found: Answer = marked(replace(explanation, data={}))
        if explanation.kind == "thread":
            turns = deque[Answer](maxlen=MAX_LISTED)
            async for event in self._client.thread_history(explanation.id):
                if receipt := event.receipt:
                    turn = {"by": receipt.signer, "kind": receipt.kind, "verdict": receipt.verdict}
                    turns.append(marked(turn | receipt.action))
            found["turns"] = list(turns)
        return found
