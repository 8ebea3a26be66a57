"""Bounds on the memory that answers take before they are sent.

`AnswerLimit` makes every route build its answer in one of a few places (`server/places.py`), so a new route
needs to do nothing about it. `PageRequest.page` bounds a list's bytes. An answer that has no such bound is
sent in `Pieces`, each of which is made with no await, and is sent before the next is made.

From the moment that an answer or a piece is ready, `web.http` counts it among the bytes that wait to be
read, and those have a limit.
"""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

import trio
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict, TypeAdapter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from refundnet.server.places import Places
from refundnet.web.shares import CALLER

# A page ends with the item that takes its JSON to this size.
MAX_PAGE_BYTES = 4 << 20
# Likewise for one piece of a stream.
PIECE_BYTES = 64 << 10
# No flood of reads may delay these. They need no place, since each answers with no pause or in `Pieces`.
URGENT_PATHS = ("/healthz", "/readyz", "/metrics", "/v1/operations", "/v1/operations/bulk")

_ANY: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_bytes="hex"))


def json_of(view: object) -> bytes:
    return _ANY.dump_json(view)


class AnswerLimit:
    """ASGI middleware. It belongs inside `BodyLimit`, or a body that came slowly would keep a place."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._places = Places()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in URGENT_PATHS:
            return await self._app(scope, receive, send)
        kind = scope["path"].removeprefix("/v1").removeprefix("/").partition("/")[0]
        # A pack can be many times the size of a page, so all clients together get one place for those.
        flow = kind if kind == "packs" else (CALLER.get().client, kind)
        async with self._places.hold(flow) as place:

            async def leave_and_send(message: Message) -> None:
                place.leave()
                await send(message)

            return await self._app(scope, receive, leave_and_send)


class Pieces(StreamingResponse):
    """A streamed answer. Its generator must keep no piece, nor what that was made from, once it has yielded.

    Starlette's own would keep the last piece, and would work in a task that the fair scheduler does not see.
    """

    def __init__(
        self, pieces: AsyncGenerator[bytes, None], media_type: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(pieces, headers=headers, media_type=media_type)
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def end_with_the_client() -> None:
            await self.listen_for_disconnect(receive)
            nursery.cancel_scope.cancel()

        async with aclosing(self._pieces), trio.open_nursery() as nursery:
            nursery.start_soon(end_with_the_client)
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            await trio.lowlevel.checkpoint()
            while await self._send_next(send):
                await trio.lowlevel.checkpoint()
            nursery.cancel_scope.cancel()

    async def _send_next(self, send: Send) -> bool:
        piece = await anext(self._pieces, None)
        await send({"type": "http.response.body", "body": piece or b"", "more_body": piece is not None})
        return piece is not None
