"""What every call is made of: reading from a node, and signing and sending actions."""

import base64
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from refundnet.client.errors import ApiError, Unreachable
from refundnet.client.nodes import Deadline, Nodes
from refundnet.client.steps import Emit, Items, Sleep, Steps, call
from refundnet.views.ids import parse_id
from refundnet.views.network import NetworkInfo, NodeStatus
from refundnet.views.pages import MAX_PAGE_ITEMS, Page
from refundnet.views.receipts import DryRun, OperationResult, OperationStatus, Receipt
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.keys import SigningKey, from_did, to_did
from refundnet_protocol.ledger.actions import action_kind
from refundnet_protocol.ledger.log import receipt_id
from refundnet_protocol.limits import MAX_KEY_BYTES
from refundnet_protocol.operation import NONCE_BYTES, Keyed, Operation, check_in_force, sign_operation
from refundnet_protocol.plain import to_plain

T = TypeVar("T")

TOKEN_VARIABLE = "REFUNDNET_TOKEN"
CA_FILE_VARIABLE = "REFUNDNET_CA_FILE"
DEFAULT_TIMEOUT_S = 30.0

# After waiting this long at one node, a client sends the same operation again, to the next if it has one.
SLICE_S = 3.0
RETRY_S = 0.25


class Core:
    """Calls are generators: see `steps.py`. Those with an underscore are reached by `yield from`."""

    _RUNNER: Any

    def __init__(
        self,
        nodes: str | Sequence[str],
        key: SigningKey | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT_S,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        network: str | None = None,
    ) -> None:
        """With no key it can only read. `network` is the id that the nodes must have."""
        if key is not None and not isinstance(key, SigningKey):
            raise TypeError(f"a client's key is a Key, not {type(key).__name__}; use Key.load for a file")
        Deadline(timeout)
        token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("a token is printable ASCII")
        ca_file = os.fspath(ca_file or os.environ.get(CA_FILE_VARIABLE, ""))
        self.timeout = timeout
        self._key = key
        self._nodes = Nodes(nodes, None if network is None else parse_id(network, "a network's id").hex())
        self._runner = self._RUNNER(self._nodes.urls, token, ca_file)
        # The highest height that this client has heard of. No node answers it from an earlier one.
        self._seen = 0
        # An asset's decimals never change, so only a miss asks again.
        self._known_decimals: dict[str, int] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self._nodes.urls)}, {self._key!r})"

    @property
    def key(self) -> SigningKey:
        """The key that signs. Raises `ValueError` if this client has none."""
        if self._key is None:
            raise ValueError("this client has no key; make it with one, or name an agent")
        return self._key

    @property
    def id(self) -> str:
        """This agent's did:key."""
        return self.key.id

    @property
    def url(self) -> str:
        """The node in use."""
        return self._nodes.current

    @call
    def status(self) -> Steps[NodeStatus]:
        """How the node in use stands."""
        return (yield from self._nodes.status(self._deadline(None)))

    @call
    def network(self) -> Steps[NetworkInfo]:
        """The validators, arbiters, assets and policy in force now."""
        network = yield from self._get(NetworkInfo, "/v1/network")
        self._known_decimals = {asset.name: asset.decimals for asset in network.assets}
        return network

    def _deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self.timeout if timeout is None else timeout)

    def _saw(self, height: int | None) -> None:
        self._seen = max(self._seen, height or 0)

    def _agent(self, agent: str | None) -> str:
        """A checked did:key. None stands for this client's own."""
        if agent is not None and not isinstance(agent, str):
            raise TypeError(f"an agent is a did:key string, such as `client.id`, not {type(agent).__name__}")
        return self.id if agent is None else to_did(from_did(agent))

    def _get(self, view: type[T], path: str, **query: Any) -> Steps[T]:
        """Raises `NotFound`, `ApiError` or `Unreachable`. A query value of None is left out."""
        return (yield from self._post(view, path, None, **query))

    def _post(self, view: type[T], path: str, body: object, **query: Any) -> Steps[T]:
        query = {"seen": self._seen or None, **query}
        return (yield from self._nodes.ask(view, path, query, body, self._deadline(None)))

    def _items(self, view: type[T], path: str, **query: Any) -> Items[T]:
        """Every item of a paged list."""
        page_view: Any = Page[view]  # type: ignore[valid-type]
        query = {"limit": MAX_PAGE_ITEMS // 4, **query}
        while True:
            page = yield from self._get(page_view, path, **query)
            for item in page.items:
                yield Emit(item)
            if page.next is None:
                return
            query["after"] = page.next

    def _decimals(self, asset: str) -> Steps[int]:
        if not isinstance(asset, str):
            raise TypeError(f"an asset is named by a string, not {type(asset).__name__}")
        if asset not in self._known_decimals:
            yield from Core.network.steps(self)
        if asset not in self._known_decimals:
            raise ValueError(
                f"this network has no asset {asset[:80]!r}; it has {', '.join(self._known_decimals)}"
            )
        return self._known_decimals[asset]

    def _units(self, amount: str, asset: str, *, allow_zero: bool = False) -> Steps[int]:
        return parse_amount(amount, (yield from self._decimals(asset)), allow_zero=allow_zero)

    def _head(self, deadline: Deadline) -> Steps[NodeStatus]:
        """The status of a ready node if there is one, else of the furthest."""
        heard: list[tuple[NodeStatus, str]] = []
        for _ in self._nodes.urls:
            status = yield from self._nodes.status(deadline)
            if status.ready:
                return status
            heard.append((status, self.url))
            self._nodes.move_on(self.url)
        status, self._nodes.current = max(heard, key=lambda each: each[0].height)
        return status

    def _sign(self, actions: Sequence[Keyed], deadline: Deadline) -> Steps[Operation]:
        key = self.key
        for keyed in actions:
            check_idempotency_key(keyed.key)
            action_kind(keyed.action)
        head = yield from self._head(deadline)
        for keyed in actions:
            check_in_force(keyed.action, head.protocol_version)
        return sign_operation(
            key,
            bytes.fromhex(head.network),
            nonce=secrets.token_bytes(NONCE_BYTES),
            epoch=head.epoch,
            seen=max(head.height, self._seen),
            actions=actions,
        )

    def _act(self, action: Any, idempotency_key: str, timeout: float | None = None) -> Steps[Receipt]:
        """Sign one of the ledger's actions, send it, and wait for its receipt."""
        return (yield from self._act_all([Keyed(idempotency_key, action)], timeout))[0]

    def _act_all(self, actions: Sequence[Keyed], timeout: float | None = None) -> Steps[list[Receipt]]:
        """Several under one signature. They run in order, and each is judged by itself."""
        deadline = self._deadline(timeout)
        operation = yield from self._sign(actions, deadline)
        result = yield from self._deliver(operation, deadline)
        # A node that was far behind gave a stale epoch. The keys make a second signature safe.
        while result.status is OperationStatus.EXPIRED and deadline.left_s > RETRY_S:
            yield Sleep(RETRY_S)
            try:
                operation = yield from self._sign(actions, deadline)
            except Unreachable:
                break
            result = yield from self._deliver(operation, deadline)
        if result.status is OperationStatus.FINAL:
            self._saw(max(receipt.height or 0 for receipt in result.receipts))
            return list(result.receipts)
        unjudged = Receipt("", result.status, result.waits_for, signer=self.id, signed_epoch=operation.epoch)
        return [
            replace(
                unjudged, id=receipt_id(operation.id, at), kind=action_kind(action).name, idempotency_key=key
            )
            for at, (key, action) in enumerate(actions)
        ]

    def _deliver(self, operation: Operation, deadline: Deadline) -> Steps[OperationResult]:
        """Once a request may have reached a node, no failure is an error: the outcome is only not known."""
        body = {"operation": base64.b64encode(operation.raw).decode()}
        may_hold_it: set[str] = set()
        while True:
            query = {"wait": round(min(deadline.left_s, SLICE_S), 3)}
            try:
                result = yield from self._nodes.ask(
                    OperationResult, "/v1/operations", query, body, deadline, unanswered=may_hold_it
                )
            except (Unreachable, ApiError) as error:
                if isinstance(error, ApiError) and not may_hold_it:
                    raise
                result = OperationResult(operation.id.hex(), OperationStatus.PENDING, str(error))
            if result.status in (OperationStatus.FINAL, OperationStatus.EXPIRED):
                return result
            if not deadline.left_s:
                return replace(result, status=OperationStatus.PENDING)
            may_hold_it.add(self.url)
            self._nodes.move_on(self.url)
            yield Sleep(min(RETRY_S, deadline.left_s))

    def _dry_run(
        self, actions: Sequence[tuple[str | None, Any]], asset: str, signer: str | None = None
    ) -> Steps[Receipt]:
        """The receipt that the last action would get now. Each comes after its idempotency key, or None."""
        decimals = yield from self._decimals(asset)
        rows = [
            {"kind": action_kind(action).name, "action": to_plain(action, decimals), "idempotency_key": key}
            for key, action in actions
        ]
        body = {"signer": self._agent(signer), "asset": asset, "actions": rows}
        return (yield from self._post(DryRun, "/v1/dry-run", body)).receipts[-1]


def check_idempotency_key(key: str) -> None:
    if not isinstance(key, str):
        raise TypeError(f"an idempotency key is a string, not {type(key).__name__}")
    if not 1 <= len(key.encode()) <= MAX_KEY_BYTES:
        raise ValueError(f"an idempotency key is 1 to {MAX_KEY_BYTES} bytes of text")
