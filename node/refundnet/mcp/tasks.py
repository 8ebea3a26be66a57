"""The tool that lists what waits for the agent, each with the tool that deals with it."""

from typing import Annotated

from pydantic import Field

from refundnet.mcp.marking import marked
from refundnet.mcp.session import MAX_LISTED, Answer, Session
from refundnet.views.case_words import time_in_words
from refundnet.views.tasks import Task, TaskKind

# A page may be empty, and a node could go on giving them for ever.
_MOST_PAGES = 100
_OWNERS = "No tool does this. Tell the owner."
# In place of the node's directive, which is unproved and may speak of actions that no tool offers.
NEXT_STEPS = {
    TaskKind.DEBT: "Call open_attempt with this id as `payment`, pay, and call report_payment.",
    TaskKind.PAYOUT: "Look on the rail. If the money has come, call acknowledge; if not, dispute_payout.",
    TaskKind.CLAIM: "Call claim.",
    TaskKind.VOTE: _OWNERS,
    TaskKind.APPEAL: "Call show_case. The ruling takes effect unless you call appeal_ruling in time.",
    TaskKind.CASE: "Call show_case; then add_evidence, or settle a dispute. It is listed until it ends.",
    TaskKind.REQUEST: "Read the thread with explain. Call refund on its trade, or take_turn.",
    TaskKind.REPLY: "Read the thread with explain. Call take_turn, or dispute its trade.",
    TaskKind.ESCROW: "If you got what you paid for, call confirm_escrow; if not, dispute. "
    "For an auction, tell the owner.",
    TaskKind.BOUND: _OWNERS,
    TaskKind.CHANGE: _OWNERS,
    TaskKind.KEYS: "Tell the owner at once: this account's keys are about to change.",
    TaskKind.OFFER: "Read it with explain. Call accept_trade with this id as `offer`, or decline_offer.",
}
_SHOWN = ("kind", "id", "counterpart", "trade", "reference", "asset", "amount")


class TaskTools:
    def __init__(self, session: Session) -> None:
        self._client = session.client

    async def tasks(
        self,
        kind: Annotated[TaskKind | None, Field(description="Only tasks of this kind.")] = None,
        skip: Annotated[int, Field(strict=True, ge=0, description="How many to pass over.")] = 0,
    ) -> Answer:
        """List all that waits for you, 20 at a time, each with its time left and what to do about it."""
        found, after, passed = list[Task](), None, 0
        for _ in range(_MOST_PAGES):
            page = await self._client.task_page(kind=kind, after=after)
            found += page.items[max(0, skip - passed) :]
            passed += len(page.items)
            if (after := page.next) is None or len(found) > MAX_LISTED:
                break
        listed: Answer = {"tasks": [_brief(task) for task in found[:MAX_LISTED]]}
        if len(found) > MAX_LISTED:
            listed["next_step"] = f"There are more: call again with skip={skip + MAX_LISTED}."
        elif after is not None:
            listed["next_step"] = "The list is too long to read to its end: ask for one `kind`."
        return listed


def _brief(task: Task) -> Answer:
    shown: Answer = marked({name: getattr(task, name) for name in _SHOWN})
    if task.time_left_ms is not None:
        shown["time_left"] = time_in_words(task.time_left_ms)
    return shown | {"next_step": NEXT_STEPS[task.kind]}
