"""What every request passes before the API sees it: its origin, its token, its rate and its share."""

import hmac
import math
from collections.abc import Callable
from contextlib import ExitStack

import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from refundnet.api.answers import URGENT_PATHS
from refundnet.api.events import STREAM_PATH
from refundnet.api.problems import Refusal
from refundnet.server.scheduler import FairScheduler
from refundnet.server.settings import Settings
from refundnet.web.bodies import MAX_JSON_VALUES
from refundnet.web.guards import SAFE_HEADERS, check_head, host_name, is_ip_address, token_in
from refundnet.web.shares import CALLER, Caller, Rate, Shares

BODIES_BYTES = 48 << 20
# A body this small counts against no share, so a flood of large ones cannot shut it out. The limit on
# connections bounds the memory that small ones take.
SMALL_BODY_BYTES = 16 << 10
DRAIN_S = 5.0
STREAMS = 256
# The most of the node's time that the API may take.
API_SHARE = 0.75

_OPEN_PATHS = ("/healthz", "/readyz")
_CHALLENGE = {"www-authenticate": 'Basic realm="refundnet", Bearer realm="refundnet"'}


class AccessControl:
    """ASGI middleware that turns a request away, or runs it in its fair turn."""

    def __init__(
        self, app: ASGIApp, settings: Settings, token: str | None, on_status: Callable[[int], None]
    ) -> None:
        self._app = app
        self._token = token and token.encode()
        self._names = {"localhost", *settings.api_hosts}
        self._on_status = on_status
        self._rate = Rate(settings.client_rate)
        self._bodies = Shares(BODIES_BYTES)
        self._streams = Shares(STREAMS)
        self._scheduler = FairScheduler(API_SHARE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        caller = CALLER.get()
        # Each is a flow of its own, so a client's flood of reads delays neither its refunds nor its probes.
        kind = scope["path"] if scope["path"] in URGENT_PATHS else ""
        await self._scheduler.run(caller, self._serve(scope, receive, send, caller), kind)

    async def _serve(self, scope: Scope, receive: Receive, send: Send, caller: Caller) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        exchange = _Exchange(receive, send, headers, caller, self._bodies, self._scheduler, self._on_status)
        with ExitStack() as held:
            held.callback(exchange.release)
            app = self._app
            try:
                check_head(scope)
                self._check_origin(scope, headers)
                self._check_token(scope, headers)
                self._check_rate(caller)
                if scope["path"] == STREAM_PATH:
                    self._open_stream(caller, held)
            except Refusal as refusal:
                app = refusal.response(_CHALLENGE if refusal.problem.status == 401 else None)
            await app(scope, exchange.receive, exchange.send)

    def _check_origin(self, scope: Scope, headers: dict[str, str]) -> None:
        host = headers.get("host", "localhost").lower()
        name = host_name(host)
        # With DNS rebinding, a hostile page counts as the same origin. It cannot know the token, so the
        # host's name needs checking only where there is none.
        if not (self._token or name in self._names or is_ip_address(name)):
            raise Refusal(
                421, "wrong_host", f"this node is not known as {name[:80]!r}; add that to api_hosts"
            )
        origin = headers.get("origin")
        is_front_page = scope["method"] == "GET" and scope["path"] == "/"
        is_link = is_front_page and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
        if is_foreign or (origin is not None and origin.lower().partition("://")[2] != host):
            raise Refusal(403, "wrong_origin", "a web page of another origin cannot use this API")

    def _check_token(self, scope: Scope, headers: dict[str, str]) -> None:
        if not self._token or scope["path"] in _OPEN_PATHS:
            return
        if not hmac.compare_digest(token_in(headers.get("authorization", "")), self._token):
            raise Refusal(
                401, "token", "the token is missing or wrong; set REFUNDNET_TOKEN, or send it as Bearer"
            )

    def _check_rate(self, caller: Caller) -> None:
        if wait_s := self._rate.wait_s(caller.client):
            detail = f"one address may make {self._rate.per_s} requests a second; wait"
            raise Refusal(429, "rate", detail, math.ceil(wait_s))
        self._rate.spend(1, caller.client)

    def _open_stream(self, caller: Caller, held: ExitStack) -> None:
        if not self._streams.take(1, caller.client):
            raise Refusal(429, "streams", "this address has its share of event streams open; close one", 5)
        held.callback(self._streams.give_back, 1, caller.client)


class _Exchange:
    """One request and its answer. The body counts against the caller's share until it has been answered."""

    def __init__(
        self,
        receive: Receive,
        send: Send,
        headers: dict[str, str],
        caller: Caller,
        bodies: Shares,
        scheduler: FairScheduler,
        on_status: Callable[[int], None],
    ) -> None:
        self._receive, self._send = receive, send
        self._caller, self._bodies, self._on_status = caller, bodies, on_status
        self._scheduler = scheduler
        self._has_more = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
        self._read_bytes = self._counted_bytes = self._values = 0

    async def receive(self) -> Message:
        message = await self._read()
        chunk = message.get("body", b"")
        self._read_bytes += len(chunk)
        self._values += sum(map(chunk.count, (b",", b"[", b"{")))
        if self._values > MAX_JSON_VALUES:
            raise Refusal(413, "too_large", f"the body holds more than the limit of {MAX_JSON_VALUES} values")
        if self._read_bytes > max(SMALL_BODY_BYTES, self._counted_bytes):
            caller = self._caller
            if not self._bodies.take(self._read_bytes - self._counted_bytes, caller.client, (caller,)):
                raise Refusal(
                    429, "bodies", "this address has its share of large requests under way; wait", 1
                )
            self._counted_bytes = self._read_bytes
        if self._read_bytes and message["type"] == "http.request" and not self._has_more:
            # The body is complete, so the heavy work comes next and must wait for its turn.
            await self._scheduler.wait(self._caller)
        return message

    async def send(self, message: Message) -> None:
        # An answer that queued here would keep its memory while others were made.
        with self._scheduler.unqueued(self._caller):
            await self._pass_on(message)

    async def _pass_on(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._on_status(message["status"])
            given = dict(headers := list(message.get("headers", ())))
            message["headers"] = headers + [header for header in SAFE_HEADERS if header[0] not in given]
        elif self._has_more and not message.get("more_body"):
            await self._send({**message, "more_body": True})
            # Most clients read no answer until they have sent everything, and closing now would lose it.
            with trio.move_on_after(DRAIN_S):
                while self._has_more:
                    await self._read()
            if self._has_more:
                self._caller.cut()
                return
            message = {"type": "http.response.body"}
        await self._send(message)

    def release(self) -> None:
        self._bodies.give_back(self._counted_bytes, self._caller.client, (self._caller,))

    async def _read(self) -> Message:
        message = await self._receive()
        self._has_more = message.get("more_body", False)
        return message
