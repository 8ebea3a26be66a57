"""One request to one node, with no retry: which node said what is the point of a fault run."""

import json
import time
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from refundnet.views.receipts import NOT_READY_COMMENT
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.keys import from_did, to_did
from refundnet_protocol.ledger.log import Entry, Receipt, decode_entry
from refundnet_testnet.checks import History, Violation
from refundnet_testnet.checks.history import Answer, Question, Read, Status
from refundnet_testnet.workload import Request
from refundnet_testnet.workload.stage import ASSET

# Below the time after which an agent takes its node for silent.
_WAIT_S = 1
_TIMEOUT_S = 10
# Too far ahead of this node, pruned, full, or restoring a snapshot.
_TRY_ELSEWHERE = (409, 410, 429, 503)


class Silent(Exception):
    """The node is down, frozen or cannot serve this now."""


@asynccontextmanager
async def connect(urls: Sequence[str]) -> AsyncIterator[list[httpx.AsyncClient]]:
    """A client for each node, since a pool's cost grows with the square of its connections."""
    async with AsyncExitStack() as stack:
        # Plain HTTP on loopback: there is no certificate to verify, and no proxy may come between.
        yield [
            await stack.enter_async_context(
                httpx.AsyncClient(base_url=url, timeout=_TIMEOUT_S, verify=False, trust_env=False)
            )
            for url in urls
        ]


class Api:
    def __init__(
        self, clients: Sequence[httpx.AsyncClient], history: History, now_ms: Callable[[], int]
    ) -> None:
        self.violations: list[Violation] = []
        self.now_ms = now_ms
        self._clients = clients
        self._history = history

    async def status(self, node: int) -> Any:
        status = await self._call(node, "/v1/status")
        self._history.note_height(status["height"], self.now_ms())
        self._history.reported_versions.add((node, status["height"], status["protocol_version"]))
        return status

    async def clock_ahead_s(self, node: int) -> float:
        """By the date on its answer, so to within about a second."""
        try:
            reply = await self._clients[node].get("/healthz")
        except httpx.TransportError:
            raise Silent from None
        return parsedate_to_datetime(reply.headers["date"]).timestamp() - time.time()

    async def note_checkpoint(self, node: int, height: int) -> None:
        if commit := await self._call(node, f"/v1/commits/{height}"):
            self._history.note_checkpoint(node, height, bytes.fromhex(commit["checkpoint"]))

    async def ask(self, request: Request) -> Answer:
        node, operation, submit = request
        if submit:
            body = {"operation": b64encode(operation.raw).decode()}
            # A node that is still behind a switch does not know the newer actions.
            is_new = operation.version > self._history.genesis.protocol_version
            excused = ("too_few_support", "malformed") if is_new else ("too_few_support",)
            result = await self._call(node, f"/v1/operations?wait={_WAIT_S}", body, excused)
        else:
            query = f"epoch={operation.epoch}&wait={_WAIT_S}"
            result = await self._call(node, f"/v1/operations/{operation.id.hex()}?{query}")
        entries = (self._entry(node, view) for view in result["receipts"])
        receipts = tuple(entry for entry in entries if isinstance(entry, Receipt))
        status = Status(result["status"])
        return Answer(self.now_ms(), node, operation.id, status, result["height"], receipts, result["epoch"])

    async def read(self, node: int, question: Question, about: bytes) -> Read:
        answer: object
        if question is Question.REMAINING:
            first = (await self.status(node))["height"]
            trade = await self._call(node, f"/v1/trades/{about.hex()}")
            answer = trade and self._units(trade["remaining"], trade["asset"])
            last = (await self.status(node))["height"]
        else:
            agent = await self._call(node, f"/v1/agents/{to_did(about)}")
            first = last = agent["height"]
            answer = agent["halted"] if question is Question.HALTED else self._subgraph(about, agent)
        return Read(node, range(min(first, last), max(first, last) + 1), question, about, answer)

    async def follow(self, node: int, after: int, hear: Callable[[Entry], None]) -> None:
        """Pass on the node's event stream, until it ends or the node says that it is not ready."""
        try:
            async with self._clients[node].stream("GET", f"/v1/events?after={after}") as reply:
                self._judge(node, reply)
                unfinished = b""
                async for chunk in reply.aiter_raw():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for line in lines:
                        if line.startswith(b"data:"):
                            event = json.loads(line.removeprefix(b"data:"))
                            hear(self._entry(node, event["receipt"] or event["notice"]))
                    if NOT_READY_COMMENT in lines:
                        return
        except httpx.TransportError:
            raise Silent from None

    async def _call(self, node: int, path: str, body: object = None, excused: Sequence[str] = ()) -> Any:
        """None if there is no such thing. A refusal with an `excused` code counts as silence."""
        try:
            reply = await self._clients[node].request("POST" if body else "GET", path, json=body)
        except httpx.TransportError:
            raise Silent from None
        if reply.status_code == 404 and path.startswith(("/v1/trades/", "/v1/commits/")):
            return None
        if excused and reply.is_client_error and reply.json()["code"] in excused:
            raise Silent
        self._judge(node, reply)
        return reply.json()

    def _judge(self, node: int, reply: httpx.Response) -> None:
        if reply.is_success:
            return
        if reply.status_code not in _TRY_ELSEWHERE:
            self._blame(node, f"answered {reply.status_code} to {reply.request.method} {reply.url.path}")
        raise Silent

    def _entry(self, node: int, view: Any) -> Entry:
        entry = decode_entry(b64decode(view["encoded"]))
        for field in ("sequence", "height", "kind", "verdict", "cause", "retryable"):
            if view.get(field) != getattr(entry, field, None):
                self._blame(node, f"gave entry {entry.sequence} a {field} that its own bytes do not have")
        return entry

    def _subgraph(self, about: bytes, agent: Any) -> tuple[tuple[bytes, ...], int]:
        for subgraph in agent["subgraphs"]:
            if (subgraph["asset"], subgraph["name"]) == (ASSET, None):
                if subgraph["member_count"] > len(subgraph["members"]):
                    raise Silent
                return tuple(sorted(map(from_did, subgraph["members"]))), self._units(
                    subgraph["volume"], ASSET
                )
        return (about,), 0

    def _units(self, amount: str, asset: str) -> int:
        decimals = next(each.decimals for each in self._history.genesis.policy.assets if each.name == asset)
        return parse_amount(amount, decimals) if amount.strip("0.") else 0

    def _blame(self, node: int, what: str) -> None:
        self.violations.append(Violation("sound_answers", f"at {self.now_ms()} ms node {node} {what}"))
