"""The clients' calls for sponsors, and for bounds of an agent's own.

Each action here says how things are to stand, so taking it twice changes nothing, and its idempotency key is
optional. Give one if a late retry must not undo a later call.
"""

from refundnet.client.core import Core
from refundnet.client.matching import having
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.views.bounds import BoundRequest, Bounds
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.membership.admission import Join, Leave
from refundnet_protocol.ledger.membership.grants import AskForBound, DeclineBound, SetBound


class BoundCalls(Core):
    @call
    def bounds(self, agent: str | None = None) -> Steps[Bounds]:
        """An agent's bounds and loop allowances, by default this one's, and how much of each is used."""
        did = self._agent(agent)
        return (yield from self._get(Bounds, f"/v1/agents/{did}/bounds", having(agent=did)))

    @call
    def set_bound(
        self,
        agent: str,
        amount: str,
        *,
        asset: str,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """As a sponsor, give an agent of yours a bound of its own, up to yours. `"0"` takes it back."""
        units = yield from self._units(amount, asset, allow_zero=True)
        action = SetBound(agent=self._named_agent(agent), asset=asset, amount=units)
        return (yield from self._act_with_any_key(action, idempotency_key, timeout))

    @call
    def ask_for_bound(
        self,
        amount: str,
        *,
        asset: str,
        note: str = "",
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Ask your sponsor for a bound of your own. It answers by `set_bound` or `decline_bound`."""
        action = AskForBound(asset=asset, amount=(yield from self._units(amount, asset)), note=note)
        return (yield from self._act_with_any_key(action, idempotency_key, timeout))

    @call
    def decline_bound(
        self,
        agent: str,
        *,
        asset: str,
        note: str = "",
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """As a sponsor, turn down an agent's request for a bound."""
        yield from self._decimals(asset)
        action = DeclineBound(agent=self._named_agent(agent), asset=asset, note=note)
        return (yield from self._act_with_any_key(action, idempotency_key, timeout))

    @stream
    def bound_requests(self, sponsor: str | None = None) -> Items[BoundRequest]:
        """The requests for a bound that wait for a sponsor, by default this one."""
        yield from self._items(BoundRequest, f"/v1/agents/{self._agent(sponsor)}/bound-requests")

    @call
    def join(
        self, sponsor: str, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Let a sponsor admit you. It needs this if you are an arbiter, have traded, or have left one."""
        return (yield from self._act_with_any_key(Join(self._named_agent(sponsor)), idempotency_key, timeout))

    @call
    def leave(self, *, idempotency_key: str | None = None, timeout: float | None = None) -> Steps[Receipt]:
        """Leave your sponsor, which ends any bound that it gave you, and take back a request to join one."""
        return (yield from self._act_with_any_key(Leave(), idempotency_key, timeout))
