"""What every request passes first. Whoever gets past it can sign for the agent."""

import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from refundnet.web.guards import SAFE_HEADERS, check_head, host_name, is_ip_address, token_in
from refundnet.web.problems import Refusal

# Each has a thread, and may hold a whole body.
MAX_REQUESTS = 64


class Guard:
    """ASGI middleware. It reads no body, so a caller without the token costs no memory."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._under_way = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SAFE_HEADERS, (b"cache-control", b"no-store")]
            await send(message)

        try:
            self._check(scope)
        except Refusal as refusal:
            # With Basic, a browser would offer to remember the token.
            challenge = {"www-authenticate": "Bearer"} if refusal.problem.status == 401 else {}
            return await refusal.response({"connection": "close", **challenge})(scope, receive, send_safely)
        self._under_way += 1
        try:
            await self._app(scope, receive, send_safely)
        finally:
            self._under_way -= 1

    def _check(self, scope: Scope) -> None:
        check_head(scope)
        headers = Headers(scope=scope)
        name = host_name(headers.get("host", "").lower())
        # A page can have its own name resolve to loopback, but cannot leave that name out of the header.
        if not (name == "localhost" or (is_ip_address(name) and ipaddress.ip_address(name).is_loopback)):
            raise Refusal(421, "wrong_host", "this server is known only as localhost or a loopback address")
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            raise Refusal(403, "wrong_origin", "a web page cannot use this API")
        if not hmac.compare_digest(token_in(headers.get("authorization", "")), self._token):
            raise Refusal(401, "token", "the token is missing or wrong; send `Authorization: Bearer TOKEN`")
        if self._under_way >= MAX_REQUESTS:
            raise Refusal(429, "busy", f"{MAX_REQUESTS} requests are under way; wait", 1)
