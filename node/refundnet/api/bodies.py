"""The limit on a request's body, applied before any route can buffer it."""

import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from refundnet.api.problems import Refusal
from refundnet.views.receipts import MAX_BODY_BYTES

_BULK_PATH = "/v1/operations/bulk"
# This fits the largest operation in base64, or a dry run of it in JSON, with room to spare.
MAX_SINGLE_BODY_BYTES = 512 * 1024
BODY_TIMEOUT_S = 30


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        try:
            unread = [await _whole_body(scope, receive)]
        except Refusal as refusal:
            return await refusal.response({"connection": "close"})(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)


async def _whole_body(scope: Scope, receive: Receive) -> Message:
    limit = MAX_BODY_BYTES if scope["path"] == _BULK_PATH else MAX_SINGLE_BODY_BYTES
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
