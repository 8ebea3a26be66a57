"""The clients' calls that only read."""

from urllib.parse import quote

from refundnet.client.core import Core, check_idempotency_key
from refundnet.client.matching import having
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.views.commits import Commit, Equivocation
from refundnet.views.explanations import Explanation
from refundnet.views.graph import Agent, Edge, Flag, Neighbourhood, Subgraph
from refundnet.views.pages import MAX_PAGE_ITEMS
from refundnet.views.receipts import Receipt


class ReadingCalls(Core):
    @call
    def explain(self, id: str | int) -> Steps[Explanation]:
        """What any id, did:key or commit's height stands for, and why it got its verdict."""
        if isinstance(id, bool) or not isinstance(id, str | int):
            raise TypeError(f"explain takes an id, such as `receipt.id`, not {type(id).__name__}")
        text = str(id).strip()
        if not text.replace("-", "").replace(":", "").isalnum() or len(text) > 100:
            raise ValueError(f"{text[:80]!r} is not an id, a did:key or a commit's height")
        return (yield from self._get(Explanation, f"/v1/explain/{quote(text)}"))

    @call
    def receipt_by_key(self, idempotency_key: str, agent: str | None = None) -> Steps[Receipt]:
        """The receipt that used this key up. Raises `NotFound` while the key is free."""
        check_idempotency_key(idempotency_key)
        signer = self._agent(agent)
        expect = having(status="final", signer=signer, idempotency_key=idempotency_key, retryable=False)
        return (
            yield from self._get(
                Receipt, f"/v1/agents/{signer}/receipt", expect, idempotency_key=idempotency_key
            )
        )

    @call
    def agent(self, agent: str | None = None) -> Steps[Agent]:
        """An agent's halts, flags and subgraphs; by default this one's."""
        return (yield from self._get(Agent, f"/v1/agents/{self._agent(agent)}"))

    @stream
    def flags(self, agent: str | None = None) -> Items[Flag]:
        """All of an agent's flags, oldest first."""
        yield from self._items(Flag, f"/v1/agents/{self._agent(agent)}/flags")

    @stream
    def subgraphs(self, asset: str | None = None) -> Items[Subgraph]:
        """Each subgraph, with how much of its bound is in use."""
        yield from self._items(Subgraph, "/v1/subgraphs", asset=asset)

    @stream
    def graph(self) -> Items[Edge]:
        """Every live edge, oldest first."""
        yield from self._items(Edge, "/v1/graph")

    @call
    def neighbourhood(
        self, agent: str | None = None, *, depth: int = 2, limit: int = MAX_PAGE_ITEMS
    ) -> Steps[Neighbourhood]:
        """The live edges within `depth` steps of an agent."""
        return (
            yield from self._get(Neighbourhood, f"/v1/graph/{self._agent(agent)}", depth=depth, limit=limit)
        )

    @call
    def commit(self, height: int, *, timeout: float = 0) -> Steps[Commit]:
        """One commit with its blocks, waiting up to `timeout` seconds for it."""
        if type(height) is not int:
            raise TypeError(f"a height is an integer, not {type(height).__name__}")
        return (yield from self._get(Commit, f"/v1/commits/{height}", wait=timeout))

    @stream
    def commits(self, after: int | None = None) -> Items[Commit]:
        """The commits after a height, or all that the node keeps, up to its latest."""
        yield from self._items(Commit, "/v1/commits", after=after)

    @stream
    def equivocations(self) -> Items[Equivocation]:
        """The node's evidence of validators that signed two blocks for one round."""
        yield from self._items(Equivocation, "/v1/equivocations")
