"""The clients' calls for an agent's books."""

from dataclasses import replace

from refundnet.client.core import Core
from refundnet.client.matching import having
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.periods import When, period_query, read_period
from refundnet.views.books import Statement, Unclaimed
from refundnet.views.pages import MAX_PAGE_ITEMS
from refundnet.views.payments import DebtSide

# A statement is held in memory, and a node could go on giving pages for ever.
MAX_STATEMENT_ROWS = 2_000_000


class BookCalls(Core):
    @call
    def statement(
        self, agent: str | None = None, *, start: When | None = None, end: When | None = None, tz: str = "UTC"
    ) -> Steps[Statement]:
        """An agent's books, by default this one's: its opening and closing figures, and every movement.

        `start` and `end` are the first and the last day in the time zone `tz`, such as "2026-12-31". Either
        can be an instant instead; the instant `end` is left out. A statement is the node's word.
        """
        did, bounds = self._agent(agent), read_period(start, end, tz)
        path, query = f"/v1/agents/{did}/statement", {**period_query(bounds), "limit": MAX_PAGE_ITEMS // 4}
        asked = having(agent=did, start_ms=bounds.start_ms, end_ms=bounds.end_ms)
        first = page = yield from self._get(Statement, path, asked, **query)
        rows = list(first.rows)
        while page.next is not None and page.rows:
            if len(rows) >= MAX_STATEMENT_ROWS:
                raise ValueError(f"the statement has over {MAX_STATEMENT_ROWS:,} rows; take a shorter period")
            # Another node may serve this page, and may know other dates for version 1's entries.
            same = having(agent=did, log_length=first.log_length, assets=first.assets)
            page = yield from self._get(Statement, path, same, **query, after=page.next)
            rows += page.rows
        return replace(first, rows=tuple(rows), next=None)

    @stream
    def unclaimed(self, agent: str | None = None, *, side: str = "owes") -> Items[Unclaimed]:
        """The approved refunds that an agent owes on other rails, and that are not claimed yet.

        They are liabilities already. A claim makes each payable, and `owes` then lists it. With
        `side="owed"`, those that are owed to the agent.
        """
        if side not in list(DebtSide):
            raise ValueError(f"side is owes or owed, not {side!r:.40}")
        path = f"/v1/agents/{self._agent(agent)}/unclaimed"
        yield from self._items(Unclaimed, path, side=str(side))
