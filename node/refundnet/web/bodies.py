"""The limit on a request's body, applied before any route can buffer it."""

from collections.abc import Mapping

import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from refundnet.web.problems import Refusal

BODY_TIMEOUT_S = 30
# Parsed, a body of empty lists takes thirty times its size.
MAX_JSON_VALUES = 20_000


class BodyLimit:
    def __init__(self, app: ASGIApp, most_bytes: int, by_path: Mapping[str, int]) -> None:
        self._app, self._most_bytes, self._by_path = app, most_bytes, by_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        try:
            unread = [await _whole_body(receive, self._by_path.get(scope["path"], self._most_bytes))]
        except Refusal as refusal:
            return await refusal.response({"connection": "close"})(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)


async def _whole_body(receive: Receive, limit: int) -> Message:
    body = bytearray()
    with trio.move_on_after(BODY_TIMEOUT_S):
        while True:
            message = await receive()
            if message["type"] != "http.request":
                return message
            body += message.get("body", b"")
            if len(body) > limit:
                raise Refusal(413, "too_large", f"the body is larger than the limit of {limit} bytes")
            if not message.get("more_body"):
                return {"type": "http.request", "body": bytes(body)}
    raise Refusal(408, "too_slow", f"the body did not arrive within {BODY_TIMEOUT_S} s")
