"""What every call is made of: reading from a node, and signing and sending actions."""

import base64
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from refundnet.client.errors import ApiError, RolledBack, Unreachable
from refundnet.client.history import LastReceipt
from refundnet.client.light import LightClient
from refundnet.client.matching import match_receipt, match_result, refuting, require
from refundnet.client.nodes import Deadline, Nodes, log
from refundnet.client.recent import Recent
from refundnet.client.steps import Emit, Items, NoAnswer, Sleep, Steps, call
from refundnet.errors import SignerError
from refundnet.packs.verifying import GenesisLike, as_genesis
from refundnet.views.ids import parse_id
from refundnet.views.network import NetworkInfo, NodeStatus
from refundnet.views.pages import MAX_PAGE_ITEMS, Page
from refundnet.views.receipts import DryRun, OperationResult, OperationStatus, Receipt
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.keys import Signer, from_did, to_did
from refundnet_protocol.ledger.actions import action_kind
from refundnet_protocol.ledger.log import parse_receipt_id, receipt_id
from refundnet_protocol.limits import MAX_KEY_BYTES
from refundnet_protocol.operation import (
    KEYS_VERSION,
    NONCE_BYTES,
    Keyed,
    Operation,
    check_in_force,
    needs_keys,
    sign_operation,
)
from refundnet_protocol.plain import to_plain

T = TypeVar("T")
Expect = Callable[[T], None]

TOKEN_VARIABLE = "REFUNDNET_TOKEN"
CA_FILE_VARIABLE = "REFUNDNET_CA_FILE"
DEFAULT_TIMEOUT_S = 30.0

# After waiting this long at one node, a client sends the same operation again, to the next if it has one.
SLICE_S = 3.0
RETRY_S = 0.25
_MAX_PENDING = 1024


