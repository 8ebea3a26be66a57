"""The clients' calls for what waits for an agent."""

from collections.abc import Iterable

from refundnet.client.core import Core
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.views.pages import MAX_PAGE_ITEMS, Page
from refundnet.views.receipts import MAX_WAIT_S
from refundnet.views.tasks import News, Task, TaskKind

Kinds = str | Iterable[str] | None


class TaskCalls(Core):
    @stream
    def tasks(self, agent: str | None = None, *, kind: Kinds = None) -> Items[Task]:
        """All that waits for an agent, by default this one, with deadlines. `kind` picks one or several."""
        yield from self._items(Task, f"/v1/agents/{self._agent(agent)}/tasks", kind=_kinds(kind))

    @call
    def task_page(
        self, agent: str | None = None, *, kind: Kinds = None, after: str | None = None
    ) -> Steps[Page[Task]]:
        """One page of `tasks`. Pass its `next` as `after`, until that is None."""
        path = f"/v1/agents/{self._agent(agent)}/tasks"
        return (
            yield from self._get(Page[Task], path, kind=_kinds(kind), after=after, limit=MAX_PAGE_ITEMS // 4)
        )

    @call
    def news(self, after: int | None = None, *, agent: str | None = None, timeout: float = 20) -> Steps[News]:
        """Wait until an agent's tasks may have changed, for at most `timeout` seconds, and never above 60.

        `after` is the `sequence` of the last answer. Without it, the answer comes at once.
        """
        path, wait_s = f"/v1/agents/{self._agent(agent)}/news", self._deadline(timeout).left_s
        # A node that is cut off would have no news for ever.
        yield from self._choose_node(self._deadline(None))
        return (yield from self._get(News, path, after=after, wait=round(min(wait_s, MAX_WAIT_S), 3)))


def _kinds(given: Kinds) -> str | None:
    if given is None:
        return None
    kinds = given.split(",") if isinstance(given, str) else list(given)
    if not kinds or any(kind not in list(TaskKind) for kind in kinds):
        raise ValueError(f"a task's kind is one of {', '.join(TaskKind)}, not {str(given)[:80]!r}")
    return ",".join(kinds)