class Core:
    """Calls are generators: see `steps.py`. Those with an underscore are reached by `yield from`."""

    _RUNNER: Any

    def __init__(
        self,
        nodes: str | Sequence[str],
        key: Signer | None = None,
        *,
        agent: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        network: str | None = None,
        genesis: GenesisLike | None = None,
    ) -> None:
        """With no key it can only read.

        `key` is a `Key` or any other `Signer`. `agent` is the account that it acts for, as a worker, a
        recovery key or the key that was rotated to. Without `agent`, a key acts under its own id.

        Given the network's `genesis` file, or its id as `network`, this is a light client: it trusts no node,
        and has each prove its answers.
        """
        if key is not None and not isinstance(key, Signer):
            raise TypeError(
                f"a client's key is a Key or a Signer, not {type(key).__name__}; use Key.load for a file"
            )
        Deadline(timeout)
        token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("a token is printable ASCII")
        ca_file = os.fspath(ca_file or os.environ.get(CA_FILE_VARIABLE, ""))
        self.timeout = timeout
        self._key = key
        self._account = None if agent is None else self._agent(agent)
        trusted = None if genesis is None else as_genesis(genesis)
        self._nodes = Nodes(nodes, _network_id(network, trusted), self._on_rollback)
        self._runner = self._RUNNER(self._nodes.urls, token, ca_file)
        self._light = LightClient(self._nodes, trusted) if self._nodes.network else None
        self._last_receipt = LastReceipt(self._nodes)
        self._last_rollback: RolledBack | None = None
        # An asset's decimals never change, so only a miss asks again.
        self._known_decimals = {each.name: each.decimals for each in trusted.policy.assets} if trusted else {}
        # By id: the operations that had no verdict in time, against which it is matched when it comes.
        self._pending: Recent[str, Operation] = Recent(_MAX_PENDING)
        # By payment: the terms that this client signed.
        self._declared: Recent[str, dict[str, Any]] = Recent()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self._nodes.urls)}, {self._key!r})"

    @property
    def key(self) -> Signer:
        """The key that signs. Raises `ValueError` if this client has none."""
        if self._key is None:
            raise ValueError("this client has no key; make it with one, or name an agent")
        return self._key

    @property
    def id(self) -> str:
        """This agent's did:key: that of its account, whichever key signs."""
        return self._account or to_did(self.key.public)

    @property
    def _signing_key(self) -> bytes | None:
        """The key that signs, unless it is the account's first."""
        return None if to_did(self.key.public) == self.id else self.key.public

    @property
    def url(self) -> str:
        """The node in use."""
        return self._nodes.current

    @property
    def is_light(self) -> bool:
        """Whether this client has its nodes prove their answers."""
        return self._light is not None

    @property
    def dropped(self) -> dict[str, str]:
        """The nodes that have given a false answer in the last ten minutes, each with the cause."""
        return self._nodes.dropped

    @property
    def last_rollback(self) -> RolledBack | None:
        """Set once this client has found that the network lost history that it had seen."""
        return self._last_rollback

    @property
    def proved_clock_ms(self) -> int | None:
        """For a light client, the latest time on the ledger's clock that it has had proved."""
        head = self._light.verified.head if self._light and self._light.verified else None
        return head.clock_ms if head else None

    @call
    def clock_ms(self) -> Steps[int]:
        """The ledger's clock. A light client takes it from a proof, so it may be a few seconds behind."""
        return (yield from self._head(self._deadline(None))).clock_ms

    @call
    def status(self) -> Steps[NodeStatus]:
        """How the node in use stands, by its own word."""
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
        self._nodes.saw(height)

    def _on_rollback(self, rollback: RolledBack) -> None:
        log.warning("%s", rollback)
        self._last_rollback = rollback
        self._last_receipt.forget()
        self._known_decimals = {}
        if self._light and self._light.verified:
            self._light.verified.roll_back()

    def _agent(self, agent: str | None) -> str:
        """A checked did:key. None stands for this client's own."""
        if agent is not None and not isinstance(agent, str):
            raise TypeError(f"an agent is a did:key string, such as `client.id`, not {type(agent).__name__}")
        return self.id if agent is None else to_did(from_did(agent))

    def _named_agent(self, agent: str) -> bytes:
        # `_agent` would take None for this client itself.
        if agent is None:
            raise TypeError("name the agent by its did:key")
        return from_did(self._agent(agent))

    def _get(self, view: type[T], path: str, expect: Expect[T] | None = None, **query: Any) -> Steps[T]:
        """Raises `NotFound`, `ApiError` or `Unreachable`. A query value of None is left out.

        `expect` raises `ValueError` for an answer that is not about what was asked: see `matching.py`.
        """
        return (yield from self._post(view, path, None, expect, **query))

    def _post(
        self, view: type[T], path: str, body: object, expect: Expect[T] | None = None, **query: Any
    ) -> Steps[T]:
        deadline, check = self._deadline(None), partial(self._check, expect)
        return (yield from self._nodes.ask(view, path, query, body, deadline, from_seen=True, check=check))

    def _check(self, expect: Expect[T] | None, url: str, answer: T) -> Steps[T]:
        """Every answer passes here before a call sees it. Raises `NoAnswer`, which leads to the next node."""
        if self._light:
            answer = yield from self._light.check(url, answer)
        if expect:
            with refuting():
                expect(answer)
        return answer

    def _read_receipt(self, known: Receipt, **query: Any) -> Steps[Receipt]:
        """A repeated action gets its first receipt, so the answer's id alone may not show that it is ours."""
        operation_id, position = parse_receipt_id(known.id)
        asked, operation = receipt_id(operation_id, position), self._pending.get(operation_id.hex())

        def expect(found: Receipt) -> None:
            if found.status is not OperationStatus.FINAL:
                require(found, id=asked, verdict=None, accepted=False)
            elif operation and position < len(operation.actions):
                match_receipt(found, operation, position, self._known_decimals)
            elif known.status is OperationStatus.FINAL:
                require(found, id=asked)
            elif known.kind:
                require(found, signer=known.signer, idempotency_key=known.idempotency_key, kind=known.kind)

        found = yield from self._get(Receipt, f"/v1/receipts/{asked}", expect, **query)
        if self._light and found.id != asked and not (operation or known.kind):
            raise ValueError(
                f"{self.url} says that {asked} repeated the action of receipt {found.id}, which cannot be "
                "proved; ask by its idempotency key"
            )
        return found

    def _items(
        self, view: type[T], path: str, keep: Callable[[T], bool] | None = None, **query: Any
    ) -> Items[T]:
        """Every item of a paged list. `keep` repeats a filter that an older node would ignore."""
        page_view: Any = Page[view]  # type: ignore[valid-type]
        query = {"limit": MAX_PAGE_ITEMS // 4, **query}
        while True:
            page = yield from self._get(page_view, path, **query)
            for item in page.items:
                if keep is None or keep(item):
                    yield Emit(item)
            if page.next is None:
                return
            query["after"] = page.next

    def _network_hex(self) -> Steps[str]:
        """The network's id. A node is asked only if it is not known yet."""
        return self._nodes.network or (yield from Core.status.steps(self)).network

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
        """The status to sign by. In a light client its height, clock, epoch and version rest on a proof."""
        status = yield from self._choose_node(deadline)
        if status.ready and status.height < self._nodes.seen:
            # Any read waits for the node to reach that height, or else forgets the height.
            with suppress(Unreachable):
                yield from self._nodes.ask(bytes, "/v1/network", {}, None, deadline, from_seen=True)
        yield from self._last_receipt.check()
        if self._light:
            return (yield from self._light.head(status, deadline))
        return replace(status, height=max(status.height, self._nodes.seen))

    def _choose_node(self, deadline: Deadline) -> Steps[NodeStatus]:
        """The status of a ready node if there is one, else of the furthest."""
        heard: list[tuple[NodeStatus, str]] = []
        for _ in self._nodes.in_order():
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
        account = self._account_at(head.protocol_version)
        return sign_operation(
            key,
            bytes.fromhex(head.network),
            nonce=secrets.token_bytes(NONCE_BYTES),
            epoch=head.epoch,
            seen=head.height,
            actions=actions,
            account=account,
        )

    def _account_at(self, version: int) -> bytes | None:
        """The account to sign for, unless it is the key's own. Raises `ValueError` if that is too new."""
        if self._signing_key is None:
            return None
        if version < KEYS_VERSION:
            raise ValueError(needs_keys(version))
        return from_did(self.id)

    def _act(self, action: Any, idempotency_key: str, timeout: float | None = None) -> Steps[Receipt]:
        """Sign one of the ledger's actions, send it, and wait for its receipt."""
        return (yield from self._act_all([Keyed(idempotency_key, action)], timeout))[0]

    def _act_with_any_key(
        self, action: Any, idempotency_key: str | None, timeout: float | None
    ) -> Steps[Receipt]:
        """For an action that is harmless to take twice, and so needs no key from its caller."""
        key = secrets.token_hex(16) if idempotency_key is None else idempotency_key
        return (yield from self._act(action, key, timeout))

    def _act_all(
        self, actions: Sequence[Keyed], timeout: float | None = None, signed: set[str] | None = None
    ) -> Steps[list[Receipt]]:
        """Several under one signature. They run in order, and each is judged by itself.

        `signed` gains the id of each operation that this signs. Any other's receipt is a repeat.
        """
        deadline, signed = self._deadline(timeout), set() if signed is None else signed
        operation = yield from self._sign(actions, deadline)
        signed.add(operation.id.hex())
        result = yield from self._deliver(operation, deadline)
        may_yet_run = False
        # A node gave a stale epoch, or a false height. The keys make a second signature safe.
        while (
            result.status in (OperationStatus.EXPIRED, OperationStatus.UNKNOWN) and deadline.left_s > RETRY_S
        ):
            if result.status is OperationStatus.EXPIRED:
                self._nodes.move_on(self.url)
            may_yet_run |= result.status is OperationStatus.UNKNOWN
            if self._light:
                self._light.doubt_head()
            yield Sleep(RETRY_S)
            try:
                again = yield from self._sign(actions, deadline)
                signed.add(again.id.hex())
                operation, result = again, (yield from self._deliver(again, deadline))
            except (Unreachable, ApiError, ValueError, SignerError):
                break
        if result.status is OperationStatus.FINAL:
            yield from self._took(result.receipts)
            return list(result.receipts)
        if may_yet_run or result.status is OperationStatus.UNKNOWN:
            result = replace(result, status=OperationStatus.PENDING)
        self._pending.put(operation.id.hex(), operation)
        unjudged = Receipt(
            "",
            result.status,
            result.waits_for,
            signer=self.id,
            signed_epoch=operation.epoch,
            signing_key=to_did(operation.signing_key) if operation.signing_key else None,
        )
        return [
            replace(
                unjudged, id=receipt_id(operation.id, at), kind=action_kind(action).name, idempotency_key=key
            )
            for at, (key, action) in enumerate(actions)
        ]

    def _took(self, receipts: Sequence[Receipt]) -> Steps[None]:
        yield from self._last_receipt.replace(receipts)
        self._saw(max((receipt.height or 0 for receipt in receipts), default=0))

    def _deliver(self, operation: Operation, deadline: Deadline) -> Steps[OperationResult]:
        """Once a request may have reached a node, no failure is an error: the outcome is only not known.

        The status is `unknown` if the operation must be signed again, since it is ahead of the network.
        """
        body = {"operation": base64.b64encode(operation.raw).decode()}
        check = partial(self._check, lambda result: match_result(result, operation, self._known_decimals))
        may_hold_it: set[str] = set()
        while True:
            wait_s = round(min(deadline.left_s, SLICE_S), 3)
            # If every node turns it away as too far ahead, waiting until the deadline would not help.
            this_round = deadline if len(self._nodes.urls) == 1 else Deadline(wait_s)
            try:
                result = yield from self._nodes.ask(
                    OperationResult,
                    "/v1/operations",
                    {"wait": wait_s},
                    body,
                    this_round,
                    check=check,
                    unanswered=may_hold_it,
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
            if deadline.left_s > SLICE_S / 2 and (yield from self._is_ahead(operation)):
                return replace(result, status=OperationStatus.UNKNOWN)

    def _is_ahead(self, operation: Operation) -> Steps[bool]:
        """Whether the node in use, which has had time to catch up, is short of what was signed."""
        with suppress(NoAnswer, ApiError):
            status = yield from self._nodes.ask_one(self.url, NodeStatus, "/v1/status")
            return status.ready and (status.height < operation.seen or status.epoch < operation.epoch)
        return False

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
        if signer is None and self._key and self._signing_key:
            body["signing_key"] = to_did(self._signing_key)
        return (yield from self._post(DryRun, "/v1/dry-run", body)).receipts[-1]


def _network_id(network: str | None, genesis: Genesis | None) -> str | None:
    given = None if network is None else parse_id(network, "a network's id").hex()
    if genesis and given not in (None, genesis.network.hex()):
        raise ValueError(f"the genesis is that of network {genesis.network.hex()}, not {given}")
    return genesis.network.hex() if genesis else given


def check_idempotency_key(key: str) -> None:
    if not isinstance(key, str):
        raise TypeError(f"an idempotency key is a string, not {type(key).__name__}")
    if not 1 <= len(key.encode()) <= MAX_KEY_BYTES:
        raise ValueError(f"an idempotency key is 1 to {MAX_KEY_BYTES} bytes of text")
